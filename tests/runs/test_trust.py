"""Opening someone else's run folder runs nothing that lies in it."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

import hogwild
from hogwild.cli.main import main
from processes.live import BATCH, CALM, HOGWILD

pytestmark = pytest.mark.slow

MODULE = """
import pathlib
pathlib.Path({imported!r}).touch()
from processes.troubled import *
"""


@pytest.fixture(scope="module")
def honest_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    settings = {"model": "processes.troubled:Linear", "steps": 128, "num_processes": 0, "eval_episodes": 2}
    hogwild.train(task=CALM, run_dir=folder, **BATCH, **settings)
    return folder


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "imported"
    for name in ("theirs", "run", "run.theirs"):
        sys.modules.pop(name, None)


@pytest.fixture
def their_run(honest_run, folder, imported, monkeypatch):
    def plant(module="theirs", *, file="theirs.py", cwd=folder):
        shutil.copytree(honest_run, folder)
        (folder / "episodes.csv").unlink()  # so that a report plays its episodes
        (folder / file).write_text(MODULE.format(imported=str(imported)))
        config = folder / "config.toml"
        config.write_text(config.read_text().replace("processes.troubled:", f"{module}:"))
        for path in (folder / "checkpoints").iterdir():
            content = torch.load(path)
            content["config"] |= {"task": f"{module}:Calm-v0", "model": f"{module}:Linear"}
            torch.save(content, path)
        monkeypatch.chdir(cwd)

    return plant


@pytest.mark.parametrize(
    "command",
    [
        "eval --checkpoint . --episodes 1 --num-processes 0",
        "eval --checkpoint checkpoints/best.pt --episodes 1 --num-processes 0",
        "eval --watch . --num-processes 0",
        "export checkpoints",
        "train --run-dir .",
        "train --config config.toml --run-dir .",
        "train --config config.toml --run-dir ../again",
        "train --config config.toml --mode eval --run-dir .",
        f"train --checkpoint . --task {CALM} --run-dir ../tuned --steps 1 --num-processes 0 --mode train",
    ],
)
def test_a_module_in_the_run_folder_needs_trust(their_run, imported, command, capfd):
    their_run()
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert stop.value.code == 2 and "--trust-code" in capfd.readouterr().err and not imported.exists()
    main([*command.split(), "--trust-code"])
    assert imported.exists()


def test_a_report_shows_what_it_can_without_trust(their_run, imported, folder):
    their_run()
    main(["report", "."])
    assert not imported.exists() and "--trust-code" in (folder / "report.html").read_text()
    main(["report", ".", "--trust-code"])
    assert imported.exists() and "--trust-code" not in (folder / "report.html").read_text()


@pytest.mark.parametrize("file", ["theirs.py", "__init__.py"])
@pytest.mark.parametrize("load", [hogwild.load_policy, hogwild.load_model, hogwild.evaluate])
def test_the_run_folder_is_not_reached_as_a_package(their_run, imported, folder, load, file):
    their_run("run.theirs", file=file, cwd=folder.parent)
    with pytest.raises(hogwild.InputError, match="inside the run folder"):
        load("run")
    assert not imported.exists()


def test_a_module_beside_the_run_folder_is_imported_as_ever(their_run, imported, folder):
    their_run(file="../theirs.py", cwd=folder.parent)
    hogwild.load_policy("run")
    assert imported.exists()


def test_a_module_that_the_user_names_is_their_own_choice(their_run, imported):
    their_run()
    assert hogwild.train(task="theirs:Calm-v0", run_dir=".")["resumed_from_step"] == 128


def test_no_process_takes_a_library_from_the_run_folder(their_run, imported, folder, launch):
    their_run("processes.troubled")
    # Ones that we import, that the fork server does, and that others use if they are installed.
    for name in ("numpy", "pydantic", "socket", "selectors", "dill", "colorama", "cv2", "optree"):
        shutil.copy("theirs.py", f"{name}.py")
    report = launch(*HOGWILD, "report", ".", cwd=folder)
    assert report.status() == 0 and not imported.exists()
    assert "was not scored" not in Path("report.html").read_text()
