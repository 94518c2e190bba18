"""A robot's environments and fixed episodes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hogwild_driver.costmap import ROUTE_CELLS
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import load_profile
from hogwild_envs.scenes.cluttered import with_clutter
from hogwild_envs.scenes.library import SceneSource, open_scenes
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.sensors import Observation
from hogwild_envs.tasks.core.environments import NavigationEnv, NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.robot.config import ROBOT_SCENES, DriveConfig, WorldConfig
from hogwild_envs.tasks.robot.perception import route_ahead
from hogwild_envs.tasks.robot.rules import RobotRules

LAYOUTS = 64  # of clutter, for each scene that is trained in


class RobotVectorEnv(NavigationVectorEnv):
    """`robot` is a built-in name or a profile's file. `world` and `drive` are dicts of those settings."""

    rules = RobotRules
    task: RobotRules

    def __init__(
        self, num_envs: int, scenes: SceneSource = None, *, robot: str | Path | None = None, **setup: Any
    ) -> None:
        settings = setup.pop("settings", None) or self.rules.default_settings
        if robot is not None:
            settings = dataclasses.replace(settings, profile=load_profile(robot))
        for name, kind in (("world", WorldConfig), ("drive", DriveConfig)):
            if isinstance(setup.get(name), Mapping):
                setup[name] = kind(**setup[name])
        unread = {"max_episode_steps", *vars(self.rules.default_config)}.difference(self.rules.settings_read)
        for name in unread.intersection(setup):
            raise InputError(
                f"{name} has no effect on a robot, whose profile and `drive` settings decide that."
            )
        library = open_scenes(f"{ROBOT_SCENES}train" if scenes is None else scenes)
        library = with_clutter(library, setup.get("world", settings.world).clutter, LAYOUTS)
        super().__init__(num_envs, library, settings=settings, **setup)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """A seed also forgets how well the robots have done, on which the cost of contact depends."""
        result = super().reset(seed=seed, options=options)
        if seed is not None:
            self.task.world.skill[0] = 0.0
        return result


class RobotEnv(NavigationEnv):
    vector = RobotVectorEnv


class Moment(NamedTuple):
    """For pictures. Places around the robot are complex: ahead + 1j * left."""

    returns: np.ndarray  # of its latest scan
    route: np.ndarray  # on its own map
    people: Floats  # [N, 3]: x and y in the scene, and whether each gives way
    command: tuple[float, ...]  # the latest


class RobotEpisodes(FixedEpisodes):
    rules = RobotRules
    task: RobotRules

    def moment(self, row: int) -> Moment:
        world = self.task.world
        lidars, crowds, route = world.lidars, world.bases.crowds, np.zeros((ROUTE_CELLS, 2))
        ends = (lidars.ahead + 1j * lidars.left)[np.isfinite(ranges_m := lidars.ranges_m[row])]
        people = crowds.people[row, : crowds.counts[row]]
        return Moment(
            returns=complex(lidars.x_m, lidars.y_m) + ranges_m[np.isfinite(ranges_m)] * ends,
            route=route[: route_ahead(world.percepts, row, route)] @ (1, 1j),
            people=np.stack([people["x"], people["y"], people["gives_way"]], 1),
            command=tuple(world.bases.sent[row, :2].tolist()),
        )

    def verdict(self, row: int) -> tuple[str, bool]:
        outcome = self.task.outcome(row)
        ending = (
            "arrived in" if outcome["success"] else "contact after" if outcome["contact"] else "timed out at"
        )
        return f"{ending} {outcome['time_s']:.1f} s", bool(outcome["success"])
