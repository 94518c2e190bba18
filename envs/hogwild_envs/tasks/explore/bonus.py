"""The rewards for exploring, reported beside any navigation task's own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from hogwild_envs.errors import InputError, suggest
from hogwild_envs.tasks.core.vector import NavigationVectorEnv
from hogwild_envs.tasks.explore.survey import REWARD_TERMS
from hogwild_envs.tasks.explore.surveyor import Surveyor

__all__ = ["REWARD_TERMS", "with_exploration"]


class _WithTerms(VectorWrapper):
    def __init__(self, envs: VectorEnv, terms: Mapping[str, np.ndarray]) -> None:
        super().__init__(envs)
        self._terms = terms

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        return observation, reward, terminated, truncated, {**info, "reward_terms": self._terms}

    def __getattr__(self, name: str) -> Any:
        """Gymnasium's wrappers hide the rest, such as `cache_stats`."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)


def with_exploration(envs: VectorEnv, terms: Sequence[str] = REWARD_TERMS) -> VectorEnv:
    """Wrap before the first reset. Each step's `info["reward_terms"]` then has an array for each of `terms`.

    The next step overwrites those arrays. Environments on another simulator offer `exploration_terms()`.
    """
    for name in terms:
        if name not in REWARD_TERMS:
            raise InputError(f"There is no exploration reward {name!r}. {suggest(name, REWARD_TERMS)}")
    inner = envs.unwrapped
    if offered := getattr(inner, "exploration_terms", None):
        values = offered()
    elif isinstance(inner, NavigationVectorEnv):
        surveyor = Surveyor(inner.game)
        inner.observers.append(surveyor)
        values = surveyor.terms
    else:
        raise InputError(
            f"The rewards {', '.join(REWARD_TERMS)} need an agent in a building, and {type(inner).__name__} "
            "has none. Use a navigation task, or the reward curiosity."
        )
    return _WithTerms(envs, {name: values[name] for name in terms})
