import itertools
import json
import time
from pathlib import Path

import numba
import numpy as np
import pytest

import hogwild
from hogwild import builders
from hogwild.algorithms.a3c.algorithm import A3C
from hogwild.metrics.telemetry import Telemetry, TelemetryReport
from hogwild.metrics.trace_log import Timeline, TraceLog, growing_stages
from hogwild.metrics.tracing import MemorySnapshot, StageCost, TraceReport
from hogwild.runs.folder import RunFolder
from metrics.planted import Habits

HOUSES = str(Path(__file__).parents[2] / "data/samples/houses.h5")
MB = 2**20


def traced_run(folder, *, faulty, **settings):
    """A real run whose learner has the planted habits. The class travels to the workers by value."""

    class WithHabits(A3C):
        def build_worker(self, model, context):
            source, learner = A3C.build_worker(self, model, context)
            return source, Habits(learner, context.telemetry, faulty)

    build = builders.build_algorithm

    def build_with_habits(*arguments):
        algorithm = build(*arguments)
        algorithm.__class__ = WithHabits
        return algorithm

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builders, "build_algorithm", build_with_habits)
        hogwild.train(run_dir=folder, trace=True, num_processes=2, **settings)
    content = json.loads((folder / "stages.json").read_text())
    assert content["format_version"] == 1
    return {(row["process"], row["stage"]): row for row in content["stages"]}, (
        folder / "train.log"
    ).read_text()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return folder, *traced_run(
        folder, faulty=False, scenes=HOUSES, steps=500_000, max_active=1, eval_episodes=4
    )


@pytest.mark.slow
def test_the_table_finds_a_planted_leak_and_a_slow_stage(tmp_path):
    task = "metrics.planted:PlantedCorridor-v0"
    stages, log = traced_run(tmp_path, faulty=True, task=task, steps=80 * 16, envs_per_worker=1, mode="train")
    assert "Costliest stage: TD errors (workers)" in log
    assert "Memory keeps growing in: n-step buffering (workers)" in log
    assert {stage for (_, stage), row in stages.items() if row["growing"]} == {"n-step buffering"}
    leak, slow = stages["worker 0", "n-step buffering"], stages["worker 0", "TD errors"]
    assert leak["memory_bytes"] == pytest.approx(leak["calls"] * MB / 2, rel=0.2)
    assert slow["wall_s"] >= 0.08 * slow["calls"] > 10 * slow["cpu_s"]


@pytest.mark.slow
def test_warm_up_a_cache_and_memory_handed_on_are_not_flagged(clean):
    _, stages, log = clean
    assert "No stage keeps taking memory" in log and not any(row["growing"] for row in stages.values())
    assert stages["worker 0", "replay sampling"]["memory_bytes"] > 50 * MB
    assert "Costliest stage: waiting" not in log


@pytest.mark.slow
def test_every_process_reports_its_stages(clean):
    _, stages, _ = clean
    work = (
        "waiting",
        "scene load",
        "simulation",
        "acting",
        "backward pass",
        "gradient push",
        "optimizer step",
    )
    expected = {(f"worker {index}", stage) for index in range(2) for stage in work}
    assert expected | {("parent", "waiting"), ("evaluator", "evaluation")} <= set(stages)
    updates = json.loads((clean[0] / "summary.json").read_text())["updates"]
    assert sum(stages[f"worker {index}", "optimizer step"]["calls"] for index in range(2)) == updates


