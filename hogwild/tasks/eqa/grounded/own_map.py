"""What the agent remembers of a house, from its depths and its own motion: a map, and where the target is."""

import math
from dataclasses import dataclass

import numpy as np

from hogwild.tasks.eqa.grounded.segmenter import Lens
from hogwild_envs.sim.bundle import Bundle, Doubles, IntRows, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.grid import FieldOfView, cells_in_view, new_field_of_view
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN
from hogwild_envs.sim.planning.frontiers import SQUARE_M
from hogwild_envs.sim.robots.footprint import from_frame, to_frame

SIDE = 128  # in squares; the map wraps around
LOWEST_M, HIGHEST_M = 0.12, 1.5  # points between these heights are obstacles
MAPPED_M, LOOKED_M = 4.0, 7.0
BLIND_M = 0.8  # low things that are nearer than this are out of the frame, so a view does not clear them
MOST_EVIDENCE = 6
SIGHTING_DECAY = 0.98  # so that a newer, nearer view of the target wins

_LAST_X, _LAST_Y, TARGET_X, TARGET_Y, SURENESS, _MAPPED_M2, _SQUARES = range(7)
MEMORY = _SQUARES + SIDE**2
RAYS = 28
SENSED = RAYS + 1  # the navigator gets the nearest obstacle along each ray, and how far it has just moved
TRACKED = 5  # and with a map, the straight way to the target


@dataclass(frozen=True, eq=False)
class Surveyor(Bundle):
    """Turns a depth image into a level row of depths, and that into squares."""

    eye_m: float
    lowest_m: float
    clipped_m: float
    aheads: SingleRows  # of each pixel, for a metre of depth
    rises: SingleRows
    columns: IntRows  # each pixel's place in the row, or -1. Under a pitch, an image's columns fan out.
    field: FieldOfView
    row_m: Singles  # scratch


def new_surveyor(lens: Lens) -> Surveyor:
    sim, (aheads, lefts, rises) = lens.sim, lens.rays().transpose(2, 0, 1)
    edge = math.tan(math.radians(sim.hfov_deg) / 2) * math.cos(math.radians(sim.pitch_deg))
    count = sim.image_width * 7 // 8  # fewer than the image's, so that each has a pixel near the horizon
    columns = np.floor(count * (1 - lefts / aheads.clip(1e-6) / edge) / 2)
    view = new_field_of_view(count, 2 * math.degrees(math.atan(edge)), min(MAPPED_M, 0.9 * sim.max_depth_m))
    columns[(columns < 0) | (columns >= count)] = -1
    return Surveyor(
        eye_m=sim.camera_height_m,
        lowest_m=LOWEST_M + 3 * sim.depth_noise * sim.camera_height_m,  # noise lifts points of the floor
        clipped_m=0.999 * sim.max_depth_m,
        aheads=aheads,
        rises=rises,
        columns=columns,
        field=view,
        row_m=np.zeros(count, np.float32),
    )


def mapped_m2(memories: np.ndarray) -> np.ndarray:
    return memories[:, _MAPPED_M2].copy()


