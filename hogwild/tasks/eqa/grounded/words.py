"""The words that the agent knows. They are among its weights, so a checkpoint needs no other file."""

import functools
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from hogwild.tasks.eqa.grounded.segmenter import CLASSES
from hogwild_envs.categories import CATEGORIES, OTHER
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.tasks.eqa.questions import Vocabulary, as_bytes, as_text

MAX_ANSWERS = 256
STORED_BYTES = 2**14
FIRST_CATEGORIES = CATEGORIES[: OTHER + 1]  # the structure and "other" keep the simulator's numbers


class Names(NamedTuple):
    """What the segmenter's classes stand for."""

    categories: tuple[str, ...]
    colours: tuple[str, ...]
    rooms: tuple[str, ...]

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> "Names":
        """The commonest of each."""
        objects = [item for scene in scenes for item in scene.objects]
        found = (
            Counter(item.category for item in objects if item.category not in FIRST_CATEGORIES),
            Counter(item.colour_name for item in objects if item.colour_name),
            Counter(room.kind for scene in scenes for room in scene.rooms if room.kind),
        )
        categories, colours, rooms = ([name for name, _ in counts.most_common()] for counts in found)
        ranked = ([*FIRST_CATEGORIES, *categories], colours, rooms)
        return cls(*(tuple(names[:most]) for names, most in zip(ranked, CLASSES, strict=True)))


@dataclass(frozen=True)
class Words:
    vocabulary: Vocabulary
    names: Names

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """For each answer, one more than the number of the class of that name among all three kinds, or 0."""
        firsts = (1, 1 + CLASSES[0], 1 + CLASSES[0] + CLASSES[1])
        numbers = {
            name: first + index
            for first, names in zip(firsts, self.names, strict=True)
            for index, name in enumerate(names)
        }
        answers = self.vocabulary.answers
        return np.array([numbers.get(answer, 0) for answer in answers] + [0] * (MAX_ANSWERS - len(answers)))


def check_answers(vocabulary: Vocabulary) -> None:
    if len(vocabulary.answers) > MAX_ANSWERS:
        raise InputError(
            f"The questions have {len(vocabulary.answers)} answers, and this --model holds {MAX_ANSWERS}. "
            "Raise --eqa.min-occurrences, or merge some categories."
        )


class WordStore(nn.Module):
    """A module, so that it holds the text as frozen weights."""

    def __init__(self) -> None:
        super().__init__()
        self.text = nn.Parameter(torch.zeros(STORED_BYTES), requires_grad=False)

    def write(self, words: Words) -> None:
        text = json.dumps([words.vocabulary.words, words.vocabulary.answers, *words.names])
        if len(text) > STORED_BYTES:
            raise InputError(f"The questions' words take over {STORED_BYTES} letters; merge some categories.")
        self.text.copy_(torch.from_numpy(as_bytes([text], STORED_BYTES)[0]))

    def read(self) -> Words:
        return _parsed(as_text(self.text.to("cpu", torch.uint8).numpy()))


@functools.lru_cache(maxsize=4)
def _parsed(text: str) -> Words:
    words, answers, *names = map(tuple, json.loads(text or "[[], [], [], [], []]"))
    return Words(Vocabulary(words, answers), Names(*names))
