"""Question files, in two layouts.

Ours is one versioned HDF5 file for each split, with its vocabulary. EmbodiedQA's, called the original, is an
HDF5 file for each split, with data.json and vocab.json. Its frame has y up, so a plan point (x, y, z) is
(x, z, -y), and its yaw is in degrees, clockwise.
"""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import SIGNATURE, OutputKind, starts_with, write_atomically
from hogwild_envs.reading import MEGABYTE, read_bytes, read_json
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STOP
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, QuestionSplit, vocabulary_of
from hogwild_envs.tasks.eqa.questions import Vocabulary

MAX_BYTES = 2048 * MEGABYTE
WHAT = "question file"
FORMAT, VERSION = "hogwild-questions", 1
SIGNED = {"comment": SIGNATURE}  # for files in the original's layout, whose readers pass over it

SPLITS = ("train", "val", "test")
DATA_NAME, VOCABULARY_NAME = "data.json", "vocab.json"
PADDING_LABEL, START_LABEL = 0, 1
LABELS = {FORWARD: 2, LEFT: 3, RIGHT: 4, STOP: 5}
EYE_HEIGHT_M = 1.0  # of the original's camera; poses on a plan have no height of their own
_ACTIONS = np.array([-1, -1, *LABELS])  # by label


def _is_ours(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        return str(file.attrs.get("format")) == FORMAT or str(file.attrs.get("comment")) == SIGNATURE


QUESTION_FILE = OutputKind(f"a {WHAT}", _is_ours)
COMPANION_FILE = OutputKind(
    "a companion of question files", starts_with(re.escape(json.dumps(SIGNED)[:-1].encode()))
)


class CompanionFiles(NamedTuple):
    """The original's two JSON files. One that is None is looked for beside the HDF5 file."""

    data_json: Path | None = None
    vocab_json: Path | None = None


def write_questions(path: Path, split: QuestionSplit) -> None:
    demos, vocabulary = split.demonstrations, split.vocabulary
    scenes, scene_numbers = np.unique([demo.scene for demo in demos], return_inverse=True)
    arrays = {
        "vocabulary_words": _packed(vocabulary.words),
        "vocabulary_answers": _packed(vocabulary.answers),
        "scene_names": _packed(scenes.tolist()),
        "episode_ids": np.array([demo.episode_id for demo in demos]),
        "scenes": scene_numbers,
        "questions": vocabulary.encode([demo.question for demo in demos]).astype(np.int32),
        "answers": np.array([vocabulary.answers.index(demo.answer) for demo in demos]),
        "target_boxes": np.array([demo.target_box for demo in demos]),
        "room_boxes": np.array([demo.room_box for demo in demos]),
        "lengths": np.array([len(demo) for demo in demos]),
        "actions": np.concatenate([demo.actions for demo in demos]).astype(np.int8),
        "poses": np.concatenate([demo.poses for demo in demos]),
    }
    _write_arrays(
        path, arrays, format=FORMAT, version=VERSION, forward_m=split.forward_m, turn_deg=split.turn_deg
    )


def read_questions(path: Path, companions: CompanionFiles = CompanionFiles()) -> QuestionSplit:  # noqa: B008
    """A file of ours, or one in the original's layout, which needs its two JSON `companions`."""
    arrays, attributes = _read_arrays(path)
    with _explaining_damage(path):
        if "action_labels" in arrays:
            split = _from_original(path, arrays, companions)
        elif attributes.get("format") != FORMAT:
            raise InputError(
                f"{path} is an HDF5 file but holds no questions; make one with `hogwild eqa build`."
            )
        else:
            check_version(path, int(attributes["version"]), VERSION, "make the file again with this one")
            split = _from_ours(arrays, float(attributes["forward_m"]), float(attributes["turn_deg"]))
        if not split.demonstrations:
            raise ValueError("it has no episodes")
        return split


def _from_ours(arrays: dict[str, np.ndarray], forward_m: float, turn_deg: float) -> QuestionSplit:
    words, answers, scenes = (
        tuple(text.decode(errors="surrogateescape") for text in arrays[name].tolist())
        for name in ("vocabulary_words", "vocabulary_answers", "scene_names")
    )
    vocabulary = Vocabulary(words, answers)
    ends = np.cumsum(_whole_numbers(arrays["lengths"], "lengths", 1))[:-1]
    columns = zip(
        _whole_numbers(arrays["episode_ids"], "episode_ids", 1).tolist(),
        _whole_numbers(arrays["scenes"], "scenes", 1, len(scenes)).tolist(),
        _whole_numbers(arrays["questions"], "questions", 2, len(words)).tolist(),
        _whole_numbers(arrays["answers"], "answers", 1, len(answers)).tolist(),
        arrays["target_boxes"].astype(float).reshape(-1, 2, 3),
        arrays["room_boxes"].astype(float).reshape(-1, 2, 3),
        np.split(_whole_numbers(arrays["actions"], "actions", 1), ends),
        np.split(arrays["poses"].astype(float), ends),
        strict=True,
    )
    demonstrations = [
        Demonstration(
            episode_id=number,
            scene=scenes[scene],
            question=vocabulary.decode(tokens),
            answer=answers[answer],
            target_box=target_box,
            room_box=room_box,
            actions=actions,
            poses=poses,
        )
        for number, scene, tokens, answer, target_box, room_box, actions, poses in columns
    ]
    return QuestionSplit(
        demonstrations=demonstrations, vocabulary=vocabulary, forward_m=forward_m, turn_deg=turn_deg
    )


def _packed(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.encode(errors="surrogateescape") for text in texts])


