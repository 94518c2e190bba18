"""Each line of surface.txt works, the user docs show it, and what they import or type has a line."""

import ast
import contextlib
import functools
import inspect
import io
import pkgutil
import re
from collections import defaultdict

import gymnasium
import pytest

import hogwild
import hogwild_driver
from hogwild import registry
from hogwild.cli import original_flags
from hogwild.cli.main import COMMANDS, main
from hogwild_envs import robot
from hogwild_envs.settings import flag
from release.surface import CALL, COMMAND, USER_DOCS, command_lines, has_word, imported_names, read_surface

SURFACE = read_surface()
NAMES = [CALL.fullmatch(line).groups("") for line in SURFACE["python"]]
FLAGS = defaultdict(list)  # by command
for match in map(COMMAND.fullmatch, SURFACE["commands"]):
    FLAGS[match[1]] += match[2].split()
SETTINGS = [line.split() for line in SURFACE["settings"]]


def keywords(arguments):
    return re.findall(r"(\w+)=", arguments)


def members(kind):
    """With dataclass fields, and the attributes that a constructor assigns."""
    found = set(dir(kind))
    for base in kind.__mro__:
        found |= set(inspect.get_annotations(base))
        if inspect.isfunction(base.__init__):
            found |= set(re.findall(r"self\.(\w+)(?=[^\n]* = )", source_of(base.__init__)))
    return found


def source_of(function):
    with contextlib.suppress(OSError):  # a dataclass's constructor has none
        return inspect.getsource(function)
    return ""


@pytest.mark.parametrize(("name", "arguments"), NAMES, ids=[name for name, _ in NAMES])
def test_a_name_exists_and_takes_its_arguments(name, arguments):
    module, path = name.split(":")
    owner, _, member = path.rpartition(".")
    if owner:
        assert member in members(pkgutil.resolve_name(f"{module}:{owner}"))
    else:
        pkgutil.resolve_name(name)
    if arguments:
        signature = inspect.signature(pkgutil.resolve_name(name))
        positional = [word for word in arguments.split(", ") if not word.endswith("=")]
        instance = [None] if "self" in signature.parameters else []
        signature.bind_partial(*instance, *positional, **dict.fromkeys(keywords(arguments)))
        assert set(keywords(arguments)) <= set(signature.parameters)  # and not swallowed by a **


@functools.cache
def help_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    return text.getvalue()


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_takes_its_flags(command):
    offered = help_of(command)
    assert "usage:" in offered
    if command == "train":
        offered += " ".join(f" -{name}" for name in original_flags.KNOWN)
    assert [word for word in FLAGS[command] if not has_word(offered, word)] == []


def test_each_setting_is_a_key_and_takes_its_values():
    """A setting's flag is made from its key."""
    fields = hogwild.TrainConfig.fields()
    assert [name for name, *_ in SETTINGS if name not in fields] == []
    for name, *values in SETTINGS:
        for value in values:
            assert hogwild.TrainConfig.of({name: value}).values[name] in (value, (value,))
            assert name != "task" or registry.task_name(value) == value


@pytest.mark.slow
@pytest.mark.parametrize("line", SURFACE["gymnasium"])
def test_an_environment_takes_its_arguments(line):
    name, arguments = CALL.fullmatch(line).groups()
    given = {k.arg: ast.literal_eval(k.value) for k in ast.parse(f"f({arguments})").body[0].value.keywords}
    gymnasium.make_vec(f"hogwild_envs:{name}", 2, **given).close()
    if given.keys().isdisjoint({"autoreset_mode", "copy"}):  # which are for a batch
        gymnasium.make(f"hogwild_envs:{name}", **given).close()


def test_the_docs_show_every_line():
    words = {re.split("[:.]", name)[-1] for name, _ in NAMES}
    words |= {word for _, arguments in NAMES for word in keywords(arguments)}
    words |= {word for line in SURFACE["gymnasium"] for word in (line.split("(")[0], *keywords(line))}
    words |= {word for command, flags in FLAGS.items() for word in (*command.split(), *flags)}
    words |= {word for name, *values in SETTINGS for word in (flag(name), *values)}
    missing = sorted(word for word in words if not has_word(USER_DOCS, word))
    assert not missing, f"The user docs do not show {missing}"


def test_every_public_name_has_a_line():
    exported = {
        f"{module.__name__}:{name}" for module in (hogwild, hogwild_driver, robot) for name in module.__all__
    }
    assert (exported | set(imported_names())) - {name for name, _ in NAMES} == set()


def test_every_setting_and_every_flag_in_a_command_line_has_a_line():
    assert set(hogwild.TrainConfig.fields()) == {name for name, *_ in SETTINGS}
    assert {command.split()[0] for command in FLAGS} == set(COMMANDS)
    settings = {flag(name) for name, *_ in SETTINGS}
    typed = {
        (command, re.sub(r"(?<=[-.])no-", "", word)) for command, flags in command_lines() for word in flags
    }
    unlisted = {(command, word) for command, word in typed if word not in ("--help", *FLAGS[command])}
    own = {("train", "--mine.gamma"), ("train", "--scan-change.weight")}  # of the examples
    assert {pair for pair in unlisted if pair[0] != "train" or pair[1] not in settings} == own
