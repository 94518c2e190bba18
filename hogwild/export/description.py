"""policy.json: all that a program needs to know to drive a policy."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from hogwild.config.robot import ROBOT_TASK
from hogwild.config.run import TrainConfig
from hogwild.networks.actor_critic import state_size
from hogwild.runs.trained import TrainedModel
from hogwild.tasks.none.task import NO_ENVIRONMENT
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import PARTS

FORMAT, FORMAT_VERSION = "hogwild policy", 1
STATE, NEXT_STATE = "recurrent_state", "next_recurrent_state"
PROBABILITIES, ACTION, DEVIATION = "probabilities", "action", "deviation"
BATCH = "batch"
TRAINING_NOISE = "The standard deviation of exploration, in the same units. Do not add it to action."
SAMPLING_NOISE = "In the same units. Add it, times a unit Gaussian, to action, and clip to low and high."
ADDED = "As the run's wrappers give it."
MASK = "The environment's action mask: 1 for each legal action, and 0 for the rest."

Entry = dict[str, Any]


def describe(trained: TrainedModel) -> Entry:
    """`inputs` and `outputs` are keyed by their names in the graph, and are in its order."""
    config, spaces = trained.config, trained.spaces
    if not spaces.parts:
        raise InputError(NO_ENVIRONMENT)
    notes = trained.input_notes | {name: {"meaning": ADDED, "added": True} for name in trained.added}
    if spaces.mask:
        notes[spaces.mask] = notes.get(spaces.mask, {}) | {"meaning": MASK}
    inputs = {
        input_name(name): {"observation": name, **_observation(space), **notes.get(name, {})}
        for name, space in spaces.parts.items()
    }
    outputs, actions = _actions(spaces.action, greedy=trained.greedy)
    if size := state_size(trained.model):
        inputs[STATE] = _tensor([size], f"Zeros at the start of an episode, then the last {NEXT_STATE}.")
        outputs[NEXT_STATE] = _tensor([size], f"The next step's {STATE}.")
    description: Entry = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "task": config.task,
        "algo": config.algo,
        "model": config.model,
        "env_steps": trained.env_steps,
        "inputs": inputs,
        "outputs": outputs,
        "actions": actions | {"selection": "greedy" if trained.greedy else "sample"},
    }
    if trained.wrapper_state:  # JSON has no infinity
        state = trained.wrapper_state.items()
        description["wrapper_statistics"] = {name: np.nan_to_num(values).tolist() for name, values in state}
    if parts := trained.embodiment:
        description["actions"] |= parts.body.describe(parts.config)
        description |= _robot_setup(config) if config.task == ROBOT_TASK else parts.describe_setup()
    return description


def _robot_setup(config: TrainConfig) -> Entry:
    settings = config.plain()
    return {part: settings[part] for part in PARTS} | {"episode": {"success_m": settings["sim"]["success_m"]}}


def input_name(observation: str) -> str:
    """The exporter keeps bare numbers, which name a tuple's parts, for itself."""
    taken = observation in (STATE, NEXT_STATE, PROBABILITIES, ACTION, DEVIATION)
    return f"observation/{observation}" if taken or observation.isdecimal() else observation


def _tensor(shape: Any, meaning: str, dtype: str = "float32") -> Entry:
    return {"shape": [BATCH, *map(int, shape)], "dtype": dtype, "meaning": meaning}


def _observation(space: Any) -> Entry:
    if isinstance(space, gym_spaces.Discrete | gym_spaces.MultiDiscrete):
        return _tensor(space.shape, "Categories, as the environment numbers them.", "int64") | _choices(space)
    return _tensor(
        space.shape, "As the environment gives it.", "uint8" if space.dtype == np.uint8 else "float32"
    )


def _choices(space: Any) -> Entry:
    """For each part, in row-major order: how many values it has, and the lowest."""
    if isinstance(space, gym_spaces.MultiBinary):
        counts, first = np.full(space.shape, 2), np.zeros(space.shape, int)
    else:
        counts, first = space.n if isinstance(space, gym_spaces.Discrete) else space.nvec, space.start
    return {"counts": np.ravel(counts).tolist(), "first": np.ravel(first).tolist()}


def _actions(space: Any, *, greedy: bool) -> tuple[dict[str, Entry], Entry]:
    if isinstance(space, gym_spaces.Box):
        outputs = {
            ACTION: _tensor(space.shape, "The likeliest action, in the environment's units and bounds."),
            DEVIATION: _tensor(space.shape, TRAINING_NOISE if greedy else SAMPLING_NOISE),
        }
        low, high = (np.where(np.isfinite(bound), bound, None).tolist() for bound in (space.low, space.high))  # type: ignore[call-overload]
        return outputs, {"kind": "continuous", "shape": list(space.shape), "low": low, "high": high}
    choices = _choices(space)
    meaning = "Of each action." if space.shape == () else "Of each value of each part of the action, in turn."
    outputs = {PROBABILITIES: _tensor([sum(choices["counts"])], meaning)}
    return outputs, {"kind": "discrete", "shape": list(space.shape), **choices}
