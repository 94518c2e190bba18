"""Question files: one split in one versioned HDF5 file, with its vocabulary."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hogwild_envs.errors import InputError, check_version
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, Split
from hogwild_envs.tasks.eqa.hdf5 import FORMAT, explaining_damage, read_arrays, whole_numbers, write_arrays
from hogwild_envs.tasks.eqa.original import Companions, from_original
from hogwild_envs.tasks.eqa.vocabulary import Vocabulary

VERSION = 1


def write_split(path: Path, split: Split) -> None:
    shown, vocabulary = split.demonstrations, split.vocabulary
    scenes, scene_numbers = np.unique([one.scene for one in shown], return_inverse=True)
    arrays = {
        "vocabulary_words": _packed(vocabulary.words),
        "vocabulary_answers": _packed(vocabulary.answers),
        "scene_names": _packed(scenes.tolist()),
        "episode_ids": np.array([one.episode_id for one in shown]),
        "scenes": scene_numbers,
        "questions": vocabulary.encode([one.question for one in shown]).astype(np.int32),
        "answers": np.array([vocabulary.answers.index(one.answer) for one in shown]),
        "target_boxes": np.array([one.target_box for one in shown]),
        "room_boxes": np.array([one.room_box for one in shown]),
        "lengths": np.array([len(one) for one in shown]),
        "actions": np.concatenate([one.actions for one in shown]).astype(np.int8),
        "poses": np.concatenate([one.poses for one in shown]),
    }
    write_arrays(
        path, arrays, format=FORMAT, version=VERSION, forward_m=split.forward_m, turn_deg=split.turn_deg
    )


def read_split(path: Path, companions: Companions = Companions()) -> Split:  # noqa: B008
    """A file of ours, or one in the original's layout, which needs its two JSON `companions`."""
    arrays, attributes = read_arrays(path)
    with explaining_damage(path):
        if "action_labels" in arrays:
            split = from_original(path, arrays, companions)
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


def _from_ours(arrays: dict[str, np.ndarray], forward_m: float, turn_deg: float) -> Split:
    words, answers, scenes = (
        tuple(text.decode(errors="surrogateescape") for text in arrays[name].tolist())
        for name in ("vocabulary_words", "vocabulary_answers", "scene_names")
    )
    vocabulary = Vocabulary(words, answers)
    ends = np.cumsum(whole_numbers(arrays["lengths"], "lengths", 1))[:-1]
    columns = zip(
        whole_numbers(arrays["episode_ids"], "episode_ids", 1).tolist(),
        whole_numbers(arrays["scenes"], "scenes", 1, len(scenes)).tolist(),
        whole_numbers(arrays["questions"], "questions", 2, len(words)).tolist(),
        whole_numbers(arrays["answers"], "answers", 1, len(answers)).tolist(),
        arrays["target_boxes"].astype(float).reshape(-1, 2, 3),
        arrays["room_boxes"].astype(float).reshape(-1, 2, 3),
        np.split(whole_numbers(arrays["actions"], "actions", 1), ends),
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
    return Split(demonstrations=demonstrations, vocabulary=vocabulary, forward_m=forward_m, turn_deg=turn_deg)


def _packed(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.encode(errors="surrogateescape") for text in texts])
