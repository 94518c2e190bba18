"""A run's state, progress and latest scores, from its folder and from Slurm."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.cluster import slurm
from hogwild.cluster.job_record import EVAL_JOB, MAIN_JOB, JobRecord, read_job_record
from hogwild.config.values import read_values
from hogwild.errors import RunError
from hogwild.metrics.collector import last_row
from hogwild.processes.signals import STOP_SIGNALS
from hogwild.runs.claim import is_claimed
from hogwild.runs.eval_log import furthest_line
from hogwild.runs.folder import RunFolder
from hogwild.runs.inputs import validation_origin
from hogwild_envs.errors import InputError

NOT_SCORES = (
    "episodes",
    "invalid_episodes",
    "cut_episodes",
    "seen_in_training",
    "sliding",
    "env_steps",
    "seconds",
)


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    run_dir: str
    state: str
    reason: str | None  # why it waits, or how it ended
    job: str | None
    eval_job: str | None
    env_steps: int
    progress: float | None  # of the steps or the minutes, from 0 to 1
    steps_per_second: float | None
    scores: dict[str, float]  # the latest from the evaluator or a watcher
    scored_at_step: int | None
    scenes: str | None  # that those scores are from
    seen_in_training: bool | None
    sliding: bool | None


def find_runs(path: Path) -> list[Path]:
    """The run at `path`, or those of a sweep in it."""
    path = path.expanduser()
    try:
        runs = [path] if _is_run(path) else sorted(filter(_is_run, path.iterdir()))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give a run's folder, or a sweep's."
        ) from None
    if not runs:
        raise InputError(f"{path} holds no run. Give a folder that `hogwild train` or `submit` made.")
    return runs


def _is_run(path: Path) -> bool:
    return RunFolder(path).config.is_file() or (path / f"{MAIN_JOB}.json").is_file()


def read_status(path: Path) -> RunStatus:
    folder, record, eval_record = RunFolder(path), read_job_record(path), read_job_record(path, EVAL_JOB)
    summary = folder.read_summary() or {}
    last = summary or last_row(folder.metrics)
    config = read_values(folder.config) if folder.config.is_file() else {}
    steps = last.get("env_steps", 0)
    shares = [steps / config["steps"]] if config.get("steps") else []
    shares += [last.get("seconds", 0) / (60 * config["minutes"])] if config.get("minutes") else []
    state, reason = _state(folder, record, summary)
    scored_at_step, scored = _latest_scores(folder, summary, config)
    return RunStatus(
        run_dir=str(path),
        state=state,
        reason=reason,
        job=record.job if record else None,
        eval_job=eval_record.job if eval_record else None,
        env_steps=steps,
        progress=min(1.0, max(shares)) if shares else None,
        steps_per_second=last.get("steps_per_second"),
        scores={
            name: value
            for name, value in scored.items()
            if name not in NOT_SCORES and isinstance(value, int | float)
        },
        scored_at_step=scored_at_step,
        scenes=scored.get("scenes"),
        seen_in_training=scored.get("seen_in_training"),
        sliding=scored.get("sliding", config.get("sim", {}).get("sliding")) if scored else None,
    )


def _state(folder: RunFolder, record: JobRecord | None, summary: dict[str, Any]) -> tuple[str, str | None]:
    """The state and the reason for it, from the folder's lock, Slurm, the job's record and the summary."""
    if is_claimed(folder) and not summary:
        return "running", None
    try:
        job = record.slurm_state() if record and record.exit_status != 0 else None
    except RunError:
        return summary.get("status", "unknown"), "Slurm does not answer"
    if job and job.state not in (*slurm.ENDED, "RUNNING", "COMPLETING"):
        reason = job.reason if job.state == "PENDING" else job.state.lower()
        if cause := slurm.NEVER_STARTS.get(reason):
            reason = f"{reason}: {cause}"
        return "requeued" if job.restarts else "queued", None if reason == "None" else reason
    if record and (job.state not in slurm.ENDED if job else record.process and record.is_active()):
        ending = record.exit_status is not None or is_claimed(folder)
        return "stopping" if ending else "running" if record.started or job else "queued", None
    from_summary = summary.get("status", "stopped"), summary.get("signal")
    ran_since = record is not None and _is_newer(folder.summary, folder.path / f"{MAIN_JOB}.json")
    if record is None or (ran_since and (record.exit_status is not None or not record.started)):
        return from_summary  # the run was started by hand
    if job and job.state != "COMPLETED":
        if job.state == "CANCELLED":
            return "cancelled", None
        if job.state != "FAILED" or not record.started:
            return "failed", f"see {MAIN_JOB}.log" if job.state == "FAILED" else job.state.lower()
    if not record.started:  # Slurm soon forgets why, and a summary would be an earlier job's
        return "stopped", "before it began"
    if record.exit_status == 0:
        return "paused" if summary.get("status") == "paused" else "finished", None
    if record.exit_status is None:
        return from_summary if ran_since else ("stopped", None)
    if record.exit_status - 128 in STOP_SIGNALS:
        return "interrupted", summary.get("signal")
    return "failed", f"see {MAIN_JOB}.log"


def _is_newer(path: Path, other: Path) -> bool:
    return path.exists() and path.stat().st_mtime_ns > other.stat().st_mtime_ns


def _latest_scores(
    folder: RunFolder, summary: dict[str, Any], config: dict[str, Any]
) -> tuple[int | None, dict[str, Any]]:
    """The final weights', the evaluator's or a watcher's, whichever are of the latest step."""
    found = [(summary["env_steps"], summary["eval"])] if summary.get("eval") else []
    # Without an evaluator, the search for its scores would go through the whole file.
    evaluated = config.get("mode") != "train" or (folder.checkpoints / "best.pt").exists()
    if evaluated and not found and (row := last_row(folder.metrics, having="eval/env_steps")):
        named = {key.removeprefix("eval/"): value for key, value in row.items() if key.startswith("eval/")}
        found.append((named["env_steps"], named))
    if line := furthest_line(folder):
        watched = line["settings"]
        given = {"sliding": watched["sim"]["sliding"]} if "sliding" in watched.get("sim", {}) else {}
        found.append((line["env_steps"], {"scenes": watched.get("scenes")} | given | line["scores"]))
    if not found:
        return None, {}
    step, scores = max(found, key=lambda entry: entry[0])
    return step, scores if scores.get("scenes") else scores | validation_origin(config, {})
