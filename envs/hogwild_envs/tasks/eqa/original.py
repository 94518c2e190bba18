"""EmbodiedQA's own layout: an HDF5 file for each split, with data.json and vocab.json.

Its frame has y up, so a plan point (x, y, z) is (x, z, -y), and its yaw is in degrees, clockwise.
"""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.files import Output, starts_with
from hogwild_envs.reading import read_json
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STOP
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, Split, vocabulary_of
from hogwild_envs.tasks.eqa.hdf5 import (
    MAX_BYTES,
    SIGNED,
    explaining_damage,
    whole_numbers,
    write_arrays,
    write_file,
)
from hogwild_envs.tasks.eqa.vocabulary import Vocabulary

SPLITS = ("train", "val", "test")
DATA_NAME, VOCABULARY_NAME = "data.json", "vocab.json"
PADDING_LABEL, START_LABEL = 0, 1
LABELS = {FORWARD: 2, LEFT: 3, RIGHT: 4, STOP: 5}
EYE_HEIGHT_M = 1.0  # of the original's camera; poses on a plan have no height of their own

COMPANION = Output("a companion of question files", starts_with(re.escape(json.dumps(SIGNED)[:-1].encode())))

_ACTIONS = np.array([-1, -1, *LABELS])  # by label


class Companions(NamedTuple):
    """One that is None is looked for beside the HDF5 file."""

    data_json: Path | None = None
    vocab_json: Path | None = None


def write_original(folder: Path, splits: Mapping[str, Split]) -> None:
    every = [shown for split in splits.values() for shown in split.demonstrations]
    vocabulary, houses = vocabulary_of(every), sorted({shown.scene for shown in every})
    house_numbers = {name: number for number, name in enumerate(houses)}
    question_width = vocabulary.encode([shown.question for shown in every]).shape[1]
    data: dict[str, Any] = {**SIGNED, "envs": houses}
    for name, split in splits.items():
        shown = split.demonstrations
        labels = np.full((len(shown), 1 + max(map(len, every))), PADDING_LABEL, np.int16)
        for row, one in zip(labels, shown, strict=True):
            row[: 1 + len(one)] = [START_LABEL, *(LABELS[action] for action in one.actions)]
        tokens = vocabulary.encode([one.question for one in shown]).astype(np.int16)
        arrays = {
            "idx": np.array([one.episode_id for one in shown]),
            "questions": np.pad(tokens, ((0, 0), (0, question_width - tokens.shape[1]))),
            "answers": np.array([vocabulary.answers.index(one.answer) for one in shown]),
            "action_labels": labels,
            "action_lengths": np.array([len(one) for one in shown], np.int16),
        }
        write_arrays(folder / f"{name}.h5", arrays, **SIGNED)
        data[f"{name}_env_idx"] = [house_numbers[one.scene] for one in shown]
        data[f"{name}_pos_queue"] = [_their_poses(one.poses) for one in shown]
        data[f"{name}_boxes"] = [
            [_their_box("object", one.target_box), _their_box("room", one.room_box)] for one in shown
        ]
    numbers = {
        **SIGNED,
        "questionTokenToIdx": {word: number for number, word in enumerate(vocabulary.words)},
        "answerTokenToIdx": {answer: number for number, answer in enumerate(vocabulary.answers)},
    }
    write_file(folder / DATA_NAME, json.dumps(data).encode())
    write_file(folder / VOCABULARY_NAME, json.dumps(numbers).encode())


def from_original(path: Path, arrays: Mapping[str, np.ndarray], companions: Companions) -> Split:
    vocabulary = _read_vocabulary(companions.vocab_json or path.with_name(VOCABULARY_NAME))
    lengths = whole_numbers(arrays["action_lengths"], "action_lengths", 1)
    data_path = companions.data_json or path.with_name(DATA_NAME)
    columns = zip(
        whole_numbers(arrays["idx"], "idx", 1).tolist(),
        whole_numbers(arrays["questions"], "questions", 2, len(vocabulary.words)).tolist(),
        whole_numbers(arrays["answers"], "answers", 1, len(vocabulary.answers)).tolist(),
        whole_numbers(arrays["action_labels"], "action_labels", 2, len(_ACTIONS)),
        lengths.tolist(),
        _read_places(data_path, path, len(lengths)),
        strict=True,
    )
    demonstrations = [
        Demonstration(
            episode_id=number,
            scene=scene,
            question=vocabulary.decode(tokens),
            answer=vocabulary.answers[answer],
            target_box=target_box,
            room_box=room_box,
            actions=_ACTIONS[labels[1 : 1 + length]],
            poses=poses[:length] if len(poses) == length + 1 else poses,  # some repeat the pose after stop
        )
        for number, tokens, answer, labels, length, (scene, poses, target_box, room_box) in columns
    ]
    forward_m, turn_deg = _move_sizes(demonstrations)
    return Split(demonstrations=demonstrations, vocabulary=vocabulary, forward_m=forward_m, turn_deg=turn_deg)