@lean_kernel
def sense(surveyor: Surveyor, memory: Singles, pose: Doubles, depths_m: SingleRows, out: Singles) -> None:
    row_m = surveyor.row_m
    row_m[:] = 0  # for a column without a reading, which shows nothing
    for y in range(depths_m.shape[0]):
        for x in range(depths_m.shape[1]):
            depth_m, column = depths_m[y, x], surveyor.columns[y, x]
            if column >= 0 and depth_m > 0:
                height_m, free_m = surveyor.eye_m + depth_m * surveyor.rises[y, x], LOOKED_M
                if (height_m > surveyor.lowest_m) & (height_m < HIGHEST_M) & (depth_m < surveyor.clipped_m):
                    free_m = min(depth_m * surveyor.aheads[y, x], LOOKED_M)
                row_m[column] = min(row_m[column], free_m) if row_m[column] else free_m
    for ray in range(RAYS):
        first = ray * len(row_m) // RAYS
        nearest_m = row_m[first]
        for column in range(first + 1, (ray + 1) * len(row_m) // RAYS):
            nearest_m = min(nearest_m, row_m[column])
        out[ray] = math.sqrt(nearest_m) - 1.4
    out[RAYS] = min(4 * math.hypot(pose[0] - memory[_LAST_X], pose[1] - memory[_LAST_Y]), 2)
    memory[_LAST_X], memory[_LAST_Y] = pose[0], pose[1]


@lean_kernel
def track(memory: Singles, pose: Doubles, sighting: Singles, out: Singles) -> None:
    """Keep the surest recent sighting of the target."""
    frame = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    memory[SURENESS] *= SIGHTING_DECAY
    if sighting[2] > memory[SURENESS]:
        memory[TARGET_X], memory[TARGET_Y] = from_frame(frame, sighting[0], sighting[1])
        memory[SURENESS] = sighting[2]
    ahead_m, left_m = to_frame(frame, memory[TARGET_X], memory[TARGET_Y])
    bearing_rad, sureness = math.atan2(left_m, ahead_m), 2 * memory[SURENESS]
    out[0], out[1] = sureness, sureness * (math.log(math.hypot(ahead_m, left_m) + 0.3) - 0.7)
    out[2], out[3] = sureness * math.sin(bearing_rad), sureness * math.cos(bearing_rad)
    out[4] = sureness * max(-1, min(1, 3 * bearing_rad))


@lean_kernel
def square_at(i: int, j: int) -> int:
    """Its place in a memory. A square holds UNKNOWN, FREE, or evidence from OCCUPIED up."""
    return _SQUARES + (j & SIDE - 1) * SIDE + (i & SIDE - 1)


@lean_kernel
def _mark(memory: Singles, square: int, evidence: float) -> None:
    memory[_MAPPED_M2] += SQUARE_M**2 * (memory[square] == UNKNOWN)
    memory[square] = evidence


@lean_kernel
def survey(surveyor: Surveyor, memory: Singles, pose: Doubles) -> None:
    """Map the row that `sense` found. The view comes in cells, of which a square has two each way."""
    view, eye_i, eye_j = surveyor.field, pose[0] / SQUARE_M - 0.5, pose[1] / SQUARE_M - 0.5
    spans, hits = cells_in_view(view, surveyor.row_m, pose)
    for span in range(spans):
        line, first, end = view.spans[span]
        if line & 1:
            j = line >> 1
            for i in range(first >> 1, end >> 1):
                square = square_at(i, j)
                if memory[square] == UNKNOWN:
                    _mark(memory, square, FREE)
                elif (i - eye_i) ** 2 + (j - eye_j) ** 2 > (BLIND_M / SQUARE_M) ** 2:
                    memory[square] = max(memory[square] - 1, FREE)
    for hit in range(hits):
        square = square_at(view.hits[hit, 0] >> 1, view.hits[hit, 1] >> 1)
        _mark(memory, square, min(max(memory[square] + 2, OCCUPIED), MOST_EVIDENCE))
    _clear_around(memory, round(eye_i), round(eye_j))


@lean_kernel
def _clear_around(memory: Singles, own_i: int, own_j: int) -> None:
    """The body shows that there is room, as in a doorway that the squares have closed."""
    is_by_wall, is_by_unknown = memory[square_at(own_i, own_j)] >= OCCUPIED, False
    for j in range(own_j - 1, own_j + 2):
        for i in range(own_i - 1, own_i + 2):
            if memory[square_at(i, j)] == UNKNOWN:
                is_by_unknown = True
                if not is_by_wall:
                    _mark(memory, square_at(i, j), FREE)
    if not is_by_unknown:  # which may be the far side of that wall
        memory[square_at(own_i, own_j)] = FREE
