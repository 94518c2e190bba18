"""The report that a run writes for itself."""

import logging
from collections.abc import Callable
from contextlib import suppress

from hogwild.errors import Interrupted
from hogwild.report.examination import Examiner, from_files
from hogwild.report.files import read_run
from hogwild.report.page import write_page
from hogwild.runs.folder import REPORT_NAME, RunFolder
from hogwild.tasks.catalogue import TASKS, task_type
from hogwild.tasks.task import EpisodeSet

log = logging.getLogger("hogwild")

LEAST_SECONDS, MOST_SECONDS = 1.5, 20.0  # for the baselines
SHARE_OF_TRAINING = 0.03


def write_own_report(
    locate: Callable[[], RunFolder], *, hurried: bool, episodes: EpisodeSet | None = None
) -> None:
    """Only warns if it fails. `episodes` are the run's validation episodes, to save drawing them again."""
    try:
        path = locate().path.resolve()
        found = from_files(read_run(path, path.name, hurried=hurried))
        run = found.run
        if not task_type(run.task).metrics:
            found.notes.append("This run has no environment, and so no scores.")
        elif hurried or not found.rows:
            found.notes.append(
                "This page is from the run's files alone. hogwild report plays its episodes too."
            )
        elif run.task not in TASKS and run.config.get("num_processes") == 0:
            # The environment may only be run in a child, and this run asked for none.
            found.notes.append("hogwild report adds the baselines.")
        else:
            seconds = min(max(LEAST_SECONDS, SHARE_OF_TRAINING * run.summary["seconds"]), MOST_SECONDS)
            examiner = Examiner(found, seconds=seconds, episodes=episodes)
            with suppress(Interrupted):  # a signal now only cuts the page short
                examiner.add_baselines({})
                examiner.add_pictures()
        write_page([found], out := locate().path / REPORT_NAME)
        log.info("Wrote %s", out.resolve())
    except Exception as error:  # the run itself is safe by now, and must not end as a failure
        log.warning("The report was not written (%s: %s); try `hogwild report`", type(error).__name__, error)
