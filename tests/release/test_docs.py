"""The manual points only at things that exist."""

import ast
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data/README.md"]
SOURCE_FOLDERS = ("hogwild", "envs", "scripts", "examples", "configs", "tests")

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
        (node.module, alias.name)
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
