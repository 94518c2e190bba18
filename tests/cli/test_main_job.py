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

import hogwild
from hogwild.cli.main import main
from hogwild.evaluation.scores import interval, summarise

ROOT = Path(__file__).resolve().parents[2]
STEPS = 2_500_000

pytestmark = pytest.mark.timeout(900)  # the run shares its cores with the tests of clusters


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main job")
    (folder / "mine.toml").write_text("steps = 5\neval_episodes = 150\nlog_seconds = 1\neval_seconds = 2\n")
    flags = ["--num-processes", "16", "--config", "mine.toml", "--steps", str(STEPS), "--run-dir", "run"]
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/train_nav.py", *flags], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (folder / "stderr").write_text(done.stderr)
    return folder / "run"


def command(capfd, *arguments):
    try:
        main([str(argument) for argument in arguments])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, *capfd.readouterr()


def test_sixteen_workers_learn_to_navigate_unseen_houses(run):
    summary = json.loads((run / "summary.json").read_text())
    chance = hogwild.evaluate(policy="random", scenes="generated:val", episodes=150, num_processes=0)
    assert summary["eval"]["episodes"] == 150
    assert summary["eval"]["soft_spl"] > 0.25 > chance["soft_spl"]
    assert STEPS <= summary["env_steps"] < 1.1 * STEPS
    assert (summary["worker_restarts"], summary["resumed_from_step"]) == (0, 0)
    assert summary["staleness_mean"] < 5
    assert summary["steps_per_second"] == pytest.approx(summary["env_steps"] / summary["seconds"])


def test_the_run_folder_is_complete(run):
    config = tomllib.loads((run / "config.toml").read_text())
    assert (config["steps"], config["eval_episodes"], config["model"]) == (STEPS, 150, "gru")
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert (np.diff([row["env_steps"] for row in rows]) > 0).all()
    best = hogwild.evaluate(checkpoint=run / "checkpoints/best.pt", scenes="generated:val", episodes=150)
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
        ["eval", "--checkpoint", run, "--scenes", "generated:val", "--episodes", 150],
        ["train", "--mode", "eval", "--run-dir", run, "--steps", 9, "--config", run / "config.toml"],
    ):
        status, out, _ = command(capfd, *arguments, "--json")
        assert (status, json.loads(out)) == (0, expected)
    assert {len(path.read_text().splitlines()) for path in run.glob("eval/latest-generated-val-*.csv")} == {
        151
    }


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


def test_an_episode_file_follows_its_map_and_no_other(tmp_path, capfd):
    for building in ("home", "office"):
        (tmp_path / "maps" / building).mkdir(parents=True)
        for name in ("map.yaml", "map.png"):
            shutil.copy(ROOT / "data/samples" / name, tmp_path / "maps" / building)
    episodes = tmp_path / "home.json"
    command(capfd, "scenes", "episodes", tmp_path / "maps/home/map.yaml", "--count", 3, "--out", episodes)
    settings = {"policy": "oracle", "episodes": episodes, "num_processes": 0}
    assert hogwild.evaluate(scenes=tmp_path / "maps", **settings)["success"] == 1
    with pytest.raises(hogwild.InputError, match="home/map"):
        hogwild.evaluate(scenes=tmp_path / "maps/office/map.yaml", **settings)


def test_few_episodes_come_from_all_over_the_scenes(tmp_path):
    hogwild.evaluate(
        policy="random", scenes="generated:val:9", episodes=3, num_processes=0, out=tmp_path / "a.csv"
    )
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [row["scene"] for row in rows] == ["val-000000", "val-000003", "val-000006"]


def test_sim_flags_change_only_what_they_name(tmp_path, capfd):
    hogwild.train(
        steps=1, mode="train", num_processes=0, sim={"max_steps": 1, "scan_rays": 8}, run_dir=tmp_path
    )
    flags = ["eval", "--checkpoint", tmp_path, "--episodes", 20, "--num-processes", 0, "--json"]
    assert json.loads(command(capfd, *flags, "--sim.no-sliding")[1])["steps"] == 1
    assert json.loads(command(capfd, *flags, "--sim.max-steps", 500)[1])["steps"] > 3
    status, _, err = command(capfd, *flags, "--sim.scan-rays", 9)
    assert status == 2 and "scan [8]" in err and "scan [9]" in err


