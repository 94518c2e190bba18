"""What every peer is given: our batched simulator with its compiled features, and our first weights."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from common import SLIDING_SETTINGS
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorWrapper
from torch import Tensor

from hogwild import TrainConfig, builders
from hogwild.config.resolve import resolve
from hogwild.networks.navigation_features import NavigationFeatures
from hogwild.networks.spaces import Spaces
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

SNAPSHOT, SNAPSHOT_SECONDS = "snapshot.pt", 1
WIDTHS_WITHOUT_MEMORY = (128, 96)  # for the actor and for the critic: together, about our GRU's weights


def read_settings() -> SimpleNamespace:
    settings = SimpleNamespace(**json.loads(sys.argv[1]))
    torch.set_num_threads(settings.threads)
    torch.manual_seed(settings.seed)
    return settings


def config_for(model: str, sizes: Sequence[int] | None = None) -> TrainConfig:
    """`sizes` are a recurrent network's widths and then its memory, if not the default's."""
    network: dict[str, Any] = {"network.widths": WIDTHS_WITHOUT_MEMORY} if model == "mlp" else {}
    if sizes:
        network = {"network.widths": tuple(sizes[:-1]), "network.memory": sizes[-1]}
    return resolve({"model": model, **network, **SLIDING_SETTINGS})


def new_model(model: str, sizes: Sequence[int] | None = None) -> Any:
    config = config_for(model, sizes)
    task = builders.build_task(config)
    return builders.model_maker(config, task, task.find_spaces())()


class FeatureEnvs(VectorWrapper):
    """Each observation is the vector that our own network's first layer gets."""

    def __init__(self, count: int, shard: tuple[int, int] = (0, 1)) -> None:
        envs = PointNavVectorEnv(count, autoreset_mode=AutoresetMode.SAME_STEP, copy=False, shard=shard)
        super().__init__(envs)
        shapes = Spaces.of(envs.single_observation_space, envs.single_action_space).shapes
        self._features = NavigationFeatures(shapes, envs.task.embodiment.encodings)
        self.single_observation_space = Box(-np.inf, np.inf, (self._features.size,), np.float32)

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return self._vectors(observation), info

    def step(self, actions: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        for row in np.flatnonzero(truncated):
            last = {name: values[None] for name, values in info["final_obs"][row].items()}
            info["final_obs"][row] = self._vectors(last)[0]
        return self._vectors(observation), reward, terminated, truncated, info

    def _vectors(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        vectors = np.empty((len(observation["goal"]), self._features.size), np.float32)
        self._features.write(observation, vectors)
        return vectors


class Snapshots:
    """Writes the step count and weights for the runner, once a second."""

    def __init__(self, weights: Callable[[], Mapping[str, Tensor]]) -> None:
        self._weights, self._due = weights, 0.0

    def offer(self, env_steps: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + SNAPSHOT_SECONDS
            partial = Path(f"{os.getpid()}.partial")
            torch.save({"env_steps": int(env_steps), "model": dict(self._weights())}, partial)
            partial.replace(SNAPSHOT)
