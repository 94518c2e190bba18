"""Keeps a survey of the agents of any built-in task."""

import math

import numpy as np

from hogwild_envs.sim.bundle import DoubleRows, Flags, SingleRows, lean_kernel
from hogwild_envs.sim.mapping import RANGE_M
from hogwild_envs.sim.rays import Fan, cast, scan_fan
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.rules import Rules
from hogwild_envs.tasks.explore.survey import REWARD_TERMS, Survey

RAYS = 64  # of its own, so that no score depends on the agent's sensors


def survey_fan(hfov_deg: float) -> Fan:
    return scan_fan(RAYS, hfov_deg, RANGE_M + 0.01)  # just beyond the range, where nothing is a hit


class Surveyor:
    """An `Observer`. `terms` holds the rewards of the latest step, and a restart leaves them as they are.

    A game on another simulator has `depth_rows(rays, max_depth_m)`, which returns its own `_read_views`.
    """

    def __init__(self, game: Rules) -> None:
        size = len(game.batch.done)
        self._game, self._fan = game, survey_fan(game.config.hfov_deg)
        self._depths_m, self._poses = np.zeros((size, RAYS), np.float32), np.zeros((size, 3))
        outside = getattr(game, "depth_rows", None)
        self._read = outside(RAYS, self._fan.max_depth_m) if outside else self._read_views
        self.survey = Survey(size, hfov_deg=game.config.hfov_deg)
        self.terms = {name: np.zeros(size) for name in REWARD_TERMS}

    def began(self, rows: Flags) -> None:
        self.survey.clear(rows)
        self._look(rows)

    def stepped(self, rows: Flags) -> None:
        self._look(rows)
        for name, values in self.survey.terms.items():
            np.multiply(values, rows, out=self.terms[name])

    def _look(self, rows: Flags) -> None:
        self._read(rows, self._depths_m, self._poses)
        self.survey.update(self._depths_m, self._poses, rows)

    def _read_views(self, rows: Flags, depths_m: SingleRows, poses: DoubleRows) -> None:
        _true_views(self._game.batch, self._fan, rows, depths_m, poses)


@lean_kernel
def _true_views(batch: Batch, fan: Fan, rows: Flags, depths_m: SingleRows, poses: DoubleRows) -> None:
    for row in range(len(rows)):
        if rows[row]:
            agent = batch.agents[row]
            cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
            cast(batch.levels[agent.slot].obstacles, fan, agent.x, agent.y, cos, sin, depths_m[row])
            poses[row, 0], poses[row, 1], poses[row, 2] = agent.x, agent.y, agent.heading_rad
