"""What all commands share: quick help, and an exit status and a cause for bad input."""

import subprocess
import sys
from pathlib import Path

import pytest

from cli.commands import command
from hogwild.cli import scenes
from hogwild.cli.main import COMMANDS, main

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "--stepz", "5"], "--steps"),
        (["train", "--num-processes", "-1"], "--num-processes is -1"),
        (["train", "--steps", "many"], "many"),
        (["train", "--mode", "test"], "one of train+eval"),
        (["train", "--config", "absent.toml"], "absent.toml"),
        (["train", "--config"], "needs a value"),
        (["train", "--scenes", "absent"], "absent"),
        (["train", "--scenes", "broken.json"], "broken.json"),
        (["train", "--eval-scenes", "broken.json"], "broken.json"),
        (["train", "--checkpoint", "broken.json"], "broken.json"),
        (["train", "--run-dir", "broken.json/run"], "--run-dir"),
        (["train", "--sim.radius-m", "0"], "radius_m"),
        (["eval"], "Nothing to score"),
        (["eval", "--checkpoint", "."], "no checkpoint"),
        (["eval", "--policy", "orakle"], "Did you mean 'oracle'"),
        (["eval", "--policy", "oracle", "--episodes", "0"], "--episodes is 0"),
        (["eval", "--policy", "oracle", "--episodes", "absent.json.gz"], "absent.json.gz"),
        (
            ["eval", "--policy", "oracle", "--episodes", ROOT / "data/episodes/pointnav_val.json.gz"],
            "--scenes",
        ),
    ],
    ids=lambda value: " ".join(Path(word).name for word in value) if isinstance(value, list) else "",
)
def test_bad_input_exits_2_with_its_cause_and_makes_no_run(arguments, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.json").write_text('{"verts": [[0, 0], [1')
    status, out, err = command(capfd, *arguments)
    assert (status, out) == (2, "") and message in err and "Traceback" not in err
    assert [path.name for path in tmp_path.iterdir()] == ["broken.json"]


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("trian", "train"),
        ("train --num-proceses 2", "--num-processes"),
        ("train --algo rainbw", "rainbow"),
        ("eval --checkpiont x", "--checkpoint"),
        ("eval --policy pretrain --num-processes 0", "pretrained"),
        ("doctor --rundir x", "--run-dir"),
    ],
)
def test_a_typo_gets_the_right_name(words, meant, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 2 and meant in capfd.readouterr().err


@pytest.mark.slow
def test_no_help_imports_torch():
    commands = ["", *COMMANDS, "eqa build", "eqa convert", *(f"scenes {name}" for name in scenes.COMMANDS)]
    script = f"""
import contextlib, sys
from hogwild.cli.main import main
for command in {commands}:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage:") == len(commands)
    assert all(flag in done.stdout for flag in ("--num-processes", "--patience-minutes", "--out", "RUN"))
