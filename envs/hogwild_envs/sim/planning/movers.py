"""The compiled twin of `hogwild_driver.movers`, for a batch of robots."""

import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_driver.movers import (
    CONTRAST,
    DEPTH_M,
    FASTEST_M_S,
    GATE_M,
    JOIN_M,
    JOIN_SHARE,
    KEPT_S,
    MOST_FOUND,
    MOST_TRACKS,
    SAFE_M,
    SAFE_M_S,
    SLOWEST_M_S,
    SMOOTHING_S,
    TIMES_S,
    TRUSTED_S,
    WATCHED_M,
    WIDTH_M,
    dodges,
)
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Singles, lean_kernel
from hogwild_envs.sim.robots.footprint import Pose, from_frame, to_frame

TRACK = np.dtype(
    [(name, np.float64) for name in ("x", "y", "speed_x", "speed_y", "seen_s", "unseen_s", "is_used")]
)
Tracks = Annotated[NDArray[np.void], numba.from_dtype(TRACK)[:, ::1]]


@dataclass(frozen=True, eq=False)
class Movers(Bundle):
    period_s: float
    apart_m: float  # between the centres of the robot and of a person whom it touches
    ahead_m: DoubleRows  # [TIMES_S, commands]: where each command would have taken the robot
    left_m: DoubleRows
    tracks: Tracks  # [robots, MOST_TRACKS]
    found: DoubleRows  # scratch: x, y, and whether a track has taken it


def new_movers(size: int, period_s: float, apart_m: float, commands: Floats) -> Movers:
    places, tracks = dodges(commands), np.zeros((size, MOST_TRACKS), TRACK)
    return Movers(period_s, apart_m, places.real, places.imag, tracks, np.zeros((MOST_FOUND, 3)))


@lean_kernel
def forget_movers(movers: Movers, row: int) -> None:
    for k in range(MOST_TRACKS):
        movers.tracks[row, k].is_used = 0


@lean_kernel
def _is_joined(ranges_m: Singles, points: DoubleRows, one: int, other: int) -> bool:
    apart_m2 = (points[one, 0] - points[other, 0]) ** 2 + (points[one, 1] - points[other, 1]) ** 2
    return (
        max(ranges_m[one], ranges_m[other]) < np.inf and apart_m2 < (JOIN_M + JOIN_SHARE * ranges_m[one]) ** 2
    )


@lean_kernel
def _find(movers: Movers, ranges_m: Singles, points: DoubleRows, pose: Pose) -> int:
    """Runs of returns that stand in front of what is on both sides of them."""
    sectors, count = len(ranges_m), 0
    for first in range(sectors):
        before = (first - 1) % sectors
        if not ranges_m[first] < min(WATCHED_M, ranges_m[before]) or _is_joined(
            ranges_m, points, first, before
        ):
            continue
        last, size, x, y, width_m = first, 1, points[first, 0], points[first, 1], 0.0
        while (
            width_m < WIDTH_M[1]
            and size < sectors
            and _is_joined(ranges_m, points, last, (last + 1) % sectors)
        ):
            last, size = (last + 1) % sectors, size + 1
            x, y = x + points[last, 0], y + points[last, 1]
            width_m = math.sqrt(
                (points[last, 0] - points[first, 0]) ** 2 + (points[last, 1] - points[first, 1]) ** 2
            )
        is_in_front = ranges_m[last] < ranges_m[(last + 1) % sectors]
        if is_in_front and WIDTH_M[0] < width_m < WIDTH_M[1] and count < len(movers.found):
            scale = 1 / size + DEPTH_M / math.sqrt(x * x + y * y + 1e-9)
            movers.found[count, 0], movers.found[count, 1] = from_frame(pose, scale * x, scale * y)
            movers.found[count, 2] = 0
            count += 1
    return count


@lean_kernel
def track_movers(movers: Movers, row: int, ranges_m: Singles, points: DoubleRows, pose: Pose) -> None:
    """`ranges_m` go all the way round, and `points` are where they end, in the robot's frame."""
    found, period_s, unused = movers.found[: _find(movers, ranges_m, points, pose)], movers.period_s, 0
    for k in range(MOST_TRACKS):
        track = movers.tracks[row, k]
        if not track.is_used:
            continue
        track.x, track.y = track.x + period_s * track.speed_x, track.y + period_s * track.speed_y
        track.unseen_s += period_s
        best, least_m2 = -1, (GATE_M + FASTEST_M_S * period_s) ** 2
        for index in range(len(found)):
            apart_m2 = (found[index, 0] - track.x) ** 2 + (found[index, 1] - track.y) ** 2
            if apart_m2 < least_m2 and not found[index, 2]:
                best, least_m2 = index, apart_m2
        if best < 0:
            track.is_used = track.unseen_s < KEPT_S
            continue
        over_s = track.unseen_s + min(track.seen_s, SMOOTHING_S)
        track.speed_x += (found[best, 0] - track.x) / over_s
        track.speed_y += (found[best, 1] - track.y) / over_s
        track.x, track.y, found[best, 2] = found[best, 0], found[best, 1], 1
        track.seen_s, track.unseen_s = track.seen_s + track.unseen_s, 0.0
    for index in range(len(found)):
        while unused < MOST_TRACKS and movers.tracks[row, unused].is_used:
            unused += 1
        if unused < MOST_TRACKS and not found[index, 2]:
            track = movers.tracks[row, unused]
            track.x, track.y, track.is_used = found[index, 0], found[index, 1], 1
            track.speed_x = track.speed_y = track.seen_s = track.unseen_s = 0.0


@lean_kernel
def show_threats(movers: Movers, row: int, pose: Pose, out: Singles) -> None:
    """For each command, how near the robot would come to anything that moves. 0 is safe."""
    out.fill(0)
    for k in range(MOST_TRACKS):
        track = movers.tracks[row, k]
        if (
            not track.is_used
            or track.seen_s < TRUSTED_S
            or math.hypot(track.speed_x, track.speed_y) < SLOWEST_M_S
        ):
            continue
        for index in range(len(TIMES_S)):
            seconds = TIMES_S[index]
            x, y = to_frame(pose, track.x + seconds * track.speed_x, track.y + seconds * track.speed_y)
            for command in range(len(out)):
                apart_m = math.sqrt(
                    (movers.ahead_m[index, command] - x) ** 2 + (movers.left_m[index, command] - y) ** 2
                )
                out[command] = max(out[command], 1 - (apart_m - movers.apart_m + SAFE_M_S * seconds) / SAFE_M)
    least = min(out)
    for command in range(len(out)):
        out[command] += (CONTRAST - 1) * (out[command] - least)
