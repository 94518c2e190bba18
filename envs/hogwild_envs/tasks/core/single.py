"""A task as a single Gymnasium environment."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import SceneSource
from hogwild_envs.tasks.core.commands import COMMAND
from hogwild_envs.tasks.core.spaces import Observation
from hogwild_envs.tasks.core.vector import RENDERING, NavigationVectorEnv, check_options


class NavigationEnv(gymnasium.Env):
    """A batch of one, with the arguments of `vector`. The last step's info has the metrics.

    Stepping on after the end of an episode starts another, as Gymnasium's vector environments do.
    """

    vector: ClassVar[type[NavigationVectorEnv]]
    metadata = dict(RENDERING)  # noqa: RUF012

    def __init__(
        self, scenes: SceneSource = None, *, render_mode: str | None = None, **settings: Any
    ) -> None:
        self._envs = self.vector(1, scenes, copy=False, render_mode=render_mode, **settings)
        self.config = self._envs.config
        self.render_mode = render_mode
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        check_options(options, known=())
        super().reset(seed=seed)
        self._envs.np_random = self.np_random
        return _first(self._envs.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action).ravel()
        if self.config.control == "velocity":
            if actions.size != 2:
                raise InputError(f"The command has shape {np.shape(action)}; give {COMMAND}.")
            actions = actions[None]
        observation, rewards, terminated, truncated, infos = self._envs.step(actions)
        info = {name: float(infos[name][0]) for name in self.vector.rules.metrics} if infos else {}
        return _first(observation), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self._envs.render()
        return frames and frames[0]


def _first(observation: Observation) -> Observation:
    return {name: values[0].copy() for name, values in observation.items()}
