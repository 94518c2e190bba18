"""From a config to a task, a model and an algorithm."""

import dataclasses
import math
from collections.abc import Callable

from torch import nn

from hogwild.config.run import TrainConfig, flag
from hogwild.config.typed import filled, plain
from hogwild.engine.devices import OnDevices, gpus_for
from hogwild.engine.protocols import Algorithm, ModelWithPolicy, Policy
from hogwild.networks.actor_critic import ModelPolicy
from hogwild.networks.distributions import distribution_for
from hogwild.networks.spaces import Spaces
from hogwild.tasks.eqa.task import Eqa
from hogwild.tasks.explore.task import Explore
from hogwild.tasks.gymnasium.task import GymnasiumTask
from hogwild.tasks.navigation.backend import on_backend
from hogwild.tasks.none.task import NoTask
from hogwild.tasks.objectnav.task import ObjectNav
from hogwild.tasks.pairs import check_pair
from hogwild.tasks.pointnav.task import PointNav
from hogwild.tasks.recipes import Recipe, a3c, dqn, efficientzero, imitation, own, ppo, sac
from hogwild.tasks.task import Task
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError

TASKS: dict[str, type[Task]] = {
    "pointnav": PointNav,
    "objectnav": ObjectNav,
    "eqa": Eqa,
    "explore": Explore,
}
RECIPES: dict[str, Recipe] = {
    "a3c": a3c,
    "imitation": imitation,
    "ppo": ppo,
    "dqn": dqn,
    "rainbow": dqn,
    "sac": sac,
    "svg": sac,
    "efficientzero": efficientzero,
}
# Sections of the config that only some algorithms read.
READERS = {
    "a3c": ("a3c", "imitation"),
    "imitation": ("imitation",),
    "ppo": ("ppo",),
    "replay": ("dqn", "rainbow", "sac", "svg", "efficientzero"),
    "dqn": ("dqn", "rainbow"),
    "sac": ("sac", "svg"),
    "svg": ("svg",),
    "efficientzero": ("efficientzero",),
}
SCENE_CACHE_MB = 16.0
ACTIVE_WORKERS_PER_GRADIENT = 4  # so a gradient is never much more than this many optimizer steps old
LOOK_AHEAD = {("pointnav", "a3c"): 3.0}  # where it has been measured to help


def task_type(name: str) -> type[Task]:
    return NoTask if name == "none" else TASKS.get(name, GymnasiumTask)


def with_defaults(config: TrainConfig) -> TrainConfig:
    """Fill in the tuned values; those that depend on the machine stay unset."""
    task, steps = task_type(config.task), config.steps
    config = filled(config, {"algo": task.defaults(config).get("algo", "a3c")})
    check_pair(config)
    unread = _unread_sections(config)
    _check_unset(config, unread)
    config = filled(config, _recipe(config).defaults(config))
    config = filled(
        config, {name: part for name, part in task.defaults(config).items() if name not in unread}
    )
    config = filled(config, {"cache_mb": SCENE_CACHE_MB})
    if config.task in TASKS:
        config = filled(config, {"sim": plain(SimConfig(**plain(config.sim)))})
    return config if config.minutes is None else dataclasses.replace(config, steps=steps)


def build_task(config: TrainConfig) -> Task:
    return on_backend(task_type(config.task), config)(config)


def gradients_per_step(config: TrainConfig, active_workers: int) -> int:
    return config.gradients_per_step or math.ceil(active_workers / ACTIVE_WORKERS_PER_GRADIENT)


def look_ahead(config: TrainConfig, active_workers: int) -> float:
    if config.look_ahead is not None:
        return config.look_ahead
    is_stale = 1 < gradients_per_step(config, active_workers) < active_workers
    return LOOK_AHEAD.get((config.task, config.algo or ""), 0.0) if is_stale else 0.0


def build_algorithm(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> Algorithm:
    if gpus := gpus_for(config.device):
        config = dataclasses.replace(config, fused=False)
    algorithm = _recipe(config).build(config, task, spaces, active_workers)
    return OnDevices(algorithm, gpus) if gpus else algorithm


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    """A function that children can be sent."""
    return _recipe(config).model_maker(config, task, spaces)


def build_policy(model: nn.Module, spaces: Spaces, *, greedy: bool) -> Policy:
    if isinstance(model, ModelWithPolicy):
        return model.own_policy(greedy=greedy)
    return ModelPolicy(model, distribution_for(spaces.action), greedy=greedy)


def _unread_sections(config: TrainConfig) -> list[str]:
    by_task = ("imitation",) if config.task == "eqa" else ()  # it trims the walks of any algorithm
    return [name for name, readers in READERS.items() if config.algo not in readers and name not in by_task]


def _check_unset(config: TrainConfig, sections: list[str]) -> None:
    for section in sections:
        if given := plain(getattr(config, section)):
            raise InputError(
                f"{flag(f'{section}.{next(iter(given))}')} has no effect with --algo {config.algo}. "
                f"Leave it out, or choose --algo {' or '.join(READERS[section])}."
            )


def _recipe(config: TrainConfig) -> Recipe:
    assert config.algo
    return RECIPES.get(config.algo, own)
