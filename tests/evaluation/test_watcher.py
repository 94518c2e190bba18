import errno
import json
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from evaluation.toys import HOGWILD, train_navigator
from hogwild import EvalConfig, InputError
from hogwild.evaluation import watcher
from hogwild.metrics.collector import read_metrics
from hogwild.runs.checkpoint import read_checkpoint
from hogwild.runs.claim import claimed
from hogwild.runs.folder import RunFolder

SAVED = [1024, 2048, 3072, 4096]

pytestmark = pytest.mark.slow


def watch(run, patience_minutes=0, **settings):
    return watcher.watch(run, EvalConfig(num_processes=0, **settings), patience_minutes=patience_minutes)


def scored(run):
    eval_logs = (run / "eval").glob("watch-*.jsonl")
    return [sorted(row["env_steps"] for row in read_metrics(eval_log)) for eval_log in eval_logs]


def end_as(run, **changes):
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | changes))


def wait_for(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_two_watchers_wait_for_a_run_outlive_a_kill_and_a_requeue_and_score_once(
    navigator, two_houses, tmp_path
):
    run = tmp_path / "run"
    logs = [tmp_path / f"{index}.log" for index in range(2)]
    command = [*HOGWILD, "eval", "--watch", str(run), "--json", "--num-processes", "0"]
    with ExitStack() as stack:
        watchers = []
        for log in logs:
            errors = stack.enter_context(log.open("w"))
            watchers.append(
                stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors))
            )
            stack.callback(watchers[-1].kill)
        wait_for(lambda: all("Watching" in log.read_text() for log in logs))
        assert not run.exists()

        preempted = shutil.copytree(navigator, tmp_path / "preempted")
        end_as(preempted, status="interrupted", signal="SIGUSR1")
        preempted.rename(run)
        wait_for(lambda: scored(run) == [SAVED] and any("standing by" in log.read_text() for log in logs))
        writer, standby = watchers if "standing by" in logs[1].read_text() else watchers[::-1]
        assert writer.poll() is None
        writer.kill()

        summary = train_navigator(run, two_houses, steps=6144, save_steps=1024, keep_checkpoints=10)
        output, _ = standby.communicate(timeout=150)
    assert standby.returncode == 0
    assert json.loads(output) == summary["eval"] | {"env_steps": 6144}
    assert scored(run) == [[*SAVED, 5120, 6144]]


def test_it_picks_up_after_half_a_line_and_keeps_other_settings_apart(navigator_copy):
    first = watch(navigator_copy)
    (eval_log,) = (navigator_copy / "eval").glob("watch-*.jsonl")
    whole = eval_log.read_bytes()
    eval_log.write_bytes(whole[:-20])
    assert watch(navigator_copy, episodes=12) == first
    assert eval_log.read_bytes() == whole
    assert watch(navigator_copy, episodes=2)["episodes"] == 2
    assert scored(navigator_copy) == [SAVED, SAVED]


def test_checkpoints_that_vanish_or_are_damaged_are_passed_over(navigator_copy, monkeypatch, caplog):
    numbered = sorted((navigator_copy / "checkpoints").glob("step-*.pt"))
    numbered[0].write_bytes(b"damaged")

    def read_too_late(path):
        if path == numbered[1]:
            path.unlink()
        return read_checkpoint(path)

    monkeypatch.setattr(watcher, "read_checkpoint", read_too_late)
    numbered[3].unlink()  # latest.pt has that step too
    assert watch(navigator_copy)["env_steps"] == 4096
    assert scored(navigator_copy) == [[3072, 4096]]
    assert numbered[0].name in caplog.text
    assert numbered[1].name not in caplog.text


@pytest.mark.parametrize(
    ("ending", "waits"),
    [
        ({"status": "finished"}, False),
        ({"status": "failed"}, False),
        ({"status": "interrupted", "signal": "SIGINT"}, False),
        ({"status": "interrupted", "signal": "SIGTERM"}, False),
        ({"status": "interrupted", "signal": "SIGUSR1"}, True),
        (None, True),
    ],
)
def test_only_a_run_that_may_come_back_uses_up_the_patience(navigator_copy, caplog, ending, waits):
    if ending:
        end_as(navigator_copy, **ending)
    else:
        (navigator_copy / "summary.json").unlink()
    assert watch(navigator_copy, patience_minutes=0.005, episodes=1)["env_steps"] == 4096
    assert ("No run has been going on" in caplog.text) == waits


def test_a_live_run_is_followed_beyond_the_patience(navigator_copy, monkeypatch):
    with ExitStack() as stack:
        stack.enter_context(claimed(RunFolder(navigator_copy)))
        pauses = []

        def pause(_):
            pauses.append(1)
            if len(pauses) == 3:
                stack.close()

        monkeypatch.setattr(watcher.time, "sleep", pause)
        watch(navigator_copy, episodes=1)
    assert len(pauses) == 3


def test_bad_input_is_explained(navigator, tmp_path):
    for run, settings, words in (
        (tmp_path / "never", {}, "no trained checkpoint.*--patience-minutes"),
        (navigator / "config.toml", {}, "is a file"),
        (navigator, {"policy": "oracle"}, "leave out --policy"),
        (navigator, {"patience_minutes": -1}, "at least 0"),
    ):
        with pytest.raises(InputError, match=words):
            watch(run, **settings)


def test_a_watcher_that_cannot_write_its_claim_does_not_stand_by(navigator_copy, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.pwrite", refuse)
    with pytest.raises(InputError, match="No space left"):
        watch(navigator_copy)
