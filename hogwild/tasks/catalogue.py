"""From a config to a task, a model and an algorithm."""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from hogwild.algorithms.a3c.algorithm import A3C, Settings
from hogwild.config.schema import TrainConfig
from hogwild.config.typed import filled, plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.actor_critic import FeedForwardActorCritic, RecurrentActorCritic, state_size
from hogwild.networks.distributions import distribution_for
from hogwild.networks.policy import ModelPolicy
from hogwild.networks.spaces import Spaces
from hogwild.tasks.gymnasium_task import GymnasiumTask
from hogwild.tasks.imports import import_user_module
from hogwild.tasks.pointnav import PointNav
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError, suggest

TASKS: dict[str, type[Task]] = {"pointnav": PointNav}
MODELS = ("gru", "lstm", "mlp")
ACTIVE_WORKERS_PER_GRADIENT = 4  # so a gradient is never much more than this many optimizer steps old


def with_defaults(config: TrainConfig) -> TrainConfig:
    """Fill in the task's tuned values; those that depend on the machine stay unset."""
    defaults = dict(TASKS.get(config.task, GymnasiumTask).defaults())
    if config.minutes is not None:
        del defaults["steps"]
    return filled(config, defaults)


def build_task(config: TrainConfig) -> Task:
    return TASKS.get(config.task, GymnasiumTask)(config)


def gradients_per_step(config: TrainConfig, active_workers: int) -> int:
    return config.gradients_per_step or math.ceil(active_workers / ACTIVE_WORKERS_PER_GRADIENT)


def build_algorithm(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> A3C:
    assert config.lr is not None
    return A3C(
        settings=Settings(**plain(config.a3c)),
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        spaces=spaces,
        make_model=model_maker(config, task, spaces),
        envs=task.training_envs(),
        envs_per_worker=config.envs_per_worker or task.batch_size(active_workers),
        fused=config.fused,
    )


def build_policy(model: nn.Module, spaces: Spaces, *, greedy: bool) -> ModelPolicy:
    return ModelPolicy(model, distribution_for(spaces.action), greedy=greedy)


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    """A function that children can be sent."""
    name = config.model or ""
    if name in MODELS:
        return functools.partial(_built_in_model, config, task, spaces)
    if ":" not in name:
        raise InputError(
            f"There is no model {name!r}. {suggest(name, MODELS)} Name your own as module:Class."
        )
    module, _, attribute = name.partition(":")
    kind = getattr(import_user_module(module, f"--model {name}"), attribute, None)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"--model {name}: {module} has no subclass of torch.nn.Module called {attribute!r}.")
    return functools.partial(_own_model, kind, spaces)


def _built_in_model(config: TrainConfig, task: Task, spaces: Spaces) -> nn.Module:
    features, distribution = task.features(spaces), distribution_for(spaces.action)
    widths, memory = config.network.widths, config.network.memory
    assert widths and memory
    model: nn.Module
    if config.model == "mlp":
        model = FeedForwardActorCritic(features, distribution, widths=widths)
    else:
        model = RecurrentActorCritic(
            features, distribution, widths=widths, memory=memory, lstm=config.model == "lstm"
        )
    task.prepare_model(model)
    return model


def _own_model(kind: type[nn.Module], spaces: Spaces) -> nn.Module:
    """Try it on a batch of two, so that a slip is explained before training starts."""
    size = distribution_for(spaces.action).size
    contract = (
        f"{kind.__name__}(observation_space, action_space) must build it, and its forward(observation, "
        f"state) must return outputs [B, {size}], values [B] and a state shaped like the one given."
    )
    try:
        model = kind(spaces.observation, spaces.action)
        boxes = spaces.observation.items()
        observation = {
            name: torch.from_numpy(np.zeros((2, *spaces.shapes[name]), box.dtype)) for name, box in boxes
        }
        with torch.no_grad():
            shapes = [
                tuple(part.shape) for part in model.eval()(observation, torch.zeros(2, state_size(model)))
            ]
    except (TypeError, AttributeError, KeyError, RuntimeError) as error:
        raise InputError(f"--model raised {type(error).__name__}: {error}. {contract}") from error
    if shapes != [(2, size), (2,), (2, state_size(model))]:
        raise InputError(f"--model returned shapes {shapes} for a batch of 2. {contract}")
    return model.train()
