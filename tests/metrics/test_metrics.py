import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hogwild
from hogwild.metrics.collector import JsonLinesSink, MetricsCollector, MetricsRecord, read_metrics
from hogwild.metrics.telemetry import Histogram, Telemetry
from hogwild.metrics.tensorboard import TensorBoardSink
from hogwild.runs.checkpoint import find_checkpoint

HOUSES = str(Path(__file__).parents[2] / "data/samples/houses.h5")
ROLLOUT_STEPS, ENVS = 32, 16


def read_events(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "histograms": 0}).Reload()


def histogram_of(values):
    histogram = Histogram()
    histogram.add(np.array(values))
    return histogram


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    hogwild.train(
        run_dir=folder,
        scenes=HOUSES,
        steps=150_000,
        num_processes=3,
        max_active=2,
        envs_per_worker=ENVS,
        lr=3e-3,
        a3c={"rollout_steps": ROLLOUT_STEPS, "entropy_weight": 0.01, "value_weight": 0.5},
        eval_episodes=4,
        log_seconds=0.3,
        debug_histograms=True,
    )
    return folder


@pytest.fixture(scope="module")
def rows(run):
    return read_metrics(run / "metrics.jsonl")


@pytest.mark.slow
def test_learning_statistics_agree_with_each_other(rows):
    learned = [row for row in rows if "loss/total" in row]
    assert learned
    for row in learned:
        assert row["loss/entropy"] == pytest.approx(-0.01 * row["entropy"])
        assert row["loss/total"] == pytest.approx(
            row["loss/policy"] + row["loss/value"] / 2 + row["loss/entropy"]
        )
        assert 0 < row["entropy"] < np.log(4) and row["explained_variance"] <= 1
        assert row["gradient_norm"] > 0 and row["staleness"] >= 0 and 0 < row["lr"] <= 3e-3
    assert rows[-1]["updates"] * ROLLOUT_STEPS * ENVS == rows[-1]["env_steps"]


@pytest.mark.slow
def test_the_last_row_has_the_totals_and_the_scores(run, rows):
    last, summary = rows[-1], json.loads((run / "summary.json").read_text())
    assert (last["eval/spl"], last["eval/env_steps"]) == (summary["eval"]["spl"], summary["env_steps"])
    assert last["worker_restarts"] == last["evaluator_restarts"] == 0
    assert last["cache/loads"] > 0 and last["cache/bytes"] > 0
    assert last["episodes"] - last["cache/loads"] <= last["cache/hits"] <= last["episodes"] + 3 * ENVS
    assert f"100% {last['env_steps']:,} steps" in (run / "train.log").read_text()


@pytest.mark.slow
def test_the_rates_of_workers_that_take_turns_add_up_to_every_step(rows):
    steps, total, seconds = np.zeros(3), 0.0, 0.0
    for row in rows:
        if "steps_per_second" in row:
            rates = np.array([row[f"steps_per_second/worker_{index}"] for index in range(3)])
            steps += rates * (row["seconds"] - seconds)
            total += row["steps_per_second"] * (row["seconds"] - seconds)
        seconds = row["seconds"]
    assert steps.sum() == pytest.approx(total, rel=0.03) and total > rows[-1]["env_steps"] / 2
    assert steps[0] > 0


@pytest.mark.slow
def test_an_untraced_run_says_where_the_time_went(run, rows):
    for row in rows:
        if "loss/total" in row:
            shares = {name: value for name, value in row.items() if name.startswith("time/")}
            assert sum(shares.values()) == pytest.approx(1)
            assert all(shares[f"time/{stage}"] > 0 for stage in ("simulation", "acting", "backward pass"))
            assert "time/waiting" not in shares
    assert not (run / "trace.json").exists()


@pytest.mark.slow
def test_tensorboard_holds_what_the_rows_hold(run, rows):
    events = read_events(run / "tensorboard")
    names = {name for row in rows for name in row} - {"env_steps", "time", "histograms"}
    assert set(events.Tags()["scalars"]) == names
    for name in names:
        assert [event.step for event in events.Scalars(name)] == [r["env_steps"] for r in rows if name in r]
    for name in ("updates", "eval/return", "steps_per_second"):
        values = [row[name] for row in rows if name in row]
        assert [event.value for event in events.Scalars(name)] == pytest.approx(values)


@pytest.mark.slow
def test_debug_histograms_cover_each_layer(run, rows):
    events = read_events(run / "tensorboard")
    for layer, weights in find_checkpoint(run)[1].model.items():
        for name in (f"weights/{layer}", f"gradients/{layer}"):
            histogram = events.Histograms(name)[0].histogram_value
            assert histogram.num % weights.numel() == 0
            assert sum(histogram.bucket) == pytest.approx(histogram.num)
            assert any(name in row.get("histograms", ()) for row in rows)
        assert histogram.sum_squares > 0


