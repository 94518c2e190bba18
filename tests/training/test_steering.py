"""Callbacks, curricula and --eval-steps."""

import pytest

import hogwild
from hogwild.metrics.collector import read_metrics
from hogwild.runs.checkpoint import find_checkpoint
from release.small import small

pytestmark = pytest.mark.slow

CUE = {"task": "tasks.awkward_envs:AwkwardCue-v0", "envs_per_worker": 2, "eval_episodes": 3}
ROLLOUT = 32  # steps, over a worker's environments


@pytest.mark.parametrize("processes", [0, 3])
def test_a_callback_sees_each_row_and_each_evaluation_at_fixed_steps(tmp_path, processes):
    seen = []
    hogwild.train(
        CUE, callback=seen.append, steps=3000, eval_steps=500, num_processes=processes, run_dir=tmp_path
    )
    rows = [
        {name: v for name, v in row.items() if name != "histograms"}
        for row in read_metrics(tmp_path / "metrics.jsonl")
    ]
    assert seen == rows
    scored = [row for row in seen if row.evaluation]
    assert [row["eval/env_steps"] for row in scored] == [500, 1000, 1500, 2000, 2500, 3000]
    for row in scored:
        assert (
            row["env_steps"] - row["eval/env_steps"] == row["eval/steps_over"] < ROLLOUT * max(1, processes)
        )
        assert row.evaluation["return"] == row["eval/return"]


@pytest.mark.parametrize("processes", [0, 2])
def test_returning_false_ends_the_run_cleanly_and_it_can_be_resumed(tmp_path, processes):
    settings = CUE | {"steps": 2000, "eval_steps": 500, "num_processes": processes, "run_dir": tmp_path}
    summary = hogwild.train(settings, callback=lambda metrics: metrics["env_steps"] < 1000)
    assert (summary["status"], summary["stopped_by_callback"]) == ("finished", True)
    assert 1000 <= summary["env_steps"] == find_checkpoint(tmp_path).checkpoint.env_steps < 1100
    assert summary["eval"]["episodes"] == 3 and (tmp_path / "report.html").is_file()
    assert not hogwild.train(settings)["stopped_by_callback"]
    marks = [
        row["eval/env_steps"] for row in read_metrics(tmp_path / "metrics.jsonl") if "eval/env_steps" in row
    ]
    assert marks == [500, 1000, 1500, 2000]


def test_a_callback_that_raises_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        hogwild.train(CUE, callback=lambda _: 1 / 0, eval_steps=500, num_processes=0, run_dir=tmp_path)
    assert find_checkpoint(tmp_path).checkpoint.env_steps == 512


@pytest.mark.parametrize(("processes", "algo"), [(0, "a3c"), (2, "a3c"), (2, "dqn")])
def test_a_curriculum_changes_training_alone_and_restarts_nothing(tmp_path, processes, algo):
    rows = []

    def lengthen(metrics):
        rows.append(metrics)
        metrics.change(sim={"max_steps": 2 if metrics["env_steps"] < 800 else 5})

    settings = small("pointnav", algo) | {"steps": 1600, "eval_steps": 400, "num_processes": processes}
    summary = hogwild.train(
        settings, callback=lengthen, first_stage={"sim": {"max_steps": 2}}, run_dir=tmp_path, log_seconds=1e3
    )
    assert [row["curriculum/sim.max_steps"] for row in rows] == [2, 2, 5, 5]
    longest = [row.get("episode/length_max") for row in rows]  # a worker that starts holds back the log
    assert {*longest[:2]} - {None} == {2} and {*longest[2:]} - {None} == {5}
    assert summary["worker_restarts"] == 0 and (rates := [row["lr"] for row in rows]) == sorted(
        rates, reverse=True
    )
    checkpoint = find_checkpoint(tmp_path).checkpoint
    assert checkpoint.config["sim"]["max_steps"] == 8 and checkpoint.curriculum == {"sim": {"max_steps": 5}}
    assert (
        hogwild.evaluate(tmp_path, scenes=settings["scenes"], episodes=3, num_processes=0)["steps"]
        == summary["eval"]["steps"]
    )

    hogwild.train(run_dir=tmp_path, steps=2000, first_stage={"sim": {"max_steps": 2}})
    assert read_metrics(tmp_path / "metrics.jsonl")[-1]["episode/length_max"] == 5


def test_a_curriculum_changes_a_gymnasium_tasks_arguments(tmp_path):
    def raise_prize(metrics):
        metrics.change(env={"kwargs": {"prize": 100.0}})

    hogwild.train(CUE, callback=raise_prize, steps=1000, eval_steps=500, num_processes=1, run_dir=tmp_path)
    first, *_, last = read_metrics(tmp_path / "metrics.jsonl")
    assert first["episode/return_max"] <= 10 < last["episode/return_max"] and last["eval/return"] <= 10
    assert last["curriculum/env.kwargs.prize"] == 100


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sim": {"scan_rays": 8}}, "cannot change sim.scan_rays"),
        ({"lr": 1.0}, "cannot change lr"),
        ({"sim": {"max_stepz": 8}}, "Did you mean"),
        ({"sim": {"max_steps": 0}}, "at least 1"),
        ({"sim": {"image_width": 8, "pitch_deg": 3}}, "cannot change|no effect"),
        ({"sim": {"min_episode_m": 500, "max_episode_m": 600}}, "no path of"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_and_the_run_may_go_on(tmp_path, change, words):
    def attempt(metrics):
        with pytest.raises(hogwild.InputError, match=words):
            metrics.change(**change)
        return False

    assert hogwild.train(small("pointnav", "a3c"), callback=attempt, eval_steps=16, run_dir=tmp_path)[
        "stopped_by_callback"
    ]


def test_several_nodes_wait_for_an_evaluation_too(tmp_path):
    hogwild.train(CUE, nodes=2, num_processes=1, steps=30_000, eval_steps=10_000, run_dir=tmp_path)
    marks = [
        row["eval/env_steps"] for row in read_metrics(tmp_path / "metrics.jsonl") if "eval/env_steps" in row
    ]
    assert marks == [10_000, 20_000, 30_000]
    count = find_checkpoint(tmp_path).checkpoint.model["features.normaliser.count"]
    assert count >= 30_000  # those of both nodes


@pytest.mark.parametrize(
    "settings", [{"eval_steps": 10, "mode": "train"}, {"callback": print, "nodes": 2}, {"callback": 3}]
)
def test_what_would_have_no_effect_is_refused(tmp_path, settings):
    with pytest.raises(hogwild.InputError):
        hogwild.train(CUE, run_dir=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
