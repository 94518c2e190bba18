"""Random places on a floor and along its walls."""

import math
from random import Random

import numpy as np
import shapely

from hogwild_envs.scenes.generator.untidy.draft import Draft
from hogwild_envs.scenes.generator.untidy.shapes import Spot
from hogwild_envs.scenes.polygons import sides_of

_BATCH = 64


class Sites:
    def __init__(self, random: Random, draft: Draft) -> None:
        self.floor = draft.floor()
        shapely.prepare(self.floor)
        self._random = random
        sides = sides_of(draft.rings)
        self._sides = sides.tolist()
        self._starts, self._steps = sides[:, :2].T, (sides[:, 2:] - sides[:, :2]).T
        self._ends_m = np.cumsum(np.hypot(*self._steps)).tolist()
        self._spare: list[list[float]] = []
        x0, y0, x1, y1 = self._sides[int(np.argmax(np.hypot(*self._steps).round(6)))]
        self.yaw_rad = math.atan2(y1 - y0, x1 - x0)  # of the longest wall

    def by_wall(self) -> Spot:
        x0, y0, x1, y1 = self._random.choices(self._sides, cum_weights=self._ends_m)[0]
        share = self._random.random()
        return Spot(x0 + share * (x1 - x0), y0 + share * (y1 - y0), math.atan2(y1 - y0, x1 - x0))

    def in_the_open(self) -> Spot:
        """It faces as the walls do."""
        while not self._spare:
            x0, y0, x1, y1 = self.floor.bounds
            uniform = self._random.uniform
            points = np.array([(uniform(x0, x1), uniform(y0, y1)) for _ in range(_BATCH)])
            self._spare = points[shapely.contains_xy(self.floor, points)].tolist()
        x, y = self._spare.pop()
        return Spot(x, y, self.yaw_rad)

    def ahead_m(self, spot: Spot) -> float:
        """How far the next wall is along the spot's y axis, not counting one that it stands on."""
        dx, dy = -math.sin(spot.yaw_rad), math.cos(spot.yaw_rad)
        x, y = self._starts[0] - spot.x, self._starts[1] - spot.y
        step_x, step_y = self._steps
        with np.errstate(divide="ignore", invalid="ignore"):
            cross = dx * step_y - dy * step_x
            distance_m, share = (x * step_y - y * step_x) / cross, (x * dy - y * dx) / cross
        return float(distance_m.min(where=(distance_m > 0.001) & (share >= 0) & (share <= 1), initial=np.inf))