@pytest.mark.slow
def test_episode_statistics_are_exact(tmp_path):
    task = "metrics.planted:PlantedCorridor-v0"
    settings = {"envs_per_worker": 4, "a3c": {"rollout_steps": 12}, "log_seconds": 1000}
    hogwild.train(task=task, run_dir=tmp_path, steps=480, num_processes=0, mode="train", **settings)
    (row,) = read_metrics(tmp_path / "metrics.jsonl")
    statistics = ("mean", "min", "max", "std")
    assert [row[f"episode/length_{name}"] for name in statistics] == [6, 4, 8, 2]
    assert [row[f"episode/return_{name}"] for name in statistics] == [3, 2, 4, 1]
    assert row["episodes"] == 80 and set(row["histograms"]) == {"episode/length", "episode/return"}


def test_reports_are_merged_by_kind():
    metrics = MetricsCollector([], {"updates": 10}, env_steps=100, seconds=1.0)
    for sender, values in (("worker 0", [1.0, 2.0, np.nan]), ("worker 1", [6.0]), ("worker 0", [3.0])):
        telemetry = Telemetry()
        for value in values:
            telemetry.mean("loss", value)
        telemetry.spread("error", values)
        telemetry.count("updates", len(values))
        telemetry.level("buffer", values[0])
        metrics.absorb(sender, telemetry.drain())
    scalars = metrics.flush(400, 3.0, [100, 200]).scalars
    assert (scalars["loss"], scalars["error_max"], scalars["updates"], scalars["buffer"]) == (3, 6, 15, 9)
    later = metrics.flush(500, 4.0, [200, 200]).scalars
    assert "loss" not in later and later["updates"] == 15
    rates = [f"steps_per_second{worker}" for worker in ("", "/worker_0", "/worker_1")]
    assert [[row[name] for name in rates] for row in (scalars, later)] == [[150, 50, 100], [100, 100, 0]]


def test_a_step_that_is_logged_again_covers_all_since_the_step_before():
    metrics, found = MetricsCollector([], {}, env_steps=0, seconds=0.0), []
    for step, value in ((10, 1.0), (10, 2.0), (10, 6.0), (20, 5.0)):
        metrics.telemetry.mean("loss", value)
        metrics.telemetry.spread("error", [value])
        metrics.telemetry.count("episodes", 1)
        scalars = metrics.flush(step, step).scalars
        found.append((scalars["loss"], scalars["error_min"], scalars["episodes"]))
    assert found == [(1, 1, 1), (1.5, 1, 2), (3, 1, 3), (5, 5, 4)]


def test_merged_histograms_match_numpy():
    values = np.random.default_rng(0).normal(3, 2, 20_000)
    histogram = histogram_of(values[:500])
    histogram.merge(histogram_of(values[500:]))
    found = [histogram.quantiles()[name] for name in ("p25", "p50", "p95")]
    assert found == pytest.approx(np.percentile(values, [25, 50, 95]), rel=0.02)
    counts, edges = histogram.equal_bins()
    assert np.cumsum(counts) == pytest.approx(np.histogram(values, edges)[0].cumsum(), abs=100)
    assert histogram_of([7, 7]).equal_bins() == ([2], [6.5, 7.5])


def write(sink, step, value, **more):
    sink.write(record := MetricsRecord(step, {"loss": value, **more}, {"errors": histogram_of([value])}))
    return record


def test_tensorboard_steps_neither_repeat_nor_go_back_after_a_resume(tmp_path):
    first = TensorBoardSink(tmp_path)
    records = [write(first, step, 1) for step in (10, 20, 30, 40)]
    (old_file,) = tmp_path.iterdir()
    with old_file.open("ab") as file:
        file.write(b"half an event")
    before = old_file.read_bytes()
    resumed = TensorBoardSink(tmp_path, records[1])
    write(resumed, 20, 2, score=5)
    write(resumed, 35, 2)
    write(resumed, 35, 3, score=6)
    events = read_events(tmp_path)
    assert [(event.step, event.value) for event in events.Scalars("loss")] == [(10, 1), (20, 2), (35, 3)]
    assert [(event.step, event.value) for event in events.Scalars("score")] == [(20, 5), (35, 6)]
    assert [event.step for event in events.Histograms("errors")] == [10, 20, 35]
    assert old_file.read_bytes() == before


