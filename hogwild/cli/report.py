"""`hogwild report`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from hogwild.cli.tyro_flags import TrustCode
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Write one self-contained page that shows a run, or compares several. A run may still be going on."""

    runs: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="RUN")] = ()
    """Run folders, or a sweep's. Those that differ only in their seed are grouped."""
    out: Path | None = None
    """By default, report.html: in the run's folder, or for several runs in the current one."""
    trust_code: TrustCode = False


def main(arguments: list[str]) -> None:
    flags = tyro.cli(Flags, args=arguments, prog="hogwild report")

    from hogwild.cluster.status import find_runs
    from hogwild.report.page import write_report
    from hogwild.runs.folder import RunFolder, opening

    runs = [run for path in flags.runs for run in find_runs(path)]
    begun = [run for run in runs if RunFolder(run).config.is_file()]
    if runs and not begun:
        raise InputError(f"No run has begun yet. To see why: hogwild status {flags.runs[0]}")
    if len(begun) < len(runs):
        log.warning("%d of the %d runs have not begun, and are left out", len(runs) - len(begun), len(runs))
    with opening(*flags.runs, trust_code=flags.trust_code):  # a sweep's folder as well as its runs'
        print(f"Wrote {write_report(begun, flags.out, trust_code=flags.trust_code)}")
