"""`hogwild report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Write one self-contained page that shows a run, or compares several. A run may still be going on."""

    runs: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="RUN")] = ()
    """Run folders, or a sweep's. Those that differ only in their seed are grouped."""
    out: Path | None = None
    """By default, report.html: in the run's folder, or for several runs in the current one."""


def main(arguments: list[str]) -> None:
    flags = tyro.cli(Flags, args=arguments, prog="hogwild report")

    from hogwild.report.page import write_report

    print(f"Wrote {write_report([run for path in flags.runs for run in _runs_at(path)], flags.out)}")


def _runs_at(path: Path) -> list[Path]:
    """A sweep's folder stands for those of its runs that have begun."""
    members = sorted(config.parent for config in path.expanduser().glob("*/config.toml"))
    return members if members and not (path.expanduser() / "config.toml").exists() else [path]