@pytest.mark.slow
def test_tensorboard_shows_the_rows_of_a_run_that_resumed_from_an_older_checkpoint(tmp_path):
    settings = {"num_processes": 0, "mode": "train", "log_seconds": 1e-6, "run_dir": tmp_path}
    hogwild.train(task="metrics.planted:PlantedCorridor-v0", steps=2048, save_steps=1024, **settings)
    older, *newer = sorted(tmp_path.glob("checkpoints/step-*.pt"))
    older.replace(tmp_path / "checkpoints/latest.pt")
    assert newer and hogwild.train(**settings)["resumed_from_step"] < 2048
    rows = read_metrics(tmp_path / "metrics.jsonl")
    shown = read_events(tmp_path / "tensorboard").Scalars("seconds")
    assert [event.step for event in shown] == [row["env_steps"] for row in rows]
    assert [event.value for event in shown] == pytest.approx([row["seconds"] for row in rows])


@pytest.mark.parametrize("seed", range(5))
def test_both_files_keep_the_latest_values_of_a_step_that_is_logged_again(tmp_path, seed):
    """As the last step is, if a row was written between its rollout and its update."""
    rng, step, expected = np.random.default_rng(seed), 0, {}
    resumed_at = set()  # a step that two starts log keeps only the later one's histograms in TensorBoard
    for _ in range(4):
        resumed_at.add(step)
        jsonl = JsonLinesSink(tmp_path / "metrics.jsonl", step)
        sinks = [jsonl, TensorBoardSink(tmp_path / "events", jsonl.last_record())]
        for advance in rng.integers(2, size=6).tolist():
            step += advance
            scalars = {name: float(rng.integers(4)) for name in rng.permutation(list("abcd"))[:2].tolist()}
            histograms = {f"spread/{name}": histogram_of([value]) for name, value in scalars.items()}
            expected.update({(step, name): value for name, value in scalars.items()})
            for sink in sinks:
                sink.write(MetricsRecord(step, scalars, histograms))
        for sink in sinks:
            sink.close()
    rows, events = read_metrics(tmp_path / "metrics.jsonl"), read_events(tmp_path / "events")
    for name in "abcd":
        values = [(step, value) for (step, tag), value in expected.items() if tag == name]
        assert [(row["env_steps"], row[name]) for row in rows if name in row] == values
        assert [(event.step, event.value) for event in events.Scalars(name)] == values
        steps = [step for step, _ in values]
        assert [row["env_steps"] for row in rows if f"spread/{name}" in row["histograms"]] == steps
        shown = [event.step for event in events.Histograms(f"spread/{name}")]
        assert shown == [step for step in steps if step in shown or step not in resumed_at]


def test_an_open_tensorboard_reads_on_after_a_step_is_logged_again(tmp_path):
    sink = TensorBoardSink(tmp_path)
    sink.write(MetricsRecord(10, {"updates": 0}, {}))
    events = read_events(tmp_path)
    sink.write(MetricsRecord(10, {"updates": 1, "score": 5}, {}))
    sink.write(MetricsRecord(20, {"updates": 2}, {}))
    events.Reload()
    assert [(event.step, event.value) for event in events.Scalars("updates")] == [(10, 1), (20, 2)]
    assert [(event.step, event.value) for event in events.Scalars("score")] == [(10, 5)]


# The disk fills up halfway through the event of step 6, and has room again at step 40.
FILLS_THE_DISK = """
import resource, signal, sys
from pathlib import Path
from hogwild.metrics.collector import JsonLinesSink, MetricsCollector
from hogwild.metrics.tensorboard import TensorBoardSink

folder, limit = Path(sys.argv[1]), resource.getrlimit(resource.RLIMIT_FSIZE)
metrics = MetricsCollector([JsonLinesSink(folder / "metrics.jsonl", 0), TensorBoardSink(folder)], {}, 0, 0.0)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for step in range(1, 41):
    room = (folder / "events.out.tfevents.000001").stat().st_size + 20 if step == 6 else 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limit[1]) if 6 <= step < 40 else limit)
    metrics.flush(step, step)
metrics.close()
"""


@pytest.mark.slow
def test_a_full_disk_warns_once_for_each_file_and_spoils_neither(tmp_path):
    result = subprocess.run([sys.executable, "-c", FILLS_THE_DISK, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0 and result.stderr.count("Metrics are not being written") == 2
    in_events = [event.step for event in read_events(tmp_path).Scalars("seconds")]
    for steps in (in_events, [row["env_steps"] for row in read_metrics(tmp_path / "metrics.jsonl")]):
        assert steps == [*range(1, len(steps)), 40] and 2 < len(steps) < 20
    assert len(list(tmp_path.glob("events.*"))) == 2


@pytest.mark.slow
def test_children_do_not_carry_the_libraries_of_the_sinks():
    check = "import sys, hogwild.preload; print({'tensorboardX', 'wandb', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
