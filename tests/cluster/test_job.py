"""When a job requeues itself, with scripts in place of Slurm's commands."""

import argparse
import os
import signal
from pathlib import Path

import pytest

from hogwild.cluster import slurm
from hogwild.cluster.job import JobRunner

STAND_INS = {
    "squeue": 'case "$*" in *TimeLeft*) echo "$TIMES";; *) echo "$STATE|0|a|";; esac',
    "scontrol": 'case $1 in show) echo " GraceTime=60 Hidden=NO";; *) echo "$*" >>orders;; esac',
}


@pytest.fixture
def orders_after(tmp_path, monkeypatch):
    """What a job that is signalled before its command begins tells scontrol."""

    def orders_after(number, state, times="", before=""):
        for name, script in STAND_INS.items():
            Path(name).write_text(f"#!/bin/sh\n{before}\n{script}\n")
            Path(name).chmod(0o755)
        variables = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1", "STATE": state, "TIMES": times}
        monkeypatch.setattr(os, "environ", variables | {"PATH": str(tmp_path)})
        Path("orders").touch()
        flags = argparse.Namespace(command=["train"], folder=Path(), follow=False, signal="USR1", local=False)
        JobRunner(flags, [number]).run()
        return Path("orders").read_text()

    return orders_after


@pytest.mark.parametrize(
    ("number", "state", "times", "requeues"),
    [
        (signal.SIGUSR1, "RUNNING|None|N/A", "", True),
        (signal.SIGUSR1, "COMPLETING|None|N/A", "", False),  # cancelled while it saved
        (signal.SIGUSR2, "RUNNING|None|N/A", "", False),
        (signal.SIGTERM, "COMPLETING|TimeLimit|N/A", "", True),
        (signal.SIGTERM, "COMPLETING|None|1000", "1000|1000|5:00|usual|", True),  # no grace
        (signal.SIGTERM, "COMPLETING|None|1000", "1000|1060|5:00|usual|", True),  # the grace ran out
        (signal.SIGTERM, "COMPLETING|None|1000", "1000|1020|0:00|usual|", True),  # the time limit came
        (signal.SIGTERM, "COMPLETING|None|1000", "1000|1020|5:00|usual|", False),  # scancel did
    ],
)
def test_a_job_requeues_unless_somebody_stopped_it(orders_after, number, state, times, requeues):
    assert orders_after(number, state, times) == ("requeue 7\n" if requeues else "")


def test_a_busy_controller_is_asked_again(orders_after, monkeypatch):
    monkeypatch.setattr(slurm, "RETRY_PAUSES_SECONDS", (0,))
    fail_once = '[ -e "$0.asked" ] || { : >"$0.asked"; echo Socket timed out >&2; exit 1; }'
    assert orders_after(signal.SIGUSR1, "RUNNING|None|N/A", before=fail_once) == "requeue 7\n"
