"""From run folders to report.html."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2

from hogwild.builders import task_type
from hogwild.config.resolve import navigates
from hogwild.errors import Interrupted
from hogwild.evaluation.wording import origin_text, remarks
from hogwild.report import labels
from hogwild.report.charts import episode_charts, learning_charts, scalar_charts, value_fit_charts
from hogwild.report.episodes import Outcomes, count_outcomes
from hogwild.report.groups import differing_settings, group_seeds, short_names
from hogwild.report.labels import setting_text
from hogwild.report.results import ResultsBuilder, RunResults, results_from_files
from hogwild.report.run_files import read_run, stage_shares, traced_stages
from hogwild.report.tables import score_tables
from hogwild.runs.folder import REPORT, REPORT_NAME, RunFolder, guarding_imports
from hogwild.tasks.task import EpisodeSet
from hogwild_envs.errors import InputError

MOST_PICTURED_GROUPS = 8

log = logging.getLogger("hogwild")

MIN_PLAY_SECONDS, MAX_PLAY_SECONDS = 1.5, 20.0  # for the baselines
SHARE_OF_TRAINING = 0.03


def write_report(runs: Sequence[Path], out: Path | None = None, *, trust_code: bool = False) -> Path:
    """By default a run's report goes in its folder, and that of several in the current one."""
    paths = list(dict.fromkeys(run.expanduser().resolve() for run in runs))
    if not paths:
        raise InputError("There is nothing to report on. Name one or more run folders: hogwild report RUN...")
    all_results = [
        results_from_files(read_run(*named)) for named in zip(paths, short_names(paths), strict=True)
    ]
    out = REPORT.prepare(out or (paths[0] if len(paths) == 1 else Path()) / REPORT_NAME)

    builders = {results: ResultsBuilder(results) for results in all_results}
    known_baselines: dict[str, Any] = {}
    with guarding_imports(*paths, trust_code=trust_code):
        for builder in builders.values():
            builder.add_scores()
            builder.add_baselines(known_baselines)
        for rank, group in enumerate(group_seeds(all_results)):
            if rank < MOST_PICTURED_GROUPS:
                builders[group.median_member].add_pictures()
    write_page(all_results, out)
    return out


def write_report_after_training(
    locate: Callable[[], RunFolder], *, hurried: bool, episodes: EpisodeSet | None = None
) -> None:
    """Only warns if it fails. `episodes` are the run's validation episodes, to save drawing them again."""
    try:
        path = locate().path.resolve()
        results = results_from_files(read_run(path, path.name, quick=hurried))
        run = results.run
        if not task_type(run.task).metrics:
            results.notes.append("This run has no environment, and so no scores.")
        elif hurried or not results.rows:
            results.notes.append(
                "This page is from the run's files alone. hogwild report plays its episodes too."
            )
        elif not navigates(run.task) and run.config.get("num_processes") == 0:
            # The environment may only be run in a child, and this run asked for none.
            results.notes.append("hogwild report adds the baselines.")
        else:
            seconds = min(max(MIN_PLAY_SECONDS, SHARE_OF_TRAINING * run.summary["seconds"]), MAX_PLAY_SECONDS)
            builder = ResultsBuilder(results, seconds=seconds, episodes=episodes)
            with suppress(Interrupted):  # a signal now only cuts the page short
                builder.add_baselines({})
                builder.add_pictures()
        write_page([results], out := locate().path / REPORT_NAME)
        log.info("Wrote %s", out.resolve())
    except Exception as error:  # the run itself is safe by now, and must not end as a failure
        log.warning("The report was not written (%s: %s); try `hogwild report`", type(error).__name__, error)


def write_page(all_results: Sequence[RunResults], out: Path) -> None:
    groups, runs = group_seeds(all_results), [results.run for results in all_results]
    diagnostics, other_scalars = scalar_charts(groups)
    different = differing_settings(runs)
    shown = [(group, group.median_member) for group in groups]
    episodes = [(group, results, _outcomes(results)) for group, results in shown]
    page = template("page.html").render(
        groups=groups,
        all_results=all_results,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        tables=score_tables(groups),
        learning=learning_charts(groups),
        over_episode=episode_charts(groups),
        value_fits=value_fit_charts(groups),
        episodes=[
            (group, results, outcomes)
            for group, results, outcomes in episodes
            if outcomes or results.pictures
        ],
        timings=[
            (group, results.run, stage_shares(results.run), traced_stages(results.run))
            for group, results in shown
        ],
        diagnostics=diagnostics,
        other_scalars=other_scalars,
        different=different,
        common={name: value for run in runs for name, value in run.settings.items() if name not in different},
    )
    REPORT.write(out, page.encode(errors="backslashreplace"))


def _outcomes(results: RunResults) -> Outcomes | None:
    return count_outcomes(results.rows, results.run.sim.step_m) if results.run.sim else None


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hogwild.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": labels.score_text,
        "compact": labels.compact,
        "duration": labels.duration,
        "whole": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "metric": labels.metric_title,
        "setting": setting_text,
        "origin": origin_text,
        "remarks": remarks,
    }
    return environment.get_template(name)
