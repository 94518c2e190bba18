"""The main job in miniature, from the command line, and eval-only mode on what it trains."""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hogwild
from cli.commands import command
from hogwild.tasks.task import VALIDATION_SEED

ROOT = Path(__file__).resolve().parents[2]
STEPS, EPISODES = 1_000_000, 300
# At these steps the defaults reach about 0.79 SPL, and a tenth of the learning rate never arrives.
LEAST_SPL = 0.68

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # the run shares its cores with other tests


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main job")
    (folder / "mine.toml").write_text(
        f"steps = 5\neval_episodes = {EPISODES}\nlog_seconds = 1\neval_seconds = 2\n"
    )
    flags = ["--num-processes", "16", "--config", "mine.toml", "--steps", str(STEPS), "--run-dir", "run"]
    flags += ["--seed", "0", "--max-active", "2"]  # so that gradients are as stale on any machine
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/train_nav.py", *flags], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (folder / "stderr").write_text(done.stderr)
    return folder / "run"


def test_sixteen_workers_learn_to_navigate_unseen_houses(run):
    summary = json.loads((run / "summary.json").read_text())
    follower = hogwild.evaluate(
        policy="goal-follower",
        scenes="generated:mixed-val",
        episodes=EPISODES,
        seed=VALIDATION_SEED,
        num_processes=0,
    )
    assert summary["eval"]["episodes"] == EPISODES
    assert summary["eval"]["spl"] > LEAST_SPL > 3 * follower["spl"]
    assert STEPS <= summary["env_steps"] < 1.1 * STEPS
    assert (summary["worker_restarts"], summary["resumed_from_step"]) == (0, 0)
    assert summary["staleness_mean"] < 5
    assert summary["steps_per_second"] == pytest.approx(summary["env_steps"] / summary["seconds"])


@pytest.mark.parametrize("sliding", [False, True])
def test_the_pretrained_policy_crosses_a_room_of_stray_cells(sliding, tmp_path):
    cells = np.pad(np.full((100, 180), 254, np.uint8), 2)
    random = np.random.default_rng(0)
    cells[random.integers(2, 102, 60), random.integers(2, 182, 60)] = 0
    Image.fromarray(cells).save(tmp_path / "map.png")
    (tmp_path / "map.yaml").write_text(
        "image: map.png\nresolution: 0.05\norigin: [0, 0, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    scores = hogwild.evaluate(
        policy="pretrained",
        scenes=tmp_path / "map.yaml",
        episodes=300,
        sim={"sliding": sliding},
        num_processes=0,
    )
    assert scores["success"] >= 0.95 and scores["untouched"] >= 0.8


def test_the_pretrained_policy_needs_no_sliding_in_real_plans(public_data):
    scores = hogwild.evaluate(policy="pretrained", scenes=public_data / "houseexpo", episodes=460)
    assert not scores["sliding"] and scores["spl"] > 0.86 and scores["untouched"] > 0.9


def test_the_run_folder_is_complete(run):
    config = tomllib.loads((run / "config.toml").read_text())
    assert (config["steps"], config["eval_episodes"], config["model"]) == (STEPS, EPISODES, "gru")
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert (np.diff([row["env_steps"] for row in rows]) > 0).all()
    best = hogwild.evaluate(
        checkpoint=run / "checkpoints/best.pt",
        scenes="generated:mixed-val",
        episodes=EPISODES,
        num_processes=0,
    )
    recorded = json.loads((run / "summary.json").read_text())["best"]["score"]
    # The final scores replace any that came in at the last step.
    assert best["spl"] == recorded >= max(row.get("eval/spl", 0) for row in rows)


def test_off_a_terminal_progress_is_plain_lines(run):
    text = (run.parent / "stderr").read_text()
    assert "fused" in text and "steps/s" in text and " left" in text and "eval spl" in text
    assert "\x1b" not in text and "\r" not in text


def test_any_worker_count_gives_the_same_numbers_and_rows(run, tmp_path):
    scores = [
        hogwild.evaluate(checkpoint=run, episodes=300, num_processes=count, out=tmp_path / f"{count}.csv")
        for count in (0, 1, 3)
    ]
    assert scores[0] == scores[1] == scores[2]
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 1
    rows = list(csv.DictReader((tmp_path / "3.csv").read_text().splitlines()))
    assert len(rows) == 300
    assert np.mean([float(row["spl"]) for row in rows]) == pytest.approx(scores[0]["spl"])


def test_eval_and_mode_eval_print_the_summarys_json_and_nothing_else(run, capfd):
    expected = json.loads((run / "summary.json").read_text())["eval"]
    for arguments in (
        ["eval", "--checkpoint", run, "--scenes", "generated:mixed-val", "--episodes", EPISODES],
        ["train", "--mode", "eval", "--run-dir", run, "--steps", 9, "--config", run / "config.toml"],
    ):
        status, out, _ = command(capfd, *arguments, "--json")
        assert (status, json.loads(out)) == (0, expected)
    assert {
        len(path.read_text().splitlines()) for path in run.glob("eval/latest-generated-mixed-val-*.csv")
    } == {EPISODES + 1}


def test_fine_tuning_names_a_changed_body_and_mode_eval_scores_its_result(run, tmp_path, capfd, caplog):
    link = tmp_path / "link.json"  # as git-annex and download caches keep files
    link.symlink_to(shutil.copy(ROOT / "data/samples/plan.json", tmp_path / "blob"))
    flags = ["train", "--checkpoint", run, "--run-dir", tmp_path / "tuned", "--scenes", link, "--steps", 1]
    flags += ["--sim.turn-deg", 30, "--eval-episodes", 4, "--num-processes", 0]
    assert command(capfd, *flags)[0] == 0
    assert "--sim.turn-deg was 10.0 and is now 30.0" in caplog.text
    assert command(capfd, *flags, "--mode", "eval", "--greedy")[0] == 0
    assert f"Scoring {tmp_path / 'tuned'}" in caplog.text


def test_the_python_entry_points_take_dicts_and_paths(run, tmp_path):
    small = {"num_processes": 0, "eval_episodes": 2, "steps": 1}
    first = hogwild.train(small | {"run_dir": tmp_path / "a"})
    again = hogwild.train(tmp_path / "a/config.toml", run_dir=tmp_path / "b")
    assert first["eval"] == again["eval"]
    assert hogwild.evaluate(run, episodes=2, num_processes=0)["episodes"] == 2
    with pytest.raises(hogwild.InputError, match="a TrainConfig, a dict or a TOML file"):
        hogwild.train(5)


def test_more_workers_than_scenes(tmp_path):
    summary = hogwild.train(
        scenes="generated:train:2", num_processes=5, minutes=0.05, mode="train", run_dir=tmp_path
    )
    rows = (tmp_path / "metrics.jsonl").read_text()
    assert summary["worker_restarts"] == 0 and summary["seconds"] >= 3 and "worker_2" in rows
