"""`--task none`: the engine alone, for a model and an algorithm that bring their own data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from gymnasium.spaces import Discrete
from torch import nn

from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Policy
from hogwild.networks.spaces import Spaces
from hogwild.tasks.gymnasium.task import refuse_navigation_settings
from hogwild_envs.errors import InputError

NO_ENVIRONMENT = "--task none has no environment, and so no policy. Open its model with hogwild.load_model."


class NoTask:
    metrics: tuple[str, ...] = ()
    greedy = True
    test_episodes = 0

    @staticmethod
    def defaults(config: TrainConfig) -> Mapping[str, Any]:
        if ":" not in (config.algo or "") or ":" not in (config.model or ""):
            raise InputError(
                "--task none trains your own model on your own data. Give --model module:Class and "
                "--algo module:function, or choose another --task."
            )
        return {"steps": 1_000_000, "lr": 1e-3, "optimizer": {"kind": "adam", "schedule": "linear"}}

    def __init__(self, config: TrainConfig) -> None:
        refuse_navigation_settings(config)

    def batch_size(self, active_workers: int) -> int:
        return 1

    def find_spaces(self) -> Spaces:
        return Spaces({}, Discrete(1))

    def features(self, spaces: Spaces) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def prepare_model(self, model: nn.Module) -> None:
        pass

    def training_envs(self) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        raise InputError(NO_ENVIRONMENT)
