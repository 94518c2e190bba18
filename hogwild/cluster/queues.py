"""Start a submission's jobs: in Slurm's queue, or with `--local` one after another on this machine."""

import logging
import os
import subprocess
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from hogwild.cluster import processes, slurm
from hogwild.cluster.scratch import scratch_folder
from hogwild.cluster.script import FOLLOW, follower_options, job_name
from hogwild.cluster.submission import Member, Submission
from hogwild.cluster.ticket import FOLLOWER, MAIN, Ticket, read_ticket
from hogwild.config.cluster import ClusterConfig
from hogwild.errors import Interrupted, RunError
from hogwild.runs.claim import this_process
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


def queue_with_slurm(cluster: ClusterConfig, submission: Submission, script: str) -> Iterator[str]:
    """Yields a line for the user about each job."""
    is_new = RunFolder(submission.root).create()  # first, as Slurm's log goes there
    try:
        array = slurm.submit(script)
    except InputError:
        if is_new:
            submission.root.rmdir()
        raise
    name = job_name(cluster, submission)
    jobs = [f"{array}_{index}" if submission.is_sweep else array for index in range(len(submission.members))]
    for job, member in zip(jobs, submission.members, strict=True):
        _announce(Ticket(job=job, name=name), member.folder, MAIN)
        yield f"Submitted job {job} for {member.folder}"
    for index, (job, member) in enumerate(zip(jobs, submission.members, strict=True)):
        if cluster.with_eval:
            follower = slurm.submit(script, follower_options(cluster, submission, job, index), [FOLLOW])
            follower += f"_{index}" if submission.is_sweep else ""
            _announce(Ticket(job=follower, name=f"{name}-eval"), member.folder, FOLLOWER)
            yield f"Submitted job {follower} to follow job {job}"


def _announce(ticket: Ticket, folder: Path, stem: str) -> None:
    RunFolder(folder).create()
    own = read_ticket(folder, stem)
    if not (own and ticket.job and (own.job, own.name) == (ticket.job, ticket.name)):  # it has begun already
        ticket.write(folder, stem)


def run_locally(cluster: ClusterConfig, submission: Submission, script: str, *, at_once: int) -> None:
    """Raises after the last has ended if any failed. A signal makes them save, and starts no more."""
    for member in submission.members:
        _announce(Ticket(process=this_process()), member.folder, MAIN)
    waiting = deque(enumerate(submission.members))
    running: dict[Path, list[subprocess.Popen]] = {}
    failed: list[Path] = []

    def start(index: int, member: Member) -> None:
        log.info("Started %s", member.folder)
        variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(index)}
        running[member.folder] = [
            subprocess.Popen(["bash", file, *arguments], env=variables, stdin=subprocess.DEVNULL)
            for arguments in ([[], [FOLLOW]] if cluster.with_eval else [[]])
        ]

    def advance() -> bool:
        for folder, jobs in list(running.items()):
            if jobs[0].poll() is not None and _is_unstarted(folder):  # a set-up line has failed
                Ticket(started=True, exit_status=processes.exit_status(jobs[0])).write(folder, MAIN)
            if all(job.poll() is not None for job in jobs):
                del running[folder]
                bad = [stem for stem, job in zip((MAIN, FOLLOWER), jobs, strict=False) if job.returncode]
                failed.extend(folder / f"{stem}.log" for stem in bad[:1])
                log.info("%s %s", "Stopped" if received else "Failed:" if bad else "Finished", folder)
        while waiting and len(running) < at_once and not received:
            start(*waiting.popleft())
        return not running

    def relay(number: int) -> None:
        processes.signal_all([job for jobs in running.values() for job in jobs], number)

    with processes.noting_signals() as received, scratch_folder() as scratch:
        file = scratch / "job.sh"
        file.write_bytes(os.fsencode(script))
        processes.relay_until(advance, received, relay)
    if received:
        raise Interrupted(received[0])
    if failed:
        logs = "".join(f"\n  {path}" for path in failed)
        raise RunError(f"{len(failed)} of {len(submission.members)} failed. The causes are in:{logs}")


def _is_unstarted(folder: Path) -> bool:
    ticket = read_ticket(folder)
    return ticket is not None and not ticket.started
