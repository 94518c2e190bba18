"""The manual points only at things that exist."""

import ast
import importlib
import inspect
import re
import shlex
import textwrap
import tomllib
from pathlib import Path

import gymnasium
import pytest

from hogwild.cli import train
from hogwild.engine.worker import WorkerLoop

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data/README.md"]
SOURCE_FOLDERS = ("hogwild", "hogwild_driver", "envs", "scripts", "examples", "configs", "tests")

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?://)([^)#]*)(?:#([^)]*))?\)")
PATH = re.compile(
    rf"(?<![\w/.$~-])(?:{'|'.join(SOURCE_FOLDERS)}|hogwild_envs|docs|data|\.ci)/[\w./-]*(?<!\.)(?![\w*<{{])"
)
PAGE_IN_SOURCE = re.compile(r"\b((?:docs|data)/[\w-]+\.md)(?:#([\w-]+))?")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def code_blocks(page, *languages):
    return [code for language, code in CODE_BLOCK.findall(page.read_text()) if language in languages]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_and_anchors_exist(page):
    links = LINK.findall(prose(page))
    assert [(to, at) for to, at in links if not exists(page.parent / to if to else page, at)] == []


@each_page
def test_source_paths_exist(page):
    paths = [re.sub("^hogwild_envs/", r"envs/\g<0>", path) for path in PATH.findall(page.read_text())]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_imports_in_examples_work(page):
    nodes = [node for code in code_blocks(page, "python") for node in ast.walk(ast.parse(code))]
    names = [
        ("hogwild_driver.driver" if node.module == "driver" else node.module, alias.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]
    assert [
        (module, name) for module, name in names if not hasattr(importlib.import_module(module), name)
    ] == []


def test_pages_that_the_source_names_exist():
    files = [
        file
        for folder in SOURCE_FOLDERS
        for kind in ("*.py", "*.toml")
        for file in (ROOT / folder).rglob(kind)
    ]
    named = [(file, *found) for file in files for found in PAGE_IN_SOURCE.findall(file.read_text())]
    assert named
    assert [(file, page, anchor) for file, page, anchor in named if not exists(ROOT / page, anchor)] == []


def test_the_readme_lists_every_page():
    linked = {ROOT / target for target, _ in LINK.findall(prose(ROOT / "README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_worker_loop_is_shown_as_it_is():
    loop = textwrap.dedent(inspect.getsource(WorkerLoop.work))
    assert loop in code_blocks(ROOT / "docs/architecture.md", "python")


def test_the_reading_order_names_what_its_files_define():
    steps = re.findall(r"^\| \d+ \| (.*?) \| `([\w.]+)`", prose(ROOT / "docs/architecture.md"), re.MULTILINE)
    assert steps
    for files, name in steps:
        source = (ROOT / PATH.findall(files)[-1]).read_text()
        for part in name.split("."):
            assert re.search(rf"(def|class) {part}\b", source), f"{name} is not in {files}"


@pytest.mark.slow
def test_the_sensor_and_the_body_that_are_shown_work(tmp_path, monkeypatch):
    blocks = code_blocks(ROOT / "docs/extending.md", "python")
    (tmp_path / "shown_robot.py").write_text("".join(code for code in blocks if "hogwild_envs.robot" in code))
    monkeypatch.syspath_prepend(tmp_path)
    env = gymnasium.make(
        "hogwild_envs:PointNav-v0", sensors=["scan", "shown_robot:Clock"], control="shown_robot:Car"
    )
    observation, _ = env.reset(seed=0)
    assert observation["clock"] == [0]
    observation, _, stopped, *_ = env.step(2)
    assert observation["clock"] == [1]
    assert not stopped
    assert env.step(0)[2]


def train_commands():
    """Those that need no file of the reader's own."""
    blocks = [code.replace("\\\n", "") for page in PAGES for code in code_blocks(page, "sh", "bash")]
    commands = re.findall(
        r"^(?:hogwild train|python scripts/train_nav\.py)\b(.*)", "".join(blocks), re.MULTILINE
    )
    return [flags for flags in commands if not re.search(r"checkpoint.* runs/|mine\.toml|\$|--help", flags)]


@pytest.mark.parametrize("flags", train_commands(), ids=lambda flags: flags.partition("#")[0].strip())
def test_the_train_commands_are_accepted(flags, tmp_path, monkeypatch, capsys):
    if "LunarLander" in flags:
        pytest.importorskip("Box2D", reason="the box2d extra is not installed")
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)
    train.main([*shlex.split(flags, comments=True), "--print-config"])
    assert "task" in tomllib.loads(capsys.readouterr().out)