@pytest.mark.slow
def test_the_trace_is_in_chromes_format(clean):
    events = json.loads((clean[0] / "trace.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    assert sorted(names.values()) == ["evaluator", "parent", "worker 0", "worker 1"]
    for pid in names:
        ends = []  # of the calls that are open: viewers drop a call that straddles another's end
        calls = [event for event in events if event["ph"] == "X" and event["pid"] == pid]
        assert calls
        for call in calls:
            ends = [end for end in ends if end > call["ts"]]
            assert call["ts"] >= 0 and all(call["ts"] + call["dur"] <= end for end in ends)
            ends.append(call["ts"] + call["dur"])


@pytest.mark.parametrize("processes", [1, 30])
def test_a_long_timeline_is_bounded_and_covers_the_whole_run(processes):
    timeline, began = Timeline(max_calls=4000), time.monotonic()
    names = [f"worker {index}" for index in range(processes)]
    for second in range(300):
        calls = [("acting", began + second + k / 1000, 1e-4, 1e-4, 0) for k in range(100)]
        for name in names:
            timeline.add(name, TraceReport(calls=calls))
    events = json.loads(timeline.to_json(dict.fromkeys(names, ())))["traceEvents"]
    calls = [event for event in events if event["ph"] == "X"]
    assert 1000 < len(calls) <= 4000
    for pid in range(1, processes + 1):
        assert np.histogram([call["ts"] / 1e6 for call in calls if call["pid"] == pid], 5, (0, 300))[0].all()


STEPS = np.arange(60.0)


@pytest.mark.parametrize(
    ("megabytes", "culprits"),
    [
        ({"a": STEPS, "b": 0 * STEPS}, {"a"}),
        ({"a": STEPS, "b": 2 * STEPS}, {"a", "b"}),
        ({"a": 8 * (STEPS // 6)}, {"a"}),
        ({"takes": 50 * STEPS, "frees": -50 * STEPS, "leaks": STEPS}, {"leaks"}),
        ({"takes": 50 * STEPS, "frees": -49 * STEPS}, {"takes"}),
        ({"takes": 50 * STEPS, "frees": -50 * STEPS}, set()),
        ({"fills": 5 * np.minimum(STEPS, 40)}, set()),
        ({"jumps": 500.0 * (STEPS > 50)}, set()),
        ({"collected": 10 * (STEPS % 7)}, set()),
        ({"creeps": STEPS / 100}, set()),
    ],
)
def test_growth_is_blamed_on_the_right_stages(megabytes, culprits):
    points = [{name: int(series[t] * MB) for name, series in megabytes.items()} for t in range(len(STEPS))]
    snapshots = [MemorySnapshot(t, 300 * MB + sum(point.values()), point) for t, point in enumerate(points)]
    assert growing_stages(snapshots, [0] * len(snapshots)) == culprits


@pytest.mark.parametrize("leak", [0, 1])
def test_a_replay_that_fills_is_not_a_leak_whoever_writes_it(tmp_path, leak):
    stages = TraceLog(RunFolder(tmp_path).write_trace)
    for second, worker in itertools.product(range(60), range(3)):
        taken = {"replay write": second * MB, "replay sampling": 2 * second * MB}
        taken["TD errors"] = leak * second * MB // 2
        costs, snapshot = (
            dict.fromkeys(taken, StageCost(1)),
            MemorySnapshot(second, sum(taken.values()), taken),
        )
        trace = TraceReport(costs=costs, snapshots=[snapshot])
        stages.absorb(f"worker {worker}", TelemetryReport(levels={"replay/bytes": second * MB}, trace=trace))
        saved = MemorySnapshot(second, 3 * second * MB, {"saving": 3 * second * MB})
        stages.absorb(
            "parent", TelemetryReport(trace=TraceReport(costs={"saving": StageCost(1)}, snapshots=[saved]))
        )
    stages.close()
    rows = json.loads((tmp_path / "stages.json").read_text())["stages"]
    assert {row["stage"] for row in rows if row["growing"]} == ({"TD errors"} if leak else set())


@pytest.mark.parametrize("trace", [False, True])
def test_a_stage_is_not_charged_for_inner_stages_or_compilation(monkeypatch, trace):
    now, telemetry = [0.0], Telemetry(trace=trace)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with telemetry.iteration(), telemetry.stage("outer"):
        now[0] += 1
        with telemetry.stage("inner"):
            now[0] += 2
            with numba.core.compiler_lock.global_compiler_lock:
                now[0] += 4
    costs = {name: cost.wall_s for name, cost in telemetry.drain().trace.costs.items()}
    assert costs == {"outer": 1, "inner": 2, "compiling": 4, "other": 0}


def test_few_iterations_are_timed_without_trace():
    telemetry = Telemetry()
    for _ in range(8000):
        with telemetry.iteration(), telemetry.stage("acting"):
            pass
    report = telemetry.drain().trace
    assert 20 < report.costs["acting"].calls < 80 and not report.calls