def _read_vocabulary(path: Path) -> Vocabulary:
    what = "vocabulary file"
    document = read_json(path, what=what, max_bytes=MAX_BYTES)
    with explaining_damage(path, what):
        lists = []
        for name in ("questionTokenToIdx", "answerTokenToIdx"):
            by_number = {int(number): word for word, number in document[name].items()}
            lists.append(tuple(by_number[number] for number in range(len(by_number))))
        return Vocabulary(*lists)


def _read_places(path: Path, split_path: Path, count: int) -> list[tuple[str, Floats, Floats, Floats]]:
    """Each episode's house, poses, target box and room box."""
    what = "house list (data.json)"
    data = read_json(path, what=what, max_bytes=MAX_BYTES)
    with explaining_damage(path, what):
        houses, split = data["envs"], _split_of(split_path, data, count)
        numbers = whole_numbers(np.array(data[f"{split}_env_idx"], float), f"{split}_env_idx", 1, len(houses))
        places = []
        for number, queue, boxes in zip(
            numbers, data[f"{split}_pos_queue"], data[f"{split}_boxes"], strict=True
        ):
            x, _, z, yaw_deg = np.array(queue, float).T
            poses = np.stack([x, -z, -np.radians(yaw_deg)], 1)
            places.append((str(houses[number]), poses, _our_box("object", boxes), _our_box("room", boxes)))
        return places


def _split_of(path: Path, data: Mapping[str, Any], count: int) -> str:
    """The file does not say which split it is, so its size does, and its name settles a tie."""
    fitting = [name for name in SPLITS if len(data.get(f"{name}_env_idx", ())) == count]
    if len(fitting) > 1:
        fitting = [name for name in fitting if re.search(rf"(?<![a-z]){name}", path.name.lower())]
    if len(fitting) != 1:
        raise InputError(
            f"{path} has {count} episodes, which does not single out a split of its {DATA_NAME}. "
            "Check that the two belong together, and that the file's name says train, val or test."
        )
    return fitting[0]


def _move_sizes(demonstrations: list[Demonstration]) -> tuple[float, float]:
    """The usual step and turn, which the layout does not record."""
    changes = np.concatenate([np.empty((0, 3)), *(np.diff(shown.poses, axis=0) for shown in demonstrations)])
    actions = np.concatenate([[], *(shown.actions[:-1] for shown in demonstrations)])
    steps_m = np.hypot(*changes[actions == FORWARD, :2].T)
    turns_deg = abs((np.degrees(changes[actions != FORWARD, 2]) + 180) % 360 - 180)
    forward_m, turn_deg = (
        round(float(np.median(v)), 4) if len(v) else math.nan for v in (steps_m, turns_deg)
    )
    return forward_m, turn_deg


def _their_poses(poses: Floats) -> list[list[float]]:
    return [[x, EYE_HEIGHT_M, -y, -math.degrees(heading_rad)] for x, y, heading_rad in poses.tolist()]


def _their_box(kind: str, box: Floats) -> dict[str, Any]:
    (x0, y0, z0), (x1, y1, z1) = box.tolist()
    return {"type": kind, "box": {"min": [x0, z0, -y1], "max": [x1, z1, -y0]}, "target": kind == "object"}


def _our_box(kind: str, boxes: list[dict[str, Any]]) -> Floats:
    """The original takes the first object that is a target, and the first room that is not."""
    of_kind = [entry for entry in boxes if entry.get("type") == kind]
    if not of_kind:
        raise ValueError(f"an episode has no box of type {kind!r}")
    box = min(of_kind, key=lambda entry: bool(entry.get("target")) != (kind == "object"))["box"]
    (x0, y0, z0), (x1, y1, z1) = np.array([box["min"], box["max"]], float)
    return np.array([[x0, -z1, y0], [x1, -z0, y1]])
