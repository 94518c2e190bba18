"""Questions that have exactly one answer in a house, and the filter that drops the guessable ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import shapely

from hogwild_envs.scenes.scene import NO_INDEX, Scene

NEXT_TO_M = 0.5  # the widest gap between two things that are next to each other
TOUCHING_M = 0.05


class Question(NamedTuple):
    kind: str  # location, colour, colour_room or preposition
    text: str
    answer: str  # one word: "living_room"
    target: int  # the object that is named
    witnesses: tuple[int, ...] = ()  # the objects that are the answer, of which one must be in view too


def ask(scene: Scene) -> list[Question]:
    """An object is named only if it is the one of its category in the house, or in that kind of room."""
    rooms = [None if item.room == NO_INDEX else scene.rooms[item.room].kind for item in scene.objects]
    in_house = Counter(item.category for item in scene.objects)
    in_room = Counter((item.category, room) for item, room in zip(scene.objects, rooms, strict=True))
    layout, questions = _Layout(scene), []
    for index, (item, room) in enumerate(zip(scene.objects, rooms, strict=True)):
        if not room or in_room[item.category, room] > 1:
            continue
        name = f"the {spoken(item.category)}"
        names = {"colour_room": f"{name} in the {spoken(room)}"}
        if in_house[item.category] == 1:
            names["colour"] = name
            questions.append(Question("location", f"what room is {name} located in?", room, index))
        relations = list(layout.relations(index))
        for kind, phrase in names.items():
            if item.colour_name:
                questions.append(Question(kind, f"what colour is {phrase}?", item.colour_name, index))
            for preposition, others in relations:
                answer = scene.objects[others[0]].category
                text = f"what is {preposition} {phrase}?"
                questions.append(Question("preposition", text, answer, index, others))
    return questions


def spoken(name: str) -> str:
    return name.replace("_", " ").lower()


class _Layout:
    def __init__(self, scene: Scene) -> None:
        self._objects = objects = scene.objects
        self._footprints = shapely.polygons(np.reshape([item.footprint() for item in objects], (-1, 4, 2)))
        self._bottoms_m, self._tops_m, self._rooms, self._supports = (
            np.array([getattr(item, name) for item in objects])
            for name in ("bottom_m", "top_m", "room", "support")
        )

    def relations(self, index: int) -> Iterator[tuple[str, tuple[int, ...]]]:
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
