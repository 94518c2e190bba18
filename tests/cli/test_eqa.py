"""`hogwild eqa`."""

import pytest

from envs.tasks.eqa.samples import assert_same
from hogwild.cli.eqa import main as eqa_command
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.tasks.eqa.question_files import read_questions


@pytest.mark.slow
def test_the_command_splits_by_house_and_converts(tmp_path):
    write_pack(tmp_path / "houses.h5", [generate_house("val", index, max_rooms=3) for index in range(8)])
    flags = f"--eqa.data {tmp_path} --eqa.min-occurrences 1 --eqa.min-entropy 0 --eqa.questions-per-house 2"
    eqa_command(f"build --scenes {tmp_path}/houses.h5 --out {tmp_path}/a --layout original {flags}".split())
    eqa_command(f"convert {tmp_path}/a --out {tmp_path}/b".split())
    splits = [read_questions(tmp_path / "b" / f"{name}.h5") for name in ("train", "val", "test")]
    houses = [{demo.scene for demo in split.demonstrations} for split in splits]
    assert sum(map(len, houses)) == len(set().union(*houses)) >= 3
    assert_same(read_questions(tmp_path / "a" / "train.h5"), splits[0])


@pytest.mark.slow
def test_the_body_is_eqas_unless_flags_change_it(tmp_path):
    flags = f"--eqa.data={tmp_path} --eqa.houses 2 --eqa.min_occurrences 1 --eqa.min-entropy 0"
    eqa_command(f"build --out {tmp_path} --sim.forward-m 0.5 --sim.no-sliding {flags}".split())
    split = read_questions(tmp_path / "train.h5")
    assert (split.forward_m, split.turn_deg) == (0.5, 15)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("make", "choose build or convert"),
        ("build", "--out"),
        ("build --out a --layout theirs", "hogwild, original"),
        ("build --out a --eqa.houses 0", "at least 1"),
        ("build --out a --eqa.dropout 0.1", "no flag --eqa.dropout"),
        ("convert --out a", "FOLDER"),
        ("convert absent --out a", "not a folder with train.h5"),
    ],
)
def test_bad_flags_are_explained(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        eqa_command(words.split())
