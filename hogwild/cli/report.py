"""`hogwild report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Write one self-contained page that shows a run, or compares several. A run may still be going on."""

    runs: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="RUN")] = ()
    """Run folders. Those that differ only in their seed are grouped."""
    out: Path | None = None
    """By default, report.html: in the run's folder, or for several runs in the current one."""


def main(arguments: list[str]) -> None:
    flags = tyro.cli(Flags, args=arguments, prog="hogwild report")

    from hogwild.report.page import write_report

    print(f"Wrote {write_report(flags.runs, flags.out)}")
