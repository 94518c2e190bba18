import json
import os
import signal
import sys

import psutil
import pytest

import hogwild
from hogwild.metrics import wandb
from hogwild.metrics.collector import MetricsCollector, read_metrics

SETTINGS = {"task": "metrics.planted:PlantedCorridor-v0", "num_processes": 0, "mode": "train"}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for place in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{place}_DIR", str(tmp_path_factory.mktemp("wandb")))
    monkeypatch.setattr(wandb, "FINISH_SECONDS", 120)  # the test machine may be busy


def offline_records(path):
    """W&B's log: a 7-byte header, then records of a checksum, a length, a type and a message."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, start = path.read_bytes(), 7
    assert len(content) < 32_768, "a longer log is cut into blocks"
    while start < len(content):
        end = start + 7 + int.from_bytes(content[start + 4 : start + 6], "little")
        yield Record.FromString(content[start + 7 : end])
        start = end


@pytest.mark.slow
def test_a_resumed_run_goes_on_in_the_same_wandb_run(tmp_path):
    for steps in (256, 512):
        hogwild.train(run_dir=tmp_path, steps=steps, wandb="corridors", log_seconds=1000, **SETTINGS)
    records = [
        record
        for path in sorted(tmp_path.glob("wandb/offline-*/*.wandb"))
        for record in offline_records(path)
    ]
    starts = [(record.run.project, record.run.run_id) for record in records if record.HasField("run")]
    assert len(starts) >= 2 and set(starts) == {("corridors", (tmp_path / "wandb/run-id").read_text())}
    sent = [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in records
        if record.HasField("history")
    ]
    rows = read_metrics(tmp_path / "metrics.jsonl")
    assert [(row["env_steps"], row["entropy"]) for row in sent] == [
        (r["env_steps"], r["entropy"]) for r in rows
    ]
    assert sent[0]["episode/length._type"] == "histogram"


@pytest.mark.slow
def test_a_failure_of_wandb_is_only_a_warning(tmp_path, monkeypatch):
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb/run-id").write_text("not/an#id")
    assert hogwild.train(run_dir=tmp_path, steps=256, wandb="corridors", **SETTINGS)["status"] == "finished"
    assert "Weights & Biases failed, and training goes on" in (tmp_path / "train.log").read_text()


@pytest.mark.slow
def test_a_frozen_wandb_holds_nothing_up_and_is_ended(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wandb, "FINISH_SECONDS", 0.2)
    others = set(psutil.Process().children())
    metrics = MetricsCollector([wandb.WandbSink(tmp_path, "corridors", {})], {}, 0, 0.0)
    (sender,) = set(psutil.Process().children()) - others
    os.kill(sender.pid, signal.SIGSTOP)
    for step in range(1, 200):
        metrics.note({f"value {index}": step for index in range(1000)})
        metrics.flush(step, step)
    metrics.close()
    # It is said again only after a row has got through, as one may while the pipe fills.
    assert 1 <= caplog.text.count("is not keeping up") <= 5 and "did not finish" in caplog.text
    assert not sender.is_running()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "cure"), [("corridors", "pip install .wandb"), ("team/corridors", "WANDB_ENTITY")]
)
def test_what_cannot_work_is_refused_before_the_run_begins(tmp_path, monkeypatch, project, cure):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(hogwild.InputError, match=cure):
        hogwild.train(run_dir=tmp_path / "run", steps=256, wandb=project, **SETTINGS)
    assert not (tmp_path / "run").exists()
