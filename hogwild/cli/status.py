"""`hogwild status`."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.flags import parse
from hogwild.cluster.status import RunStatus, find_runs, read_status
from hogwild.evaluation.wording import origin_text
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Section, setting

HEADER = ("RUN", "STATE", "JOB", "STEPS", "DONE", "STEPS/S", "LATEST SCORES")
SCORES_SHOWN = 2


@dataclass(frozen=True, kw_only=True)
class StatusFlags(Section):
    """Show the state, progress and latest scores of runs."""

    runs: tuple[Path, ...] = setting(
        (), "Run folders, or folders of them such as a sweep's.", positional=True
    )
    json: bool = setting(False, "Print a JSON list, with an object for each run.")


def main(arguments: list[str]) -> None:
    flags = parse(StatusFlags, arguments, "hogwild status")
    if not flags.runs:
        raise InputError("Name a run's folder, or a sweep's: hogwild status runs/my-sweep")
    statuses = [read_status(run) for path in flags.runs for run in find_runs(path)]
    print(json.dumps([vars(status) for status in statuses]) if flags.json else _table(statuses))


def _table(statuses: list[RunStatus]) -> str:
    rows = [HEADER, *map(_cells, statuses)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(status: RunStatus) -> tuple[str, ...]:
    scores = ", ".join(f"{n} {v:.3f}" for n, v in itertools.islice(status.scores.items(), SCORES_SHOWN))
    return (
        status.run_dir,
        status.state + (f" ({status.reason})" if status.reason else ""),
        status.job or "-",
        f"{status.env_steps:,}",
        "-" if status.progress is None else f"{int(100 * status.progress)}%",
        f"{status.steps_per_second:,.0f}" if status.steps_per_second else "-",
        f"{scores} at step {status.scored_at_step:,} in {origin_text(vars(status))}" if scores else "-",
    )
