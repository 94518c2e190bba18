import subprocess
import sys
from pathlib import Path

import pytest

from hogwild.cli.main import COMMANDS, main
from release.surface import FLAGS, promises


def test_the_public_surface_is_as_pinned():
    pinned, present = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(promises())
    assert not pinned - present, "A released name, argument or flag must keep working"
    assert not present - pinned, "If these are meant to be kept for good, see surface.py"
    assert {command.split()[0] for command in FLAGS} == set(COMMANDS)


def test_no_help_imports_torch():
    script = f"""
import contextlib, sys
from hogwild.cli.main import main
for command in {["", *FLAGS]}:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage:") == 1 + len(FLAGS)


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
