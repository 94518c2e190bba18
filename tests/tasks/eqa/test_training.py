import json
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
import torch

import hogwild
from hogwild import builders
from hogwild.config.request import Request
from hogwild.config.resolve import resolve
from hogwild.config.values import nest
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.training.preparation import prepare
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.eqa.evaluation import METRICS
from hogwild_envs.tasks.eqa.question_files import write_original
from tasks.eqa.small import cache_of, request_of, task_of

ROOT = Path(__file__).resolve().parents[3]

pytestmark = pytest.mark.slow


def last_metrics(run):
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {name: value for row in rows for name, value in row.items()}


def weights(run):
    return find_checkpoint(run)[1].model


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imitation")
    changes = {"model": "pacman", "epochs": 2, "imitation": {"dagger": 0.5, "inflection_weight": 2}}
    hogwild.train(settings | changes, run_dir=folder)
    return folder


def test_a_run_is_scored_as_eval_only_mode_scores_it(run, split):
    summary = json.loads((run / "summary.json").read_text())
    assert set(METRICS) < set(summary["eval"])
    assert summary["best"]["metric"] == "d_delta_50"
    assert summary["env_steps"] >= 2 * sum(map(len, split.demonstrations))
    assert hogwild.evaluate(run, scenes="generated:val", episodes=12, num_processes=0) == summary["eval"]


def test_scoring_keeps_the_runs_answerer_and_warns_of_its_training_houses(run, settings, caplog):
    answerers = sorted(settings["eqa"]["data"].glob("answerer-*"))
    hogwild.evaluate(run, scenes="generated:train", episodes=3, num_processes=0, eqa={"houses": 4})
    assert sorted(settings["eqa"]["data"].glob("answerer-*")) == answerers
    assert "not held out" in caplog.text


def test_the_report_and_videos_show_the_question(run, split, settings, tmp_path):
    page, asked = (run / "report.html").read_text(), cache_of(settings).questions("generated:val")
    assert any(demo.question in page for demo in asked.demonstrations)
    assert any(f"answered {answer.replace('_', ' ')}" in page for answer in split.vocabulary.answers)
    hogwild.evaluate(run, episodes=3, num_processes=0, video=tmp_path, video_count=1)
    assert len(list(tmp_path.glob("*.gif"))) == 1


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_reward_carries_on_from_imitation_and_the_encoder_stays_frozen(algo, run, settings, tmp_path):
    short = {"steps": 64, "envs_per_worker": 4, "mode": "train", "num_processes": 0}
    hogwild.train(task="eqa", algo=algo, checkpoint=run, run_dir=tmp_path, **short)
    before, after = weights(run), weights(tmp_path)
    moved = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"navigator", "critic"}
    assert max((before[name] - after[name]).abs().max() for name in before) < 0.01
    for name, pretrained in cache_of(settings).pretrained()[0].state_dict().items():
        assert torch.equal(after[f"encoder.{name}"], pretrained)


def test_validation_in_the_training_houses_takes_other_walks(settings, tmp_path):
    houses = "generated:train:3"
    changes = {"scenes": houses, "eval_scenes": houses, "eqa": {"data": tmp_path}}
    task = task_of(settings, changes)
    trained = {demo.poses[0].tobytes() for demo in task.cache.training_split().demonstrations}
    asked = {demo.poses[0].tobytes() for demo in task._held_out(houses)}
    assert trained and asked and not trained & asked


def test_the_originals_command_line_trains_on_its_files(settings, split, tmp_path):
    write_original(tmp_path, {"train": split, "val": cache_of(settings).questions("generated:val")})
    flags = (
        "-train_h5 train.h5 -val_h5 val.h5 -data_json data.json -vocab_json vocab.json -mode train+eval "
        "-model_type lstm-mult+q -num_processes 2 -cache -curriculum 1 -max_epochs 20 -max_actions 6 "
        "-checkpoint_dir out -identifier mine -map_resolution 500 --config small.toml"
    )
    (tmp_path / "small.toml").write_text(tomli_w.dumps(nest(request_of(settings).values)))
    command = [sys.executable, ROOT / "scripts" / "train_nav.py", *flags.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "-map_resolution has no effect" in result.stderr
    (folder,) = (tmp_path / "out").glob("*_mine")
    assert "episodes cached" in result.stderr
    assert "eval/d_delta_30" in last_metrics(folder)


def test_the_original_sizes_are_a_config_file():
    config = resolve(Request.of(ROOT / "configs" / "eqa_original.toml").values)
    task = builders.build_task(config)
    model = builders.model_maker(config, task, task.find_spaces())()
    assert (model.encoder.size, model.navigator.core.hidden_size, config.values["sim.turn_deg"]) == (
        3200,
        1024,
        9,
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "gru"}, "trains one of cnn"),
        ({"sensors": "depth"}, "rgb"),
        ({"num_processes": 3, "imitation": {"overfit": 2}}, "lower --num-processes"),
        ({"eqa": {"pooling": True}, "network": {"channels": (8, 8, 8, 8)}}, "too small"),
    ],
)
def test_settings_that_cannot_work_are_explained(settings, changes, cause):
    with pytest.raises(InputError, match=cause):
        prepare(request_of(settings, {"algo": "imitation"}, changes), None)
