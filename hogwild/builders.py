"""From a resolved config to its task, its model and its algorithm, each through its spec."""

import dataclasses
import functools
import math
from collections.abc import Callable

from gymnasium.spaces import Box, Discrete
from torch import nn

from hogwild import registry
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.config.resolve import navigates, specs_of
from hogwild.config.run import TrainConfig
from hogwild.engine.config import OptimizerConfig
from hogwild.engine.devices import OnDevices, gpus_for
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Algorithm, ModelWithPolicy, Policy
from hogwild.networks.actor_critic import ModelPolicy
from hogwild.networks.config import NetworkConfig, NormaliseConfig
from hogwild.networks.distributions import distribution_for
from hogwild.networks.masks import obey_mask
from hogwild.networks.spaces import Spaces
from hogwild.specs import Offer
from hogwild.tasks.models import actor_critic_maker
from hogwild.tasks.navigation.config import HabitatConfig
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

ACTIVE_WORKERS_PER_GRADIENT = 4  # so a gradient is never much more than this many optimizer steps old
ACTION_SPACES = {Offer.DISCRETE_ACTIONS: Discrete, Offer.CONTINUOUS_ACTIONS: Box}


def task_type(task: str) -> type[Task]:
    return registry.load(registry.task_spec(task).build)


def build_task(config: TrainConfig) -> Task:
    if config.backend == "habitat" and not _runs_on_habitat(config.task):
        tasks = ", ".join(filter(_runs_on_habitat, registry.TASKS))
        raise InputError(f"--backend habitat runs {tasks}, not {config.task}; use --backend builtin.")
    return registry.load(registry.task_spec(config.task).build)(config)


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> ModelMaker:
    """A function that builds all that a checkpoint holds, and that children can be sent."""
    spec = specs_of(config).algorithm
    return functools.partial(_build_model, registry.load(spec.build_model), _context(config, task, spaces))


def build_algorithm(
    config: TrainConfig, task: Task, spaces: Spaces, active_workers: int, workers: int = 1
) -> Algorithm:
    """Both counts of workers are over all nodes."""
    if gpus := gpus_for(config.device):  # the fused kernels run only on the CPU
        config = dataclasses.replace(config, fused=False)
    spec = specs_of(config).algorithm
    context = _context(config, task, spaces, active_workers, workers)
    make_model = functools.partial(_build_model, registry.load(spec.build_model), context)
    algorithm = registry.load(spec.build)(context, make_model)
    return OnDevices(algorithm, gpus) if gpus else algorithm


def build_policy(model: nn.Module, spaces: Spaces, *, greedy: bool) -> Policy:
    if isinstance(model, ModelWithPolicy):
        return model.own_policy(greedy=greedy)
    return ModelPolicy(model, distribution_for(spaces.action), greedy=greedy)


def gradients_per_step(given: int | None, active_workers: int) -> int:
    """How many gradients are averaged for one optimizer step, unless the user has `given` that."""
    return given or math.ceil(active_workers / ACTIVE_WORKERS_PER_GRADIENT)


def look_ahead(config: TrainConfig, active_workers: int) -> float:
    """The user's value; or the tuned one, if some but not all of the workers' gradients make a step."""
    if config.look_ahead is not None:
        return config.look_ahead
    spec = specs_of(config).algorithm
    is_stale = 1 < gradients_per_step(config.gradients_per_step, active_workers) < active_workers
    return spec.look_ahead.get(config.task, 0.0) if is_stale else 0.0


def _build_model(build: Callable[[BuildContext], nn.Module], context: BuildContext) -> nn.Module:
    model = build(context)
    if context.spaces.mask:
        obey_mask(model, context.spaces.mask)
    return model


def _runs_on_habitat(task: str) -> bool:
    return HabitatConfig in registry.task_spec(task).sections


def _context(
    config: TrainConfig, task: Task, spaces: Spaces, active_workers: int = 1, workers: int = 1
) -> BuildContext:
    task_spec, spec = specs_of(config)
    assert config.algo and config.model and config.lr
    _check_actions(config.algo, config.task, spaces, spec.needs)
    if spec.models and config.model not in spec.models:
        raise InputError(
            f"--algo {config.algo} has a network of its own, sized by --network.widths, and no --model "
            f"{config.model}. Choose --model {' or '.join(spec.models)}, or --algo a3c or ppo."
        )
    network = config.get(NetworkConfig)
    return BuildContext(
        algo=config.algo,
        sections={
            kind: config.get(kind) for kind in (*spec.sections, *registry.loss_sections(config.losses))
        },
        spaces=spaces,
        offers=task_spec.offers,
        model=config.model,
        network=network,
        normalise=config.get(NormaliseConfig),
        losses=tuple(map(registry.loss_class, config.losses or ())),
        features=functools.partial(task.features, spaces),
        actor_critic=actor_critic_maker("mlp" if spec.models else config.model, network, task, spaces),
        training_envs=task.training_envs,
        demonstrations=task.demonstrations,
        optimizer=Optimizer(lr=config.lr, **vars(config.get(OptimizerConfig))),
        envs_per_worker=config.envs_per_worker or task.batch_size(active_workers),
        workers=workers,
        steps=config.steps,
        cache_mb=config.cache_mb,
        fused=config.fused,
        bfloat16=config.bfloat16,
    )


def _check_actions(algo: str, task: str, spaces: Spaces, needs: tuple[Offer, ...]) -> None:
    """A task that offers both kinds of action has only one in any run."""
    unmet = {need for need, space in ACTION_SPACES.items() if not isinstance(spaces.action, space)}
    for need in unmet.intersection(needs):
        others = [name for name in registry.ALGORITHMS if _fits(name, task, unmet)]
        body = ", or another --sim.control" if navigates(task) else ""
        raise InputError(
            f"--algo {algo} cannot train {task}, which takes {spaces.action}: {need.value}. "
            f"Choose --algo {' or '.join(others)}{body}."
        )


def _fits(algo: str, task: str, unmet: set[Offer]) -> bool:
    return (registry.task_spec(task).offers - unmet).issuperset(registry.algorithm_spec(algo).needs)
