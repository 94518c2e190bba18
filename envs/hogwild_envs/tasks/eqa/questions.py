"""Questions that have exactly one answer in a house, the filter for guessable ones, and their words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from hogwild_envs.scenes.scene import NO_INDEX, Scene

NEXT_TO_M = 0.5  # the widest gap between two things that are next to each other
TOUCHING_M = 0.05
SPECIAL_WORDS = ("<NULL>", "<START>", "<END>", "<UNK>")
NULL, START, END, UNKNOWN = range(len(SPECIAL_WORDS))
QUESTION_BYTES = 128  # of the text in an observation


class Question(NamedTuple):
    kind: str  # location, colour, colour_room or preposition
    text: str
    answer: str  # one word: "living_room"
    target: int  # the object that is named
    answer_objects: tuple[int, ...] = ()  # one of which must be in view too


def ask(scene: Scene) -> list[Question]:
    """An object is named only if it is the one of its category in the house, or in that kind of room."""
    rooms = [None if item.room == NO_INDEX else scene.rooms[item.room].kind for item in scene.objects]
    in_house = Counter(item.category for item in scene.objects)
    in_room = Counter((item.category, room) for item, room in zip(scene.objects, rooms, strict=True))
    spatial, questions = _Relations(scene), []
    for index, (item, room) in enumerate(zip(scene.objects, rooms, strict=True)):
        if not room or in_room[item.category, room] > 1:
            continue
        name = f"the {as_words(item.category)}"
        names = {"colour_room": f"{name} in the {as_words(room)}"}
        if in_house[item.category] == 1:
            names["colour"] = name
            questions.append(Question("location", f"what room is {name} located in?", room, index))
        relations = list(spatial.of(index))
        for kind, phrase in names.items():
            if item.colour_name:
                questions.append(Question(kind, f"what colour is {phrase}?", item.colour_name, index))
            for preposition, others in relations:
                answer = scene.objects[others[0]].category
                text = f"what is {preposition} {phrase}?"
                questions.append(Question("preposition", text, answer, index, others))
    return questions


def as_words(name: str) -> str:
    return name.replace("_", " ").lower()


class _Relations:
    def __init__(self, scene: Scene) -> None:
        self._objects = objects = scene.objects
        self._footprints = shapely.polygons(np.reshape([item.footprint() for item in objects], (-1, 4, 2)))
        self._bottoms_m = np.array([item.bottom_m for item in objects])
        self._tops_m = np.array([item.top_m for item in objects])
        self._rooms = np.array([item.room for item in objects])
        self._supports = np.array([item.support for item in objects])

    def of(self, index: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each preposition that fits objects of one category only, with those objects."""
        item, numbers = self._objects[index], np.arange(len(self._objects))
        gaps_m = shapely.distance(self._footprints[index], self._footprints)
        gaps_m[(self._rooms != item.room) | (numbers == index)] = math.inf
        on, under = self._supports == index, numbers == item.support
        higher = self._bottoms_m >= item.top_m - TOUCHING_M
        lower = self._tops_m <= item.bottom_m + TOUCHING_M
        above, below = on | (higher & (gaps_m == 0)), under | (lower & (gaps_m == 0))
        fitting = {
            "on": on,
            "above": above & (not on.any()),
            "under" if under.any() else "below": below,
            "next to": (gaps_m < NEXT_TO_M) & ~(higher | lower | on | under),
        }
        for preposition, fits in fitting.items():
            others = tuple(np.flatnonzero(fits).tolist())
            if len({self._objects[other].category for other in others}) == 1:
                yield preposition, others


def normalised_entropy(counts: Iterable[int]) -> float:
    """From 0, for one answer, to 1, for answers that are equally common."""
    shares = np.array(list(counts), float)
    shares /= shares.sum()
    return float(-(shares * np.log(shares)).sum() / math.log(len(shares))) if len(shares) > 1 else 0.0


def hard_to_guess(questions: Iterable[Question], *, min_occurrences: int, min_entropy: float) -> set[str]:
    """The texts that are asked often enough, over all houses, and whose answers vary enough."""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for question in questions:
        answers[question.text][question.answer] += 1
    return {
        text
        for text, counts in answers.items()
        if counts.total() >= min_occurrences and normalised_entropy(counts.values()) >= min_entropy
    }


@dataclass(frozen=True)
class Vocabulary:
    """Words and answers by number, with the special tokens where EmbodiedQA has them."""

    words: tuple[str, ...]
    answers: tuple[str, ...]

    @classmethod
    def of(cls, questions: Iterable[str], answers: Iterable[str]) -> "Vocabulary":
        words = {word for question in questions for word in split_words(question)} - set(SPECIAL_WORDS)
        return cls((*SPECIAL_WORDS, *sorted(words)), tuple(sorted(set(answers))))

    def encode(self, questions: Sequence[str]) -> NDArray[np.int64]:
        """[N, Q]: each question's words, then END, then NULL."""
        rows = [[*(self._numbers.get(word, UNKNOWN) for word in split_words(q)), END] for q in questions]
        tokens = np.full((len(rows), max(map(len, rows), default=1)), NULL)
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join(self.words[token] for token in tokens if token not in (NULL, START, END)) + "?"

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}


def split_words(question: str) -> list[str]:
    return question.replace("?", " ").split()


def as_bytes(texts: Sequence[str], size: int = QUESTION_BYTES) -> NDArray[np.uint8]:
    """[N, size]: UTF-8, cut or padded with zeros."""
    encoded = np.array([text.encode(errors="replace") for text in texts], f"S{size}")
    return encoded.view(np.uint8).reshape(len(texts), size)


def as_text(row: NDArray[np.uint8]) -> str:
    return row.tobytes().rstrip(b"\0").decode(errors="ignore")
