"""`hogwild report`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.flags import parse, trust_code_flag
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Section, setting

log = logging.getLogger("hogwild")


@dataclass(frozen=True, kw_only=True)
class ReportFlags(Section):
    """Write one self-contained page that shows a run, or compares several. A run may still be going on."""

    runs: tuple[Path, ...] = setting(
        (), "Run folders, or a sweep's. Those that differ only in their seed are grouped.", positional=True
    )
    out: Path | None = setting(
        None, "By default, report.html: in the run's folder, or for several runs in the current one."
    )
    trust_code: bool = trust_code_flag()


def main(arguments: list[str]) -> None:
    flags = parse(ReportFlags, arguments, "hogwild report")

    from hogwild.cluster.status import find_runs
    from hogwild.report.page import write_report
    from hogwild.runs.folder import RunFolder, guarding_imports

    runs = [run for path in flags.runs for run in find_runs(path)]
    begun = [run for run in runs if RunFolder(run).config.is_file()]
    if runs and not begun:
        raise InputError(f"No run has begun yet. To see why: hogwild status {flags.runs[0]}")
    if len(begun) < len(runs):
        log.warning("%d of the %d runs have not begun, and are left out", len(runs) - len(begun), len(runs))
    with guarding_imports(*flags.runs, trust_code=flags.trust_code):  # a sweep's folder as well as its runs'
        print(f"Wrote {write_report(begun, flags.out, trust_code=flags.trust_code)}")
