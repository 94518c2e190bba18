import pytest

from hogwild.cli import compile as command
from hogwild.cli.train import read_file_and_mode, read_request
from hogwild.config.resolve import resolve
from hogwild.errors import RunError


@pytest.mark.parametrize("flags", command.RUNS)
def test_each_run_has_valid_settings_and_gets_as_far_as_its_updates(flags):
    config = resolve(read_request(flags.split(), read_file_and_mode([])).values)
    assert config.steps > 2 * config.values.get("replay.seed_steps", 0)


@pytest.mark.slow
def test_it_leaves_nothing_behind_and_says_which_run_failed(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "RUNS", command.RUNS[-1:])
    command.main([])
    assert "The kernels are in" in capsys.readouterr().out and not list(tmp_path.iterdir())
    monkeypatch.setattr(command, "RUNS", ["--algo nonsense"])
    with pytest.raises(RunError, match=r"(?s)--algo nonsense` failed.*There is no --algo"):
        command.main([])
