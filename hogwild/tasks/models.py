"""`--model`: a task's own, a built-in actor-critic, or a user's."""

import functools

import numpy as np
import torch
from torch import nn

from hogwild.algorithms.common.context import ModelMaker
from hogwild.imports import import_user_module
from hogwild.networks.actor_critic import FeedForwardActorCritic, RecurrentActorCritic, state_size
from hogwild.networks.config import NetworkConfig
from hogwild.networks.distributions import distribution_for
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError, suggest

MODELS = ("gru", "lstm", "mlp")


def actor_critic_maker(name: str, network: NetworkConfig, task: Task, spaces: Spaces) -> ModelMaker:
    """A function that children can be sent."""
    special = task.models()
    if name in special:
        return functools.partial(special[name], spaces)
    if name in MODELS:
        return functools.partial(_built_in_model, name, network, task, spaces)
    if ":" not in name:
        raise InputError(
            f"There is no model {name!r}. {suggest(name, [*special, *MODELS])} Name your own as module:Class."
        )
    module, _, attribute = name.partition(":")
    kind = getattr(import_user_module(module, f"--model {name}"), attribute, None)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"--model {name}: {module} has no subclass of torch.nn.Module called {attribute!r}.")
    return (
        functools.partial(_own_model, kind, spaces) if spaces.parts else functools.partial(_plain_model, kind)
    )


def _built_in_model(name: str, network: NetworkConfig, task: Task, spaces: Spaces) -> nn.Module:
    features, distribution = task.features(spaces), distribution_for(spaces.action)
    model: nn.Module
    if name == "mlp":
        model = FeedForwardActorCritic(features, distribution, widths=network.widths)
    else:
        model = RecurrentActorCritic(
            features, distribution, widths=network.widths, memory=network.memory, lstm=name == "lstm"
        )
    task.prepare_model(model)
    return model


def _plain_model(kind: type[nn.Module]) -> nn.Module:
    try:
        return kind()
    except TypeError as error:
        raise InputError(f"--model: {error}. With --task none, {kind.__name__}() must build it.") from error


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
