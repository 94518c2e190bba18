import json
import math

import h5py
import numpy as np
import pytest

from envs.tasks.eqa.samples import assert_same
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.eqa.config import QuestionsConfig
from hogwild_envs.tasks.eqa.generator import build_questions
from hogwild_envs.tasks.eqa.question_files import read_questions, write_original, write_questions
from hogwild_envs.tasks.eqa.rules import EQA_CONFIG

WORDS = ["<NULL>", "<START>", "<END>", "<UNK>", "color", "is", "it", "what"]


@pytest.fixture(scope="module")
def split():
    config = QuestionsConfig(houses=3, questions_per_house=2, min_occurrences=1, min_entropy=0.0)
    split = build_questions(open_scenes("generated:train"), EQA_CONFIG, config)
    assert len({demo.scene for demo in split.demonstrations}) > 1
    return split


@pytest.fixture
def theirs(tmp_path):
    """One episode, as the original's preprocessing writes it: forward, left, stop."""
    with h5py.File(tmp_path / "val.h5", "w") as file:
        file["idx"], file["answers"], file["action_lengths"] = [7], [1], np.int16([3])
        file["questions"], file["action_labels"] = np.int16([[7, 4, 5, 6, 2, 0]]), np.int16([[1, 2, 3, 5, 0]])
    boxes = [
        {"type": "object", "name": "lamp", "target": False, "box": {"min": [9, 9, 9], "max": [9, 9, 9]}},
        {"type": "object", "name": "sofa", "target": True, "box": {"min": [1, 0, 4], "max": [2, 0.8, 5]}},
        {"type": "room", "name": ["hall"], "target": False, "box": {"min": [0, 0, 0], "max": [6, 2.7, 8]}},
    ]
    poses = [[1, 1, 2, 90], [1, 1, 2.5, 90], [1, 1, 2.5, 81]]
    data = {"envs": ["a", "b"], "train_env_idx": [], "val_env_idx": [1]}
    (tmp_path / "data.json").write_text(json.dumps(data | {"val_pos_queue": [poses], "val_boxes": [boxes]}))
    numbers = {word: number for number, word in enumerate(WORDS)}
    vocabulary = {"questionTokenToIdx": numbers, "answerTokenToIdx": {"blue": 0, "red": 1}}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    return tmp_path / "val.h5"


def test_the_originals_ids_and_frame_are_converted(theirs):
    split = read_questions(theirs)
    (demo,) = split.demonstrations
    assert (demo.episode_id, demo.scene, demo.question, demo.answer) == (
        7,
        "b",
        "what color is it?",
        "red",
    )
    assert demo.actions.tolist() == [1, 2, 0]
    assert demo.poses[-1] == pytest.approx([1, -2.5, math.radians(-81)])
    assert demo.target_box.tolist() == [[1, -5, 0], [2, -4, 0.8]]
    assert (split.forward_m, split.turn_deg) == (0.5, 9)
    with pytest.raises(InputError, match=r"--sim\.forward-m 0\.5"):
        split.check_moves(EQA_CONFIG)


def test_what_was_read_is_written_in_the_same_layout(theirs, tmp_path):
    write_original(tmp_path / "again", {"val": read_questions(theirs)})
    with h5py.File(tmp_path / "again" / "val.h5") as file:
        assert file["action_labels"][:].tolist() == [[1, 2, 3, 5]]
        assert file["action_lengths"][:].tolist() == [3]
        assert file["questions"][:].tolist() == [[7, 4, 5, 6, 2]]
    before, after = (json.loads((tmp_path / name / "data.json").read_text()) for name in ("", "again"))
    assert np.allclose(after["val_pos_queue"], before["val_pos_queue"])
    assert after["val_boxes"][0][0]["box"] == before["val_boxes"][0][1]["box"]


def test_both_layouts_keep_everything(split, tmp_path):
    write_questions(tmp_path / "ours.h5", split)
    assert_same(split, read_questions(tmp_path / "ours.h5"))
    write_original(tmp_path, {"train": split, "test": split})
    assert_same(split, read_questions(tmp_path / "test.h5"))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("action_labels", [[1, 2, 9, 5]], "action_labels"),
        ("action_labels", [[1, 2, 3, 3]], "followed by one stop"),
        ("answers", [2], "answers"),
        ("action_lengths", [3, 3], "single out a split"),
        ("questions", None, "no 'questions'"),
    ],
)
def test_a_fault_in_the_originals_layout_is_named(theirs, name, value, cause):
    with h5py.File(theirs, "a") as file:
        del file[name]
        if value:
            file[name] = value
    with pytest.raises(InputError, match=cause):
        read_questions(theirs)


def test_other_files_are_refused(split, tmp_path, theirs):
    path = tmp_path / "ours.h5"
    write_questions(path, split)
    with h5py.File(path, "a") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match="version 99"):
        read_questions(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        read_questions(path)
    (tmp_path / "vocab.json").unlink()
    with pytest.raises(InputError, match="no such vocabulary file"):
        read_questions(theirs)
