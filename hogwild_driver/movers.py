"""Finding things of a person's size in a robot's scans, following them, and foreseeing how near they come.

Places and velocities are in the frame of the robot's dead reckoning.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hogwild_driver.geometry import Pose, arc_ends

PERSON_RADIUS_M = 0.2
MOST_TRACKS, MOST_FOUND = 16, 64
WATCHED_M = 4.0
# Neighbouring returns this close, plus this share of their range, are one thing.
JOIN_M, JOIN_SHARE = 0.1, 0.07
WIDTH_M = 0.15, 0.55  # of what may be a person
DEPTH_M = 0.15  # of its centre, behind its returns
GATE_M, FASTEST_M_S = 0.12, 1.5  # how far from its expected place it is still recognised
SMOOTHING_S, TRUSTED_S, KEPT_S = 0.3, 0.35, 0.5  # of a speed; before that counts; without being seen
SLOWEST_M_S = 0.25
TIMES_S = np.linspace(0.25, 2.5, 10)  # that are foreseen
DODGE_S, DODGE_M_S = 0.5, 0.4
SAFE_M, SAFE_M_S = 0.25, 0.05  # a pass this wide is no threat; and a later one counts as wider
CONTRAST = 2.0  # by which the differences between commands are shown larger


def dodges(commands: np.ndarray) -> np.ndarray:
    """[TIMES_S, commands]: where the robot would be, if it turned for a moment and then went straight."""
    (speeds, turns), turning_s = commands.T, np.minimum(TIMES_S, DODGE_S)[:, None]
    onward = np.where((turns != 0) & (speeds >= 0), np.maximum(speeds, min(speeds.max(), DODGE_M_S)), speeds)
    turned_rad = turning_s * turns
    straight = (TIMES_S[:, None] - turning_s) * onward * np.exp(1j * turned_rad)
    return arc_ends(turning_s * speeds, turned_rad) + straight


@dataclass
class Track:
    place: complex
    velocity: complex = 0j
    seen_s: float = 0.0
    unseen_s: float = 0.0


class Movers:
    def __init__(self, commands: np.ndarray, reach_m: float) -> None:
        self._dodges, self._apart_m = dodges(commands), reach_m + PERSON_RADIUS_M
        self._tracks: list[Track | None] = [None] * MOST_TRACKS

    @property
    def moving(self) -> list[Track]:
        return [track for track in self._tracks if track and abs(track.velocity) >= SLOWEST_M_S]

    def follow(self, ranges_m: np.ndarray, places: np.ndarray, pose: Pose, elapsed_s: float) -> None:
        """`ranges_m` go all the way round, and `places` are where they end, in the robot's frame."""
        found = [pose.from_frame(place) for place in _find(ranges_m, places)[:MOST_FOUND]]
        for slot, track in enumerate(self._tracks):
            if track is None:
                continue
            track.place += elapsed_s * track.velocity
            track.unseen_s += elapsed_s
            apart_m = [abs(place - track.place) for place in found]
            if min(apart_m, default=math.inf) < GATE_M + FASTEST_M_S * elapsed_s:
                place = found.pop(apart_m.index(min(apart_m)))
                track.velocity += (place - track.place) / (track.unseen_s + min(track.seen_s, SMOOTHING_S))
                track.place, track.seen_s, track.unseen_s = place, track.seen_s + track.unseen_s, 0.0
            elif track.unseen_s >= KEPT_S:
                self._tracks[slot] = None
        unused = [slot for slot, track in enumerate(self._tracks) if track is None]
        for slot, place in zip(unused, found):
            self._tracks[slot] = Track(place)

    def threats(self, pose: Pose) -> np.ndarray:
        """For each command, how near the robot would come to anything that moves. 0 is safe."""
        threats = np.zeros(self._dodges.shape[1])
        for track in (track for track in self.moving if track.seen_s >= TRUSTED_S):
            apart_m = np.abs(self._dodges - pose.to_frame(track.place + TIMES_S * track.velocity)[:, None])
            nearest_m = (apart_m + SAFE_M_S * TIMES_S[:, None]).min(axis=0) - self._apart_m
            threats = np.maximum(threats, 1 - nearest_m / SAFE_M)
        return threats + (CONTRAST - 1) * (threats - threats.min())


def _find(ranges_m: np.ndarray, places: np.ndarray) -> list[complex]:
    """The centres of runs of returns that stand in front of what is on both sides of them."""
    sectors = len(ranges_m)
    before, after = np.arange(-1, sectors - 1), np.arange(1 - sectors, 1)
    within_m, is_return = JOIN_M + JOIN_SHARE * ranges_m, ranges_m < np.inf
    to_next_m = np.where(is_return & is_return[after], np.abs(places[after] - places), np.inf)
    starts = (ranges_m < np.minimum(WATCHED_M, ranges_m[before])) & (to_next_m[before] >= within_m)
    joins_next, is_in_front = (to_next_m < within_m).tolist(), (ranges_m < ranges_m[after]).tolist()
    points, found = places.tolist(), []
    for first in np.flatnonzero(starts).tolist():
        last, size, total, width_m = first, 1, points[first], 0.0
        while width_m < WIDTH_M[1] and size < sectors and joins_next[last]:
            last, size = (last + 1) % sectors, size + 1
            total, width_m = total + points[last], abs(points[last] - points[first])
        if is_in_front[last] and WIDTH_M[0] < width_m < WIDTH_M[1]:
            found.append(total * (1 / size + DEPTH_M / math.sqrt(abs(total) ** 2 + 1e-9)))
    return found
