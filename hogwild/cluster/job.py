"""The program that a job's script runs: `python -m hogwild.cluster.job --folder RUN -- COMMAND...`.

It runs the `hogwild` command, passes on Slurm's warning of the time limit, and decides whether to requeue.
"""

import argparse
import dataclasses
import functools
import logging
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hogwild.cluster import launch, slurm
from hogwild.cluster.job_record import EVAL_JOB, MAIN_JOB, JobRecord, read_job_record
from hogwild.errors import FAILURE, LOST_NODE, RunError
from hogwild.metrics.console import logging_to_terminal
from hogwild.processes.signals import STOP_SIGNALS
from hogwild.runs.claim import is_claimed, this_process
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

TERMINATED = 128 + signal.SIGTERM
SLURM_POLL_SECONDS = 10.0  # between the eval job's questions to Slurm, once it has waited that long
NO_RECORD_SECONDS = 3600.0  # for which the eval job waits on a main job that has left no record


class JobRunner:
    """`received` is the list to which the caller adds each stop signal as it arrives."""

    def __init__(self, flags: argparse.Namespace, received: list[int]) -> None:
        self._command: list[str] = flags.command
        self._folder, self._follows, self._received = RunFolder(flags.folder), flags.follow, received
        self._warning = signal.Signals[f"SIG{flags.signal}"]
        self._id = None if flags.local or "SLURM_JOB_ID" not in os.environ else slurm.own_job_id()
        self._stem = EVAL_JOB if flags.follow else MAIN_JOB
        self._trains = self._command[0] == "train"
        self._is_multi_node = self._id is not None and int(os.environ["SLURM_JOB_NUM_NODES"]) > 1
        self._attempts = 0
        self._cannot_restart = False  # after a lost node, srun could not use the same nodes again

    def run(self) -> int:
        record, steps = self._new_record(), launch.logged_steps(self._folder)
        self._write_record(record)
        if self._follows:
            status = self._follow()
        elif self._is_multi_node:
            status = launch.restart_after_lost_nodes(self._run_command, self._folder, self._received)
        else:
            status = self._run_command()
        reason = self._reason_to_requeue(status)
        stuck = reason in ("time", "nodes") and self._trains and launch.logged_steps(self._folder) <= steps
        futile_starts = record.futile_starts + 1 if stuck else 0
        if futile_starts >= launch.MOST_FUTILE_STARTS:
            log.warning("%d starts in a row ended before any training; is --time too short?", futile_starts)
            reason, status = None, FAILURE
        with suppress(InputError):  # the folder may have gone, and its name to another job
            if read_job_record(self._folder.path, self._stem) == record:
                self._write_record(
                    dataclasses.replace(record, exit_status=status, futile_starts=futile_starts)
                )
        if reason and self._id:
            log.info("Requeueing job %s", self._id)
            slurm.with_retries(functools.partial(self._requeue, status), self._id)
        return status

    def _requeue(self, status: int, job: str) -> None:
        """Slurm requeues even a cancelled job when told to, so each try looks again just before."""
        if self._reason_to_requeue(status):
            slurm.requeue(job)

    def _new_record(self) -> JobRecord:
        if self._id is None:
            return JobRecord(process=this_process(), started=True)
        log.info("Job %s starts on %s", self._id, os.environ.get("SLURM_JOB_NODELIST"))
        before = read_job_record(self._folder.path, self._stem)
        futile = before.futile_starts if before and before.job == self._id else 0
        return JobRecord(
            job=self._id, name=os.environ.get("SLURM_JOB_NAME"), started=True, futile_starts=futile
        )

    def _write_record(self, record: JobRecord) -> None:
        try:
            record.write(self._folder.path, self._stem)
        except OSError as error:
            log.warning("%s.json was not written (%s); the job goes on", self._stem, error)

    def _run_command(self, *flags: str) -> int:
        if self._received:
            return TERMINATED
        command, earlier = [*launch.HOGWILD, *self._command, *flags], self._summary_stamp()
        if self._id:
            cpus = os.environ.get("SLURM_CPUS_PER_TASK")  # some versions of srun do not inherit it
            command[:0] = ["srun", "--kill-on-bad-exit=1", "--export=ALL", "--unbuffered"]
            command[1:1] = [f"--cpus-per-task={cpus}"] if cpus else []
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        launch.relay_signals_until(
            lambda: process.poll() is not None, self._received, lambda number: self._relay(process, number)
        )
        self._attempts += 1
        is_new = self._trains and self._summary_stamp() not in (None, earlier)
        return self._exit_status(launch.exit_status(process), self._folder.read_summary() if is_new else None)

    def _exit_status(self, status: int, summary: dict[str, Any] | None) -> int:
        """Once Slurm has signalled a task, srun's status says little; the run's summary is more reliable."""
        lost = launch.is_node_loss(status)
        if summary is None:
            self._cannot_restart = self._trains and self._attempts > 1 and status == FAILURE
            if self._id and status == 0 and (self._trains or self._is_being_ended()):
                status = TERMINATED
            lost = lost or status == TERMINATED
        elif summary["status"] == "interrupted":
            status, lost = 128 + signal.Signals[summary["signal"] or "SIGINT"], lost or summary["lost_node"]
        else:
            status = 0 if summary["status"] != "failed" else LOST_NODE if summary["lost_node"] else FAILURE
        # When a task dies, srun ends the others with the same SIGTERM that a cancelled job gets.
        if self._is_multi_node and lost and (status == TERMINATED or launch.is_node_loss(status)):
            return TERMINATED if self._is_being_ended() else LOST_NODE
        return status

    def _relay(self, process: subprocess.Popen, number: int) -> None:
        """srun passes SIGUSR1 on, but kills its tasks on SIGTERM. A job being ended has had its signal."""
        if self._id is None:
            process.send_signal(number)
        elif number != signal.SIGTERM or not self._is_being_ended():
            process.send_signal(signal.SIGUSR1)

    def _follow(self) -> int:
        """Watch the run through each of its starts, until its job is over."""
        watched = None
        while True:
            over = self._wait_for_run()
            if over and watched and watched == self._summary_stamp():
                return 0
            status = self._run_command("--patience-minutes", "0")
            watched = self._summary_stamp() if status == 0 else None
            if over or self._received or status > 128:
                return status
            while status and is_claimed(self._folder) and not self._received:  # it would only fail again
                time.sleep(1)

    def _wait_for_run(self) -> bool:
        """Wait until the run is going on (False) or its job is over (True)."""
        began, asked = time.monotonic(), -math.inf
        while not is_claimed(self._folder) and not self._received:
            if time.monotonic() - asked >= (min(SLURM_POLL_SECONDS, asked - began) if self._id else 0):
                asked = time.monotonic()
                with suppress(RunError):  # Slurm may answer next time
                    record = read_job_record(self._folder.path)
                    if not record.is_active() if record else asked - began > NO_RECORD_SECONDS:
                        return True
            time.sleep(0.5)
        return False

    def _reason_to_requeue(self, status: int) -> str | None:
        """None for a command that ended by itself, and for a job that somebody has cancelled."""
        signalled = status - 128 in STOP_SIGNALS or (status > 128 and self._received)
        if self._id is None or not (signalled or self._cannot_restart):
            return None
        state = slurm.with_retries(slurm.job_state, self._id)
        if state is None or state.restarts > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            return None  # Slurm has requeued it already
        if state.preempted:
            return None if slurm.with_retries(slurm.was_cancelled_in_grace, self._id) else "preemption"
        if state.timed_out:  # the warning was missed, or came too late
            return "time" if self._trains or "--watch" in self._command else None
        if state.state != "RUNNING":
            return None
        heard = self._received or [status - 128]  # a signal may go to the tasks alone
        warned = self._warning in heard or (not self._received and signal.SIGUSR1 in heard)
        return "time" if warned else "nodes" if self._cannot_restart else None

    def _is_being_ended(self) -> bool:
        assert self._id
        try:
            state = slurm.job_state(self._id)
        except RunError:
            return signal.SIGTERM in self._received
        return state is None or state.state != "RUNNING" or state.preempted

    def _summary_stamp(self) -> tuple[int, int] | None:
        try:
            with self._folder.summary.open("rb") as file:  # opening makes NFS ask the server again
                status = os.fstat(file.fileno())
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="the run's folder")
    parser.add_argument("--signal", default="USR1", help="the warning on which to save and requeue")
    parser.add_argument("--local", action="store_true", help="leave Slurm alone")
    parser.add_argument("--follow", action="store_true", help="repeat the command for each start of the run")
    parser.add_argument("command", nargs="+", help="what follows `hogwild`")
    flags = parser.parse_args()
    with logging_to_terminal(), launch.recording_signals() as received:
        try:
            sys.exit(JobRunner(flags, received).run())
        except (InputError, RunError, OSError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
