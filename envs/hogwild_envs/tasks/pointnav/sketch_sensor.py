"""PointNav's `sketch` sensor, which is worked out from the agent's other observations."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import ACTIONS
from hogwild_envs.sim.bundle import Flags, SingleRows
from hogwild_envs.sim.planning.sketch import (
    FEATURES,
    GOAL_I,
    NOTES,
    SIDE,
    STEPS,
    new_sketches,
    update_sketches,
)
from hogwild_envs.sim.sensors import LIDAR, SCAN, RangeSensor, Sensor


class SketchSensor(Sensor):
    name = "route"

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(-2, 20, (FEATURES,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Directions along the route on the agent's sketch map, and the route's cost."}


def sketched_from(sensors: Collection[str], config: SimConfig) -> RangeSensor:
    """The sensor whose ranges make the sketch."""
    if config.control != "steps" or not {LIDAR.name, SCAN.name} & set(sensors):
        raise InputError("The sensor sketch needs scan or lidar beside it, and the control to be steps.")
    return LIDAR if LIDAR.name in sensors else SCAN


class Sketcher:
    """A sketch map for each of a batch of agents."""

    def __init__(self, size: int, sensors: Collection[str], config: SimConfig) -> None:
        sensor = sketched_from(sensors, config)
        self.inputs = sensor.name, "goal", "previous_action"
        # A turn shows exactly in the goal's bearing, unless that is noisy.
        turn_rad = math.radians(config.turn_deg) if config.goal_noise_m else 0.0
        self.sketches = new_sketches(size, sensor.fan(config), noise=config.depth_noise, turn_rad=turn_rad)
        self._shapes = size, len(self.sketches.lengths), 2, ACTIONS  # kernels do not check their indices

    def clear(self, rows: Flags) -> None:
        self.sketches.notes[rows, STEPS] = 0

    def update(self, observation: Mapping[str, np.ndarray], rows: Flags, out: SingleRows) -> None:
        ranges, goals, actions = (observation[name] for name in self.inputs)
        if (len(ranges), *ranges.shape[1:], *goals.shape[1:], *actions.shape[1:]) != self._shapes:
            raise InputError(
                "The ranges, the goal or the last action do not have the shapes that the sketch is for."
            )
        update_sketches(self.sketches, ranges, goals, actions, rows, out)

    def next_routes(self, observation: Mapping[str, np.ndarray]) -> SingleRows:
        """`update` for every agent, into a new array."""
        size = len(self.sketches.notes)
        routes = np.zeros((size, FEATURES), np.float32)
        self.update(observation, np.ones(size, np.bool_), routes)
        return routes

    def state(self) -> np.ndarray:
        """All that each agent remembers, as a row of numbers. Zeros begin an episode."""
        size = len(self.sketches.notes)
        return np.hstack([part.reshape(size, -1) for part in self._memory], dtype=np.float32)

    def restore(self, state: np.ndarray) -> None:
        notes, codes, costs = np.split(state, [NOTES, NOTES + SIDE**2], 1)
        cells, most_code = notes[:, GOAL_I:], len(self.sketches.prices) - 1
        if not (0 <= cells.min() <= cells.max() < SIDE and 0 <= codes.min() <= codes.max() <= most_code):
            raise InputError("The state is not one that this model returned. Begin an episode with zeros.")
        for part, values in zip(self._memory, (notes, codes, costs), strict=True):
            part[:] = values.reshape(part.shape)

    @property
    def _memory(self) -> tuple[np.ndarray, ...]:
        return self.sketches.notes, self.sketches.codes, self.sketches.costs
