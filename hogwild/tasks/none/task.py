"""A task with no environment."""

from pathlib import Path
from typing import NoReturn

from gymnasium.spaces import Discrete

from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Baselines, Task
from hogwild_envs.errors import InputError

NO_ENVIRONMENT = "--task none has no environment, and so no policy. Open its model with hogwild.load_model."


class NoTask(Task):
    metrics: tuple[str, ...] = ()
    greedy = True
    test_episodes = 0

    def __init__(self, config: TrainConfig) -> None:
        if ":" not in (config.model or ""):
            raise InputError(
                "--task none trains your own model on your own data. Give --model module:Class and "
                "--algo module:function, or choose another --task."
            )

    def batch_size(self, active_workers: int) -> int:
        return 1

    def find_spaces(self) -> Spaces:
        return Spaces({}, Discrete(1))

    def features(self, spaces: Spaces) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def training_envs(self) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NoReturn:
        raise InputError(NO_ENVIRONMENT)

    def baselines(self) -> Baselines:
        raise InputError(NO_ENVIRONMENT)
