"""`hogwild status`."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from hogwild.cluster.status import RunStatus, find_runs, read_status
from hogwild.evaluation.wording import origin_text
from hogwild_envs.errors import InputError

HEADER = ("RUN", "STATE", "JOB", "STEPS", "DONE", "STEPS/S", "LATEST SCORES")
SCORES_SHOWN = 2


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Show the state, progress and latest scores of runs."""

    runs: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="RUN")] = ()
    """Run folders, or folders of them such as a sweep's."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print a JSON list, with an object for each run."""


def main(arguments: list[str]) -> None:
    flags = tyro.cli(Flags, args=arguments, prog="hogwild status")
    if not flags.runs:
        raise InputError("Name a run's folder, or a sweep's: hogwild status runs/my-sweep")
    standings = [read_status(run) for path in flags.runs for run in find_runs(path)]
    print(json.dumps([vars(standing) for standing in standings]) if flags.json else _table(standings))


def _table(standings: list[RunStatus]) -> str:
    rows = [HEADER, *map(_cells, standings)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(standing: RunStatus) -> tuple[str, ...]:
    scores = ", ".join(f"{n} {v:.3f}" for n, v in itertools.islice(standing.scores.items(), SCORES_SHOWN))
    return (
        standing.run_dir,
        standing.state + (f" ({standing.reason})" if standing.reason else ""),
        standing.job or "-",
        f"{standing.env_steps:,}",
        "-" if standing.progress is None else f"{int(100 * standing.progress)}%",
        f"{standing.steps_per_second:,.0f}" if standing.steps_per_second else "-",
        f"{scores} at step {standing.scored_at_step:,} in {origin_text(vars(standing))}" if scores else "-",
    )
