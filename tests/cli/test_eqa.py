"""`hogwild eqa`."""

import pytest

from envs.tasks.eqa.samples import assert_same
from hogwild.cli.eqa import main as eqa_command
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.tasks.eqa.files import read_split


@pytest.mark.slow
def test_the_command_splits_by_house_and_converts(tmp_path):
    write_pack(tmp_path / "houses.h5", [generate_house("val", index, max_rooms=3) for index in range(8)])
    flags = f"--eqa.data {tmp_path} --eqa.min-occurrences 1 --eqa.min-entropy 0 --eqa.questions-per-house 2"
    eqa_command(f"build --scenes {tmp_path}/houses.h5 --out {tmp_path}/a --layout original {flags}".split())
    eqa_command(f"convert {tmp_path}/a --out {tmp_path}/b".split())
    splits = [read_split(tmp_path / "b" / f"{name}.h5") for name in ("train", "val", "test")]
    houses = [{demo.scene for demo in split.demonstrations} for split in splits]
    assert sum(map(len, houses)) == len(set().union(*houses)) >= 3
    assert_same(read_split(tmp_path / "a" / "train.h5"), splits[0])
