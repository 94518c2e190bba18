import json
import os
import sys
from contextlib import ExitStack

import pytest

from cluster.metered import VARIABLE, Meter
from hogwild.cli.main import main
from processes.live import Live


def pytest_configure(config):
    config.addinivalue_line("markers", "slurm: needs the test cluster that .ci/slurm starts")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, filter(None, sys.path))))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def meter(tmp_path, monkeypatch):
    meter = Meter(tmp_path / "meter")
    meter.folder.mkdir()
    monkeypatch.setenv(VARIABLE, str(meter.folder))
    return meter


@pytest.fixture
def hogwild(capsys):
    """Run a command in this process, and return its standard output."""

    def hogwild(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return hogwild


@pytest.fixture
def refusal(hogwild, capsys):
    """What a command that is refused as bad input says."""

    def refusal(*words):
        with pytest.raises(SystemExit) as stop:
            hogwild(*words)
        assert stop.value.code == 2
        return capsys.readouterr().err

    return refusal


@pytest.fixture
def status(hogwild):
    return lambda folder: json.loads(hogwild("status", "--json", folder))


@pytest.fixture
def launch(tmp_path):
    """Start a command with the run folder `run`. Whatever is left of it is killed after the test."""
    with ExitStack() as stack:

        def launch(*command):
            variables = {"PYTHONPATH": os.environ["PYTHONPATH"]}
            live = Live(command, tmp_path / "run", tmp_path / "output.txt", variables)
            stack.callback(live.close)
            return live

        yield launch
