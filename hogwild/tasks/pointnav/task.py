"""PointNav on the built-in simulator."""

import dataclasses

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.networks.clearance import Clearance
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import build_navigation_features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.navigation.rollout import fused_rollout_for
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.task import Baselines
from hogwild_envs.config import CAMERAS, MAP, SKETCH
from hogwild_envs.sim.sensors import LIDAR, SCAN
from hogwild_envs.tasks import pointnav
from hogwild_envs.tasks.pointnav.baselines import baselines_for
from hogwild_envs.tasks.pointnav.own_map import range_sensor_among

MANY_SCENES, LONG_VISIT_STEPS = 1000, 64_000  # a smaller set keeps short visits, so that a run sees it all


class PointNav(NavigationTask):
    training_class = pointnav.PointNavVectorEnv
    episodes_class = pointnav.PointNavEpisodes
    has_pretrained = True
    baseline_needs = {  # noqa: RUF012
        "replan": "replan takes fixed steps, and maps with its own ranges. Give it --sim.control steps, "
        "and --sensors scan, lidar or a level depth camera.",
        "dwa": "dwa drives a real robot. Give --robot a name, such as turtlebot3, or a profile's file.",
    }

    def features(self, spaces: Spaces) -> Features:
        clearance = None
        if self._network.clearance:
            clearance = Clearance.of(SCAN if SCAN.name in self.embodiment.shown else LIDAR, self._sim)
        return build_navigation_features(
            spaces, self._network, self.embodiment.encodings, clearance=clearance
        )

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), fused_rollout_for=fused_rollout_for)

    def visit_steps(self, scenes: int) -> int | None:
        """Plain steps are so cheap that loading scenes would otherwise take a twentieth of the time."""
        is_plain = self._backend.has_levels and {MAP, SKETCH, *CAMERAS}.isdisjoint(self.embodiment.chosen)
        return LONG_VISIT_STEPS if is_plain and scenes >= MANY_SCENES else None

    def baselines(self) -> Baselines:
        can_map = range_sensor_among(self.embodiment.chosen, self._sim)
        makers = baselines_for(self.embodiment.body)
        return {name: make for name, make in makers.items() if name != "replan" or can_map}
