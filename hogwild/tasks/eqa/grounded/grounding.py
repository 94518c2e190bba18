"""Ties a question's words to a segmented frame: where the thing that it names is, and what is around it."""

import math
from collections.abc import Sequence

import numpy as np

from hogwild.tasks.eqa.grounded.segmenter import CELL, CLASSES
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.tasks.eqa.questions import as_words, split_words

NOT_NAMED = -1
CATEGORIES, COLOURS, ROOMS = CLASSES

# A frame's evidence is how well it shows the target, then the target's colour and room, and then the
# categories in each zone around it. A zone is a ring, at the target's height or above or below it.
QUALITIES = 6
RINGS_M, LEVEL_M = (0.4, 0.9, 1.7), 0.15
ZONES = 3 * len(RINGS_M)
EVIDENCE = QUALITIES + COLOURS + ROOMS + ZONES * CATEGORIES
TARGET_M = 0.7  # cells that are much farther than this from the likeliest one show something else

# The navigator gets, for each sector of the view, how clearly it shows the target and the target's kind of
# room; then that last for the floor nearby, and the qualities.
SECTORS = 16
CUES = 2 * SECTORS + 1 + QUALITIES
NEARBY_M = 2.0


def named(question: str, names: Sequence[str]) -> int:
    """The index of the name that the question has first; of two that start together, the longer."""
    text = f" {' '.join(split_words(question.lower()))} "
    found = [
        (place, -len(name), index)
        for index, name in enumerate(names)
        if (place := text.find(f" {as_words(name)} ")) >= 0
    ]
    return min(found)[2] if found else NOT_NAMED


@kernel(fastmath=FAST_MATH)
def ground(
    categories: np.ndarray,
    colours: np.ndarray,
    rooms: np.ndarray,
    depths_m: np.ndarray,
    rays: np.ndarray,
    subjects: np.ndarray,
    habitats: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's evidence, its cues, and its sighting: metres ahead and left, and how sure that is.

    The first three are [N, cells, classes] chances. `subjects` has the category and the room that each
    question names, and `habitats` says how usual each kind of room is for each category.
    """
    count, cells, _ = categories.shape
    columns = depths_m.shape[2] // CELL
    evidence, cues = np.zeros((count, EVIDENCE), np.float32), np.zeros((count, CUES), np.float32)
    sightings, places = np.zeros((count, 3), np.float32), np.empty((cells, 3), np.float32)
    chances, fitting = np.empty(cells, np.float32), np.empty(ROOMS, np.float32)
    for frame in range(count):
        category, room = subjects[frame]
        if category == NOT_NAMED:
            continue
        for kind in range(ROOMS):
            fitting[kind] = habitats[category, kind] if room == NOT_NAMED else kind == room
        _place_cells(depths_m[frame], rays, places)
        nearby, nearby_fit = 0, np.float32(0)
        for cell in range(cells):
            fit = np.float32(0)
            for kind in range(ROOMS):
                fit += rooms[frame, cell, kind] * fitting[kind]
            chances[cell] = categories[frame, cell, category] * (1.0 if room == NOT_NAMED else math.sqrt(fit))
            sector = cell % columns * SECTORS // columns
            cues[frame, sector] = max(cues[frame, sector], chances[cell])
            if places[cell, 0] < NEARBY_M:
                nearby, nearby_fit = nearby + 1, nearby_fit + fit
            else:
                cues[frame, SECTORS + sector] = max(cues[frame, SECTORS + sector], fit)
        cues[frame, 2 * SECTORS] = nearby_fit / max(nearby, 1)
        labels = categories[frame], colours[frame], rooms[frame]
        _gather(*labels, places, chances, room, evidence[frame], sightings[frame])
        cues[frame, -QUALITIES:] = evidence[frame, :QUALITIES]
    return evidence, cues, sightings


@kernel(fastmath=FAST_MATH, _nrt=False)
def _place_cells(depths_m: np.ndarray, rays: np.ndarray, places: np.ndarray) -> None:
    """By each cell's nearest pixel, as a small thing stands in front of its background."""
    columns = depths_m.shape[1] // CELL
    for cell in range(len(places)):
        top, left = cell // columns * CELL, cell % columns * CELL
        depth_m = depths_m[top, left]
        for y in range(CELL):
            for x in range(CELL):
                depth_m = min(depth_m, depths_m[top + y, left + x])
        for axis in range(3):
            places[cell, axis] = depth_m * rays[cell, axis]


@kernel(fastmath=FAST_MATH, _nrt=False)
def _gather(
    categories: np.ndarray,
    colours: np.ndarray,
    rooms: np.ndarray,
    places: np.ndarray,
    chances: np.ndarray,
    room: int,
    evidence: np.ndarray,
    sighting: np.ndarray,
) -> None:
    best = chances.argmax()
    colour, own_room = evidence[QUALITIES:], evidence[QUALITIES + COLOURS :]
    mass, ahead_m, left_m, up_m = 1e-6, 0.0, 0.0, 0.0
    for cell in range(len(places)):
        if chances[cell] < 0.1 * chances[best]:
            continue
        ahead, left, up = places[cell]
        apart2 = (ahead - places[best, 0]) ** 2 + (left - places[best, 1]) ** 2 + (up - places[best, 2]) ** 2
        weight = chances[cell] ** 2 * math.exp(-apart2 / (2 * TARGET_M**2))
        mass += weight
        ahead_m, left_m, up_m = ahead_m + weight * ahead, left_m + weight * left, up_m + weight * up
        for kind in range(COLOURS):
            colour[kind] += weight * colours[cell, kind]
        for kind in range(ROOMS):
            own_room[kind] += weight * rooms[cell, kind]
    for column in range(COLOURS + ROOMS):
        colour[column] /= mass
    ahead_m, left_m, up_m = ahead_m / mass, left_m / mass, up_m / mass

    for cell in range(len(places)):
        apart_m, rise_m = (
            math.hypot(places[cell, 0] - ahead_m, places[cell, 1] - left_m),
            places[cell, 2] - up_m,
        )
        if apart_m < RINGS_M[-1]:
            ring = (apart_m > RINGS_M[0]) + (apart_m > RINGS_M[1])
            level = (rise_m > -LEVEL_M) + (rise_m > LEVEL_M)
            zone = evidence[QUALITIES + COLOURS + ROOMS + (3 * ring + level) * CATEGORIES :]
            for kind in range(CATEGORIES):
                zone[kind] = max(zone[kind], categories[cell, kind])

    peak = chances[best]
    evidence[0], evidence[1], evidence[2] = peak, math.log1p(mass) / 2, peak / max(ahead_m, 0.5)
    evidence[3], evidence[4] = peak * abs(left_m) / max(ahead_m, 0.1), math.log(peak + 1e-3) / 4
    evidence[5] = peak * (1.0 if room == NOT_NAMED else own_room[room])
    sighting[0], sighting[1], sighting[2] = ahead_m, left_m, peak * mass / (mass + 1)
