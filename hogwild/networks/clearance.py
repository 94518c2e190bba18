"""Whether a step would collide, worked out from a fan of ranges, for each of the nearest headings.

Without sliding, a step that grazes a corner by a centimetre goes nowhere. A small network learns that
geometry slowly and roughly from the ranges alone, so it is given the answer for what the rays show.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hogwild_envs.config import SimConfig
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.sensors import RangeSensor

TURNS = 4  # either way
HEADINGS = 2 * TURNS + 1
ROOMY_M, BAND_M = 0.06, 0.05  # a feature is 0 with this much room beside the body, and gains 1 for each band
_BEHIND = 1e4  # puts what a step moves away from far to the side


@dataclass(frozen=True, eq=False)
class Clearance:
    """The tables are [rays, HEADINGS], from right to left: where a reading of 1 ends, in a step's frame."""

    sensor: str
    along: np.ndarray
    aside: np.ndarray
    step_m: float
    roomy_m: float  # from the line of the step

    @classmethod
    def of(cls, sensor: RangeSensor, config: SimConfig) -> Self:
        headings_rad = math.radians(config.turn_deg) * np.arange(-TURNS, TURNS + 1)
        ends = sensor.fan(config).directions[:, None] * np.exp(-1j * headings_rad)
        along, aside = np.array([ends.real, np.where(ends.real > 0, ends.imag, _BEHIND)], np.float32)
        return cls(sensor.name, along, aside, config.forward_m, config.radius_m + ROOMY_M)

    @property
    def tables(self) -> tuple[Any, ...]:
        """For `write_clearance`."""
        return self.along, self.aside, self.step_m, self.roomy_m

    def features(self, readings: Tensor) -> Tensor:
        """From 0 to 2: how far the nearest hit reaches into the room that the step needs."""
        along, aside = (readings[:, :, None] * readings.new_tensor(table) for table in self.tables[:2])
        least_m2 = ((along - self.step_m).relu().square() + aside.square()).amin(1)
        return torch.clamp((self.roomy_m - (least_m2 + 1e-12).sqrt()) / BAND_M, 0, 2)


NO_TABLES = (*np.zeros((2, 0, 0), np.float32), 0.0, 0.0)  # with these, `write_clearance` writes nothing


@kernel(fastmath=FAST_MATH, _nrt=False)
def write_clearance(tables: tuple[Any, ...], readings: np.ndarray, first: int, out: np.ndarray) -> None:
    """The compiled twin of `Clearance.features`, which writes the columns of `out` from `first` on."""
    along, aside, step_m, roomy_m = tables
    step, roomy, zero = np.float32(step_m), np.float32(roomy_m), np.float32(0)
    for row in range(len(readings) if len(along) else 0):
        for heading in range(HEADINGS):
            out[row, np.uint64(first + heading)] = roomy * roomy
        for ray in range(len(along)):
            reading = readings[row, ray]
            if reading < step + roomy:  # a ray is at least as long as its reading
                for heading in range(HEADINGS):
                    beyond = max(reading * along[ray, heading] - step, zero)
                    column, beside = np.uint64(first + heading), reading * aside[ray, heading]
                    out[row, column] = min(out[row, column], beyond * beyond + beside * beside)
        for heading in range(HEADINGS):
            column = np.uint64(first + heading)
            out[row, column] = min(max((roomy - np.sqrt(out[row, column])) / np.float32(BAND_M), zero), 2)
