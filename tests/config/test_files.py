"""Settings from TOML files, as people save them and as they get them wrong."""

import contextlib
import dataclasses
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild import InputError, TrainConfig
from hogwild.config.request import Request
from hogwild.config.values import to_toml
from hogwild_envs.config import SimConfig

CLEAN = 'steps = 2000000\nlr = 1.0\nscenes = "plans/café 1"\n\n[sim]\nturn_deg = 30.0\nsliding = false\n'


def read(tmp_path, content):
    path = tmp_path / "ma config é.TOML"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Request.of(path).config


def test_configs_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        TrainConfig().seed = 1


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "# mine\n" + CLEAN.replace("\n", "  # why\n"),
        CLEAN.replace(".0\n", "\n"),
        CLEAN.replace("2000000", "2e6"),
        CLEAN.replace("turn_deg", "turn-deg"),
    ],
    ids=["clean", "crlf", "bom", "utf-16", "windows", "comments", "integers", "exponent", "dashes"],
)
def test_a_config_reads_the_same_however_it_was_saved(content, tmp_path):
    config = read(tmp_path, content)
    sim = config.get(SimConfig)
    values = config.steps, config.lr, config.scenes, sim.turn_deg, sim.sliding
    assert values == (2_000_000, 1.0, "plans/café 1", 30.0, False)
    assert list(map(type, values)) == [int, float, str, float, bool]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stepz = 1", "no setting 'stepz'. Did you mean 'steps'"),
        ("gamma = 0.9", "Did you mean 'a3c.gamma'"),
        ("[sim]\nslidin = true", "Did you mean 'sim.sliding'"),
        ("[sim]\nsteps = 5", "steps.*above"),
        ("steps = 1.5", "steps is 1.5; set it to a whole number"),
        ("steps = true", "whole number"),
        ("lr = nan", "--lr is nan"),
        ("minutes = inf", "minutes is inf"),
        ("seed = -1", "--seed is -1"),
        ("sim = 3", "table of settings"),
        ('algo = "a4c"', "Did you mean 'a3c'"),
        ('sensors = ["sonar"]', "no sensor 'sonar'"),
        ("task = pointnav", "not valid TOML.*line 1"),
        ("cache_mb = 1\ncache-mb = 2", "set twice"),
        ("format_version = 99", "Upgrade"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a" + ".a" * 100_000 + " = 1", "nested too deeply"),
        ("#" * 2_000_000, "large|limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_names_the_file_and_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path, content)
    assert "ma config é.TOML" in str(error.value)


@given(
    steps=st.none() | st.integers(1, 10**15),
    lr=st.none() | st.floats(1e-9, 100),
    scenes=st.none() | st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])),
    widths=st.lists(st.integers(1, 999), min_size=1, max_size=4),
    sliding=st.booleans(),
)
def test_a_written_config_reads_back(tmp_path_factory, steps, lr, scenes, widths, sliding):
    values = {
        "steps": steps,
        "lr": lr,
        "scenes": scenes,
        "network": {"widths": widths},
        "sim": {"sliding": sliding},
    }
    config = TrainConfig(checkpoint=Path("a b/c.pt"), **values)
    assert read(tmp_path_factory.mktemp("config"), to_toml(config.plain())) == config


TOML_VALUES = [
    "1",
    "-1",
    "0",
    "1e400",
    "nan",
    "true",
    '""',
    '"x"',
    "[]",
    "[1]",
    '["scan"]',
    "{}",
    "{a=1}",
    "2026-01-01",
    "9" * 400,
]


@given(
    st.dictionaries(st.sampled_from(list(TrainConfig.fields())), st.sampled_from(TOML_VALUES), max_size=3),
    st.binary(max_size=4),
)
def test_any_file_gives_a_config_or_an_input_error(tmp_path_factory, values, litter):
    text = "".join(f"{key} = {value}\n" for key, value in values.items()).encode()
    for content in (text, text + litter):
        with contextlib.suppress(InputError):
            assert isinstance(read(tmp_path_factory.mktemp("config"), content), TrainConfig)
