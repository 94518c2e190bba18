"""Log lines, on standard error and in train.log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hogwild_envs.scenes.left_out import LeftOutWarnings

LOGGERS = ("hogwild", "hogwild_envs")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "terminal", True):
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            # A closed terminal must not end the run. The progress bar swaps sys.stderr to stay at the bottom.
            with suppress(OSError, ValueError):
                print(prefix + record.getMessage(), file=sys.stderr, flush=True)


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by whoever saves the checkpoints."""


@contextmanager
def _handling(handler: logging.Handler) -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in LOGGERS]
    levels = [logger.level for logger in loggers]
    once_each = LeftOutWarnings()  # the parent, each worker and the evaluator all read the same scenes
    for logger in loggers:
        logger.addFilter(once_each)
        logger.addHandler(handler)
        logger.setLevel(logger.level or logging.INFO)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.removeFilter(once_each)
            logger.removeHandler(handler)
            logger.setLevel(level)
        with suppress(OSError):
            handler.close()


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    """Unless the program has set up logging of its own."""
    with _handling(logging.NullHandler() if logging.getLogger("hogwild").hasHandlers() else _Terminal()):
        yield


@contextmanager
def logging_to_file(path: Path) -> Iterator[None]:
    handler = _File(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
    with _handling(handler):
        yield
