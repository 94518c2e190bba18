"""A robot as policy.json describes it, and how soon each of its commands would end in contact."""

from __future__ import annotations

import functools
import json
import math
from typing import Any, Mapping

import numpy as np

from hogwild_driver.geometry import Footprint, arc_ends
from hogwild_driver.scans import MIDDLES, Lidar, Mount

SIGHT_M = 5.0  # a policy is shown nothing farther, however far its lidar reaches
HORIZON_S, LEAST_HORIZON_M = 1.5, 1.0
MARGIN_M = 0.02  # counts as contact, for a point that is at least twice as far to begin with
NEVER = 255  # a time to contact, in parts of the horizon
BINS = 64  # of the gap along a sector, finer as it shrinks


def horizon_m(max_speed_m_s: float) -> float:
    """How far ahead contact is foreseen, at the top speed."""
    return max(HORIZON_S * max_speed_m_s, LEAST_HORIZON_M)


def bin_middles(lidar: complex, extents_m: np.ndarray, max_speed_m_s: float) -> np.ndarray:
    """[SECTORS * BINS] places, from the footprint's edge out to the horizon."""
    ranges_m = extents_m[:, None] + horizon_m(max_speed_m_s) * ((np.arange(BINS) + 0.5) / BINS) ** 2
    return (lidar + ranges_m * MIDDLES[:, None]).ravel()


class Robot:
    """Speeds are in m/s and rad/s."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        base, lidar = description["base"], description["lidar"]
        self.footprint = Footprint(base["radius_m"], base["footprint_m"])
        self.lidar = Lidar(
            mount=Mount(*(lidar[name] for name in Mount._fields)),
            arc_rad=math.radians(lidar["arc_deg"]),
            beams=lidar["beams"],
            min_range_m=lidar["min_range_m"],
            sight_m=min(lidar["max_range_m"], SIGHT_M),
        )
        self.period_s: float = 1 / base["control_hz"]
        self.latency_s: float = base["latency_s"]
        self.max_speed: float = base["max_speed_m_s"]
        self.acceleration: float = base["acceleration_m_s2"]
        self.turn_acceleration: float = base["turn_acceleration_rad_s2"]
        self.success_m: float = description["episode"]["success_m"]
        most = np.array([self.max_speed, base["max_turn_rad_s"]])
        least = (0 - base["max_reverse_m_s"], -most[1])
        self.commands = np.clip(description["actions"]["commands"], least, most)  # which were rounded
        self.turn_scale = float(self.commands[:, 1].max())
        from_middle_rad = np.angle(MIDDLES * np.exp(-1j * math.radians(lidar["yaw_deg"])))
        self.is_outside_arc = np.abs(from_middle_rad) > self.lidar.arc_rad / 2  # for each sector
        self.extents_m = self.footprint.extents(self.lidar.mount.place, MIDDLES)

    @functools.cached_property
    def contact_times(self) -> np.ndarray:
        """[SECTORS * BINS, commands]: when the footprint would reach each bin, if a command were held."""
        places = bin_middles(self.lidar.mount.place, self.extents_m, self.max_speed)
        gaps_m = self.footprint.gaps(places)
        return np.stack([self._contact_times(places, gaps_m, *command) for command in self.commands], axis=1)

    def _contact_times(self, places: np.ndarray, gaps_m: np.ndarray, speed: float, turn: float) -> np.ndarray:
        horizon_s, gaps_m = horizon_m(self.max_speed) / self.max_speed, gaps_m.copy()
        margins_m, seconds = np.minimum(MARGIN_M, gaps_m / 2), np.zeros(len(places))
        closing = np.abs(speed + 1j * turn * places) + 1e-12  # a place's speed, as the robot sees it
        going = np.flatnonzero(gaps_m > margins_m)
        while len(going):
            seconds[going] += (gaps_m[going] - margins_m[going] + 0.004) / closing[going]
            going = going[seconds[going] < horizon_s]
            turned_rad = turn * seconds[going]
            seen = (places[going] - arc_ends(speed * seconds[going], turned_rad)) * np.exp(-1j * turned_rad)
            gaps_m[going] = self.footprint.gaps(seen)
            going = going[gaps_m[going] > margins_m[going]]
        return (NEVER * np.minimum(seconds / horizon_s, 1.0)).astype(np.uint8)


@functools.lru_cache(maxsize=4)
def described_robot(description: str) -> Robot:
    """Drivers share it, as its table of times is slow to make."""
    return Robot(json.loads(description))
