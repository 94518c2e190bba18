import itertools
import logging
from contextlib import ExitStack

import pytest

import hogwild
from processes.live import BATCH, CALM, HOGWILD, Live


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def launch(tmp_path, folder):
    """Start any command. Whatever is left of it is killed after the test."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def launch(*command, **options):
            live = Live(command, folder, tmp_path / f"output-{next(numbers)}.txt", **options)
            stack.callback(live.close)
            return live

        yield launch


@pytest.fixture
def start(launch, folder):
    """Start `hogwild train`; without other flags it never ends."""

    def start(*flags, prefix=(), **options):
        usual = ("--task", CALM, "--steps", 10**9, "--num-processes", 2, "--run-dir", folder)
        brisk = ("--log-seconds", 0.1, "--eval-episodes", 2)
        return launch(*prefix, *HOGWILD, "train", *usual, *brisk, *flags, **options)

    return start


@pytest.fixture
def train(folder, caplog, monkeypatch):
    """A short run with this process as its parent, which saves starting a fork server, and with no report."""
    monkeypatch.setattr("hogwild.report.page.write_report_after_training", lambda *_, **__: None)
    caplog.set_level(logging.INFO, "hogwild")

    def train(**settings):
        usual = {"task": CALM, "steps": 2000, "num_processes": 2, "eval_episodes": 2, "run_dir": folder}
        return hogwild.train(**usual | BATCH | settings)

    return train
