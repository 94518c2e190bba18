"""What `make` asks of pip. Scripts stand in for Python and pip, so nothing is downloaded."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

MAKEFILE = Path(__file__).resolve().parents[2] / "Makefile"
INDEX = "file:///an/index"
CPU_TORCH = "--no-deps torch==2.13.0+cpu"
PYTHON = """#!/bin/sh
case "$*" in
    --version) echo Python 3.{minor}.0;;
    *version_info*) [ {minor} -ge 11 ];;
    *_base_executable*) realpath "$0";;
    *importlib*) false;;
    "-m venv "*)
        mkdir -p "$3/bin"; echo >"$3/pyvenv.cfg"; ln -s "$0" "$3/bin/python"; ln -s "$0" "$3/bin/pip"; true;;
    "-m pip install "*)
        shift 3; echo "3.{minor}: $*" >>installs
        case "$*" in *--index-url*) [ -e index ];; *+cpu*) [ -e wheel ];; esac;;
esac
"""

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Returns whether it succeeded, what it installed, and its errors. `python3` is Python 3.10."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(MAKEFILE, tmp_path)
    for name in ("pyproject.toml", "setup.py"):
        Path(name).touch()
    for name, minor in {"python3": 10, "python3.11": 11, "python3.12": 12}.items():
        Path(name).write_text(PYTHON.format(minor=minor))
        Path(name).chmod(0o755)

    def make(*words):
        Path("installs").write_text("")
        command = [shutil.which("make"), *words, f"TORCH_INDEX={INDEX}"]
        variables = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
        ran = subprocess.run(command, env=variables, capture_output=True, text=True)
        return ran.returncode == 0, Path("installs").read_text().splitlines(), ran.stderr

    return make


def test_an_old_python_is_refused_before_anything_is_made(make):
    succeeded, installs, errors = make("train")
    assert not succeeded and not installs and not Path(".venv").exists()
    assert "python3 is Python 3.10.0" in errors and "make train PYTHON=" in errors


def test_the_interpreter_changes_when_another_is_named_and_only_then(make):
    Path("wheel").touch()
    subprocess.run([Path("python3").resolve(), "-m", "venv", ".venv"], check=True)
    for version in ("3.11", "3.12"):
        _, installs, _ = make("train", f"PYTHON=python{version}")
        assert installs == [f"{version}: {CPU_TORCH}", f"{version}: torch==2.13.0 --editable ."]
        assert make("train")[:2] == make("train", f"PYTHON=python{version}")[:2] == (True, [])
    assert make("test")[:2] == (True, ["3.12: torch==2.13.0 --editable .[dev]"])


def test_without_a_local_wheel_torch_comes_from_the_cpu_index_or_not_at_all(make):
    tries = [f"3.11: {CPU_TORCH}", f"3.11: {CPU_TORCH} --index-url {INDEX}"]
    succeeded, installs, errors = make("train", "PYTHON=python3.11")
    assert not succeeded and installs == tries and "PIP_FIND_LINKS" in errors
    Path("index").touch()
    assert make("train", "PYTHON=python3.11")[:2] == (True, [*tries, "3.11: torch==2.13.0 --editable ."])