def write_original(folder: Path, splits: Mapping[str, QuestionSplit]) -> None:
    every = [demo for split in splits.values() for demo in split.demonstrations]
    vocabulary, houses = vocabulary_of(every), sorted({demo.scene for demo in every})
    house_numbers = {name: number for number, name in enumerate(houses)}
    question_width = vocabulary.encode([demo.question for demo in every]).shape[1]
    data: dict[str, Any] = {**SIGNED, "envs": houses}
    for name, split in splits.items():
        demos = split.demonstrations
        labels = np.full((len(demos), 1 + max(map(len, every))), PADDING_LABEL, np.int16)
        for row, demo in zip(labels, demos, strict=True):
            row[: 1 + len(demo)] = [START_LABEL, *(LABELS[action] for action in demo.actions)]
        tokens = vocabulary.encode([demo.question for demo in demos]).astype(np.int16)
        arrays = {
            "idx": np.array([demo.episode_id for demo in demos]),
            "questions": np.pad(tokens, ((0, 0), (0, question_width - tokens.shape[1]))),
            "answers": np.array([vocabulary.answers.index(demo.answer) for demo in demos]),
            "action_labels": labels,
            "action_lengths": np.array([len(demo) for demo in demos], np.int16),
        }
        _write_arrays(folder / f"{name}.h5", arrays, **SIGNED)
        data[f"{name}_env_idx"] = [house_numbers[demo.scene] for demo in demos]
        data[f"{name}_pos_queue"] = [_their_poses(demo.poses) for demo in demos]
        data[f"{name}_boxes"] = [
            [_their_box("object", demo.target_box), _their_box("room", demo.room_box)] for demo in demos
        ]
    numbers = {
        **SIGNED,
        "questionTokenToIdx": {word: number for number, word in enumerate(vocabulary.words)},
        "answerTokenToIdx": {answer: number for number, answer in enumerate(vocabulary.answers)},
    }
    write_file(folder / DATA_NAME, json.dumps(data).encode())
    write_file(folder / VOCABULARY_NAME, json.dumps(numbers).encode())


def _from_original(path: Path, arrays: Mapping[str, np.ndarray], companions: CompanionFiles) -> QuestionSplit:
    vocabulary = _read_vocabulary(companions.vocab_json or path.with_name(VOCABULARY_NAME))
    lengths = _whole_numbers(arrays["action_lengths"], "action_lengths", 1)
    data_path = companions.data_json or path.with_name(DATA_NAME)
    columns = zip(
        _whole_numbers(arrays["idx"], "idx", 1).tolist(),
        _whole_numbers(arrays["questions"], "questions", 2, len(vocabulary.words)).tolist(),
        _whole_numbers(arrays["answers"], "answers", 1, len(vocabulary.answers)).tolist(),
        _whole_numbers(arrays["action_labels"], "action_labels", 2, len(_ACTIONS)),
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
    return QuestionSplit(
        demonstrations=demonstrations, vocabulary=vocabulary, forward_m=forward_m, turn_deg=turn_deg
    )


def _read_vocabulary(path: Path) -> Vocabulary:
    what = "vocabulary file"
    document = read_json(path, what=what, max_bytes=MAX_BYTES)
    with _explaining_damage(path, what):
        lists = []
        for name in ("questionTokenToIdx", "answerTokenToIdx"):
            by_number = {int(number): word for word, number in document[name].items()}
            lists.append(tuple(by_number[number] for number in range(len(by_number))))
        return Vocabulary(*lists)


def _read_places(path: Path, split_path: Path, count: int) -> list[tuple[str, Floats, Floats, Floats]]:
    """Each episode's house, poses, target box and room box."""
    what = "house list (data.json)"
    data = read_json(path, what=what, max_bytes=MAX_BYTES)
    with _explaining_damage(path, what):
        houses, split = data["envs"], _split_of(split_path, data, count)
        numbers = _whole_numbers(
            np.array(data[f"{split}_env_idx"], float), f"{split}_env_idx", 1, len(houses)
        )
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
    changes = np.concatenate([np.empty((0, 3)), *(np.diff(demo.poses, axis=0) for demo in demonstrations)])
    actions = np.concatenate([[], *(demo.actions[:-1] for demo in demonstrations)])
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


def _write_arrays(path: Path, arrays: Mapping[str, np.ndarray], **attributes: Any) -> None:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip", fletcher32=True)
    write_file(path, content.getvalue())


def write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None


def _read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays at the top of the file, without any that lie in other files, and its attributes."""
    content = read_bytes(path, what=WHAT, max_bytes=MAX_BYTES)
    with _explaining_damage(path), h5py.File(io.BytesIO(content), "r") as file:
        items = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
        tables = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external)
        }
        if sum(table.nbytes for table in tables.values()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // MEGABYTE} MB")
        return {name: np.asarray(table[()]) for name, table in tables.items()}, dict(file.attrs)


def _whole_numbers(array: np.ndarray, name: str, dimensions: int, limit: float = np.inf) -> np.ndarray:
    """As int64, whatever type they were saved in. Each must lie from 0 up to `limit`."""
    if array.ndim != dimensions or array.dtype.kind not in "iuf":
        raise ValueError(f"`{name}` is not a table of numbers with {dimensions} dimensions")
    if not ((array >= 0) & (array < limit) & (array == np.round(array))).all():
        raise ValueError(f"`{name}` holds a number that is not whole or not from 0 to {limit - 1:g}")
    return array.astype(np.int64)


@contextmanager
def _explaining_damage(path: Path, what: str = WHAT) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RuntimeError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, cut short or not a {what} ({cause}). "
            "Copy it again, or make it with `hogwild eqa build`."
        ) from error
