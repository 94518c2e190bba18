"""`hogwild doctor`."""

import argparse
import sys
import textwrap
from pathlib import Path

from hogwild.config.schema import MAX_PROCESSES
from hogwild_envs.errors import check_range

NAME_WIDTH = 24


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="hogwild doctor", description="Check that this machine can train. Exits with 1 if it cannot."
    )
    parser.add_argument("--run-dir", type=Path, default=Path("runs"), help="where the run will be kept")
    parser.add_argument("--num-processes", type=int, default=16, help="how many workers to plan for")
    options = parser.parse_args(arguments)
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
