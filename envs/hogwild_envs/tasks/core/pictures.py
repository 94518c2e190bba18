"""Top-down frames of an episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Floats

PIXELS = 512
KEPT_BACKGROUNDS = 20
AGENT_COLOUR = (31, 111, 235)
GOAL_COLOUR = (214, 48, 49)


class TopDownRenderer:
    def __init__(self, library: SceneLibrary, config: SimConfig) -> None:
        self._library = library
        self._config = config
        self._backgrounds: dict[int, Any] = {}

    def frame(self, scene_index: int, agent: Any, goals: Floats) -> NDArray[np.uint8]:
        """[PIXELS, PIXELS, 3]: the scene, the goals [K, 2], and the agent with its heading."""
        from hogwild_envs.scenes.drawing import draw_scene  # workers that never draw skip loading Pillow

        if scene_index not in self._backgrounds:
            if len(self._backgrounds) == KEPT_BACKGROUNDS:
                del self._backgrounds[next(iter(self._backgrounds))]
            self._backgrounds[scene_index] = draw_scene(self._library.load(scene_index), pixels=PIXELS)
        canvas = self._backgrounds[scene_index].copy()
        visible_m = 4 / canvas.pixels_per_m
        radius_m = max(self._config.radius_m, visible_m)
        position = np.array([agent["x"], agent["y"]])
        facing = np.array([np.cos(agent["heading_rad"]), np.sin(agent["heading_rad"])])
        for goal in goals:
            canvas.disc(goal, max(self._config.success_m, visible_m), GOAL_COLOUR)
        canvas.disc(position, radius_m, AGENT_COLOUR)
        canvas.line([position, position + 3 * radius_m * facing], AGENT_COLOUR)
        return canvas.array()
