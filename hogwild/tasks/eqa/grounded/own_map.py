"""What the agent remembers of a house, from its depths and its own motion: a coarse map, and the target."""

import math

import numpy as np

from hogwild_envs.jit import FAST_MATH, kernel

SQUARE_M, SIDE = 0.4, 64  # the map wraps around
UNKNOWN, FREE, WALL = range(3)
LOWEST_M, HIGHEST_M = 0.12, 1.5  # points between these heights are obstacles
MAPPED_M, LOOKED_M = 4.0, 7.0
RAYS, BEARINGS = 32, 12
SIGHTING_DECAY = 0.98  # so that a newer, nearer view of the target wins

_LAST_X, _LAST_Y, _TARGET_X, _TARGET_Y, _SURENESS, _FIRST_SQUARE = range(6)
MEMORY = _FIRST_SQUARE + SIDE**2
# The navigator gets the nearest obstacle along each ray, and how far it has just moved. With a map it also
# gets the way to the target, the unknown along each pair of rays, and what lies at each bearing.
SENSED, REMEMBERED = RAYS + 1, 5 + RAYS // 2 + 2 * BEARINGS


def mapped_m2(memories: np.ndarray) -> np.ndarray:
    return np.count_nonzero(memories[:, _FIRST_SQUARE:], axis=1) * SQUARE_M**2


@kernel(fastmath=FAST_MATH)
def remember(
    memories: np.ndarray,
    poses: np.ndarray,
    depths_m: np.ndarray,
    rays: np.ndarray,
    eye_m: float,
    sightings: np.ndarray,
) -> np.ndarray:
    """Update the [N, MEMORY] `memories`, which begin as zeros, and return the navigator's features."""
    count, _, width = depths_m.shape
    features, ahead_m = np.zeros((count, SENSED + REMEMBERED), np.float32), np.empty(width, np.float32)
    ends = np.empty((RAYS, 2), np.float32)
    for frame in range(count):
        memory, pose, out = memories[frame], poses[frame], features[frame]
        _nearest_obstacles(depths_m[frame], rays, eye_m, ahead_m)
        for ray in range(RAYS):
            first = ray * width // RAYS
            column = first + ahead_m[first : max((ray + 1) * width // RAYS, first + 1)].argmin()
            ends[ray] = ahead_m[column], ahead_m[column] * rays[len(rays) // 2, column, 1]
            out[ray] = math.sqrt(ahead_m[column]) - 1.4
        out[RAYS] = min(4 * math.hypot(pose[0] - memory[_LAST_X], pose[1] - memory[_LAST_Y]), 2)
        memory[_LAST_X], memory[_LAST_Y] = pose[0], pose[1]
        _track(memory, pose, sightings[frame], out[SENSED:])
        _map(memory[_FIRST_SQUARE:], pose, ends, out[SENSED + 5 :])
    return features


@kernel(fastmath=FAST_MATH, _nrt=False)
def _nearest_obstacles(depths_m: np.ndarray, rays: np.ndarray, eye_m: float, ahead_m: np.ndarray) -> None:
    ahead_m[:] = LOOKED_M
    for y in range(len(depths_m)):
        for x in range(len(ahead_m)):
            height_m = eye_m + depths_m[y, x] * rays[y, x, 2]
            if (height_m > LOWEST_M) & (height_m < HIGHEST_M):
                ahead_m[x] = min(ahead_m[x], max(depths_m[y, x] * rays[y, x, 0], 0))


@kernel(fastmath=FAST_MATH, _nrt=False)
def _track(memory: np.ndarray, pose: np.ndarray, sighting: np.ndarray, out: np.ndarray) -> None:
    """Keep the surest recent sighting of the target."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    memory[_SURENESS] *= SIGHTING_DECAY
    if sighting[2] > memory[_SURENESS]:
        memory[_TARGET_X] = pose[0] + cos * sighting[0] - sin * sighting[1]
        memory[_TARGET_Y] = pose[1] + sin * sighting[0] + cos * sighting[1]
        memory[_SURENESS] = sighting[2]
    x, y, sureness = memory[_TARGET_X] - pose[0], memory[_TARGET_Y] - pose[1], 2 * memory[_SURENESS]
    bearing_rad = math.atan2(cos * y - sin * x, cos * x + sin * y)
    out[0], out[1] = sureness, sureness * (math.log(math.hypot(x, y) + 0.3) - 0.7)
    out[2], out[3] = sureness * math.sin(bearing_rad), sureness * math.cos(bearing_rad)
    out[4] = sureness * max(-1, min(1, 3 * bearing_rad))


@kernel(fastmath=FAST_MATH, _nrt=False)
def _square(pose: np.ndarray, heading_rad: float, metres: float) -> int:
    i = math.floor((pose[0] + metres * math.cos(heading_rad)) / SQUARE_M)
    j = math.floor((pose[1] + metres * math.sin(heading_rad)) / SQUARE_M)
    return j % SIDE * SIDE + i % SIDE


@kernel(fastmath=FAST_MATH, _nrt=False)
def _map(squares: np.ndarray, pose: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for is_marking_walls in (False, True):  # afterwards, so that a ray beside a wall does not erase it
        for ray in range(RAYS):
            heading_rad = pose[2] + math.atan2(ends[ray, 1], ends[ray, 0])
            range_m = math.hypot(ends[ray, 0], ends[ray, 1])
            if is_marking_walls:
                if range_m < MAPPED_M:
                    squares[_square(pose, heading_rad, range_m)] = WALL
                continue
            for step in range(int(range_m / SQUARE_M)):
                square = _square(pose, heading_rad, step * SQUARE_M)
                if step * SQUARE_M < MAPPED_M:
                    squares[square] = FREE
                elif squares[square] == UNKNOWN:
                    out[ray // 2] += 0.1
    for bearing in range(BEARINGS):
        heading_rad, column = pose[2] + bearing * math.tau / BEARINGS, RAYS // 2 + 2 * bearing
        for step in range(2, round(LOOKED_M / SQUARE_M)):
            state = squares[_square(pose, heading_rad, step * SQUARE_M)]
            if state != FREE:
                out[column + (state == WALL)] = 3 / (step + 1)
                break
