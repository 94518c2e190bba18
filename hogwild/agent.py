"""`hogwild.load_policy`: a trained policy for one robot or one environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from hogwild.engine.protocols import Policy
from hogwild.networks.spaces import SINGLE_KEY, ObservationReader, Spaces
from hogwild.runs.restore import load_weights
from hogwild.runs.shelf import find_checkpoint
from hogwild.tasks import catalogue
from hogwild_envs.errors import InputError


class Agent:
    """Call `reset` before each episode, then `act` with each observation."""

    def __init__(self, policy: Policy, spaces: Spaces, seed: int | None) -> None:
        self._policy, self._spaces, self._shapes = policy, spaces, spaces.shapes
        self._read = ObservationReader(gym_spaces.Dict(list(spaces.parts.items())))
        self._random = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        self._state = self._policy.initial_state(1)

    def act(self, observation: Any) -> Any:
        """Take one observation as the environment gives it, and return its action."""
        batch = self._read({name: [self._part(observation, name)] for name in self._shapes})
        actions, self._state = self._policy.act(
            batch, self._state, self._random.random((1, self._policy.noise_size))
        )
        return actions[0].item() if isinstance(self._spaces.action, gym_spaces.Discrete) else actions[0]

    def _part(self, observation: Any, name: str) -> np.ndarray:
        space = self._spaces.parts[name]
        try:
            if name != SINGLE_KEY or isinstance(observation, Mapping):
                for key in [name] if name in observation else name.split("/"):
                    observation = observation[key if isinstance(observation, Mapping) else int(key)]
            part = np.asarray(observation).reshape(space.shape or ())
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The observation needs {name!r}, of shape {space.shape}.") from None
        if not np.isfinite(part).all():
            raise InputError(
                f"The observation's {name!r} holds NaN or infinity. Replace those readings first."
            )
        return part


def load_policy(
    path: str | os.PathLike[str], *, greedy: bool | None = None, seed: int | None = None
) -> Agent:
    """Load a checkpoint, or a run folder's latest.

    By default it acts as in evaluation: navigation policies sample, from `seed`, and others are greedy.
    """
    found = find_checkpoint(Path(path))
    config = found[1].train_config()
    task, spaces = catalogue.build_task(config), Spaces.from_description(found[1].spaces)
    model = catalogue.model_maker(config, task, spaces)()
    load_weights(*found, model)
    return Agent(
        catalogue.build_policy(model, spaces, greedy=task.greedy if greedy is None else greedy), spaces, seed
    )
