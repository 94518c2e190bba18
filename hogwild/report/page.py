"""From run folders to report.html."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from hogwild.evaluation.wording import origin_text, remarks
from hogwild.report import numbers
from hogwild.report.curves import episode_charts, learning_charts, scalar_charts, value_fit_charts
from hogwild.report.examination import Examiner, Findings, from_files
from hogwild.report.files import read_run
from hogwild.report.groups import differing, group_seeds, setting_text, short_names
from hogwild.report.outcomes import count_outcomes
from hogwild.report.tables import score_tables
from hogwild.report.timing import stage_shares, traced_stages
from hogwild.runs.folder import REPORT, REPORT_NAME
from hogwild.runs.trust import opening
from hogwild_envs.errors import InputError

MOST_PICTURED_GROUPS = 8


def write_report(runs: Sequence[Path], out: Path | None = None, *, trust_code: bool = False) -> Path:
    """By default a run's report goes in its folder, and that of several in the current one."""
    paths = list(dict.fromkeys(run.expanduser().resolve() for run in runs))
    if not paths:
        raise InputError("There is nothing to report on. Name one or more run folders: hogwild report RUN...")
    findings = [from_files(read_run(*named)) for named in zip(paths, short_names(paths), strict=True)]
    out = REPORT.prepare(out or (paths[0] if len(paths) == 1 else Path()) / REPORT_NAME)

    examiners = {found: Examiner(found) for found in findings}
    known_baselines: dict[str, Any] = {}
    with opening(*paths, trust_code=trust_code):
        for examiner in examiners.values():
            examiner.score()
            examiner.add_baselines(known_baselines)
        for rank, group in enumerate(group_seeds(findings)):
            if rank < MOST_PICTURED_GROUPS:
                examiners[group.median_member].add_pictures()
    write_page(findings, out)
    return out


def write_page(findings: Sequence[Findings], out: Path) -> None:
    groups, runs = group_seeds(findings), [found.run for found in findings]
    diagnostics, other_scalars = scalar_charts(groups)
    different = differing(runs)
    shown = [(group, group.median_member) for group in groups]
    episodes = [(group, found, count_outcomes(found.rows, found.run.step_m)) for group, found in shown]
    page = _template().render(
        groups=groups,
        findings=findings,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        tables=score_tables(groups),
        learning=learning_charts(groups),
        over_episode=episode_charts(groups),
        value_fits=value_fit_charts(groups),
        episodes=[
            (group, found, outcomes) for group, found, outcomes in episodes if outcomes or found.pictures
        ],
        timings=[
            (group, found.run, stage_shares(found.run), traced_stages(found.run)) for group, found in shown
        ],
        diagnostics=diagnostics,
        other_scalars=other_scalars,
        different=different,
        common={name: value for name, value in runs[0].settings.items() if name not in different},
    )
    REPORT.write(out, page.encode(errors="backslashreplace"))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hogwild.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": numbers.score,
        "compact": numbers.compact,
        "duration": numbers.duration,
        "whole": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "metric": numbers.metric_title,
        "setting": setting_text,
        "origin": origin_text,
        "remarks": remarks,
    }
    return environment.get_template("page.html")
