"""`hogwild doctor`."""

import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.tyro_flags import parse, split_flags
from hogwild.config.run import MAX_PROCESSES
from hogwild_envs.errors import check_range

NAME_WIDTH = 24


@dataclass(frozen=True)
class Flags:
    """Check that this machine can train. Exits with 1 if it cannot."""

    run_dir: Path = Path("runs")
    """Where the run will be kept."""
    num_processes: int = 16
    """How many workers to plan for."""


def main(arguments: list[str]) -> None:
    options = parse(Flags(), split_flags(arguments), "hogwild doctor")
    check_range("--num-processes", options.num_processes, 0, MAX_PROCESSES)

    from hogwild.cli.checks import PROBLEM, examine

    healthy = True
    for name, finding in examine(options.run_dir.expanduser().absolute(), options.num_processes):
        heading = f"{finding.level:9}{name}".ljust(NAME_WIDTH)
        lines = "\n".join(filter(None, (finding.facts, finding.cure)))
        print(heading + textwrap.indent(lines, " " * NAME_WIDTH).lstrip(), flush=True)
        healthy &= finding.level != PROBLEM
    if not healthy:
        sys.exit(1)