def test_baselines_rank_as_they_should_on_the_fixed_test_split():
    split = ROOT / "data/episodes/pointnav_test.json.gz"
    assert hogwild.evaluate(policy="oracle", episodes=split)["spl"] > 0.93
    spl = [
        hogwild.evaluate(policy=name, episodes=100)["spl"] for name in ("random", "goal-follower", "oracle")
    ]
    assert spl[0] < 0.05 < spl[1] < 0.8 < spl[2]


def test_the_oracle_solves_the_real_plans(public_data):
    scores = hogwild.evaluate(policy="oracle", scenes=public_data / "houseexpo", episodes=460)
    assert scores["episodes"] == 460 and scores["success"] >= 0.99 and scores["spl"] >= 0.93


def test_more_workers_than_scenes(tmp_path):
    summary = hogwild.train(
        scenes="generated:train:2", num_processes=5, minutes=0.05, mode="train", run_dir=tmp_path
    )
    rows = (tmp_path / "metrics.jsonl").read_text()
    assert summary["worker_restarts"] == 0 and summary["seconds"] >= 3 and "worker_2" in rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "--stepz", "5"], "--steps"),
        (["train", "--num-processes", "-1"], "--num-processes is -1"),
        (["train", "--steps", "many"], "many"),
        (["train", "--mode", "test"], "one of train+eval"),
        (["train", "--config", "absent.toml"], "absent.toml"),
        (["train", "--config"], "needs a value"),
        (["train", "--scenes", "absent"], "absent"),
        (["train", "--scenes", "broken.json"], "broken.json"),
        (["train", "--eval-scenes", "broken.json"], "broken.json"),
        (["train", "--checkpoint", "broken.json"], "broken.json"),
        (["train", "--run-dir", "broken.json/run"], "--run-dir"),
        (["train", "--sim.radius-m", "0"], "radius_m"),
        (["eval"], "Nothing to score"),
        (["eval", "--checkpoint", "."], "no checkpoint"),
        (["eval", "--policy", "orakle"], "Did you mean 'oracle'"),
        (["eval", "--policy", "oracle", "--episodes", "0"], "--episodes is 0"),
        (["eval", "--policy", "oracle", "--episodes", "absent.json.gz"], "absent.json.gz"),
        (
            ["eval", "--policy", "oracle", "--episodes", ROOT / "data/episodes/pointnav_val.json.gz"],
            "--scenes",
        ),
    ],
    ids=lambda value: " ".join(Path(word).name for word in value) if isinstance(value, list) else "",
)
def test_bad_input_exits_2_with_its_cause_and_makes_no_run(arguments, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.json").write_text('{"verts": [[0, 0], [1')
    status, out, err = command(capfd, *arguments)
    assert (status, out) == (2, "") and message in err and "Traceback" not in err
    assert [path.name for path in tmp_path.iterdir()] == ["broken.json"]


def test_help_needs_no_torch():
    code = (
        "import contextlib, sys\nfrom hogwild.cli.main import COMMANDS, main\n"
        "for name in COMMANDS:\n    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "sys.exit('torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and "--num-processes" in done.stdout


def test_intervals_match_the_textbook():
    assert interval("success", np.array([1.0] * 8 + [0.0] * 2)) == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert interval("steps", np.array([1.0, 500]))[0] == 0
    assert interval("return", np.array([1.0, 2, 3, 4, 5])) == pytest.approx([1.0368, 4.9632], abs=1e-4)


def test_episodes_that_cannot_be_played_are_counted_apart():
    scores = summarise([{"spl": 0.5}, {"invalid": "unreachable goal"}, {"spl": 1.0}], ["spl"])
    assert (scores["spl"], scores["episodes"], scores["invalid_episodes"]) == (
        0.75,
        2,
        {"unreachable goal": 1},
    )
