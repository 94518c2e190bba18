"""`hogwild.load_policy`, for one robot or one environment, and `hogwild.load_model`."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces
from torch import nn

from hogwild import builders
from hogwild.algorithms.common.wrapper_state import WrapperState
from hogwild.export.description import describe, input_name
from hogwild.networks.spaces import SINGLE_KEY, ObservationReader, flat_mask, squeezed
from hogwild.runs.trained import TrainedModel, load_trained
from hogwild.tasks.eqa.grounded.agent import GroundedPolicy
from hogwild_envs.config import SKETCH
from hogwild_envs.errors import InputError
from hogwild_envs.sim.sensors import FAR_M
from hogwild_envs.tasks.core.embodiment import Embodiment
from hogwild_envs.tasks.eqa.questions import as_bytes
from hogwild_envs.tasks.pointnav.own_map import ROUTE_SENSORS, OwnMap, Waypoint
from hogwild_envs.tasks.pointnav.sketch_sensor import Sketcher, SketchSensor

_ONLY_ROW = np.ones(1, np.bool_)


class Agent:
    """Call `reset` before each episode, then `act` with each observation.

    `description` gives the inputs, their units and ray angles, and the actions, as policy.json does.
    """

    def __init__(self, trained: TrainedModel, *, greedy: bool, seed: int | None) -> None:
        alone = trained.standing_alone()
        self.description, self._inputs = describe(alone), list(alone.spaces.parts)
        self._trained, self._spaces = trained, trained.spaces
        self._policy = builders.build_policy(trained.model, trained.spaces, greedy=greedy)
        self._read = ObservationReader(gym_spaces.Dict(list(trained.spaces.parts.items())))
        self._random = np.random.default_rng(seed)
        parts = trained.embodiment
        self._map = OwnMap(1, parts.chosen, parts.config) if parts and Waypoint.name in parts.shown else None
        self._sketcher = Sketcher(1, parts.chosen, parts.config) if parts and SKETCH in parts.chosen else None
        self.reset()

    def reset(self) -> None:
        self._state = self._policy.initial_state(1)
        self._last_action: Any = None
        if self._map:
            self._map.planner.clear(_ONLY_ROW)
        if self._sketcher:
            self._sketcher.clear(_ONLY_ROW)

    def restore_wrappers(self, env: Any) -> None:
        """Give an environment's normalising wrappers the statistics that they had in training."""
        WrapperState(env).restore(self._trained.wrapper_state)

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """Take one observation as the environment gives it, and return its action.

        A policy that was trained with a mask from `info` or `action_masks()` needs that as `action_mask`.

        A navigator needs only its sensors and its goal. Unless told otherwise, it takes `previous_action`
        to be the one that it chose, and `collided` to be false. If it follows a route on its own map, it
        needs either that route, or `gps` and `compass` with which to build the map here.
        """
        if (parts := self._trained.embodiment) and isinstance(observation, Mapping):
            observation = {"previous_action": self._previous_action(parts), "collided": False, **observation}
            if isinstance(question := observation.get("question"), str):
                observation["question"] = as_bytes([question])[0]
            if self._map and Waypoint.name not in observation:
                observation |= self._route(self._map, parts, observation)
        mask = self._spaces.mask
        sensed = {name: self._part(observation, name)[None] for name in self._inputs if name != mask}
        if mask:
            sensed[mask] = self._mask(observation, mask, action_mask)[None]
        if self._sketcher:
            sensed[SketchSensor.name] = self._sketcher.next_routes(sensed)
        batch = self._read(sensed)
        noise = self._random.random((1, self._policy.noise_size))
        actions, self._state = self._policy.act(batch, self._state, noise)
        self._last_action = actions[0].copy()
        return int(actions[0]) if isinstance(self._spaces.action, gym_spaces.Discrete) else actions[0]

    def answer(self) -> str:
        """What a question-answering agent makes of all that it has been shown since `reset`."""
        if not isinstance(self._policy, GroundedPolicy):
            raise InputError("Only --task eqa's --model grounded holds an answerer.")
        if self._last_action is None:
            raise InputError("No question has been asked yet. Call act with one first.")
        return self._policy.answer_now(self._state)[0]

    def _mask(self, observation: Any, name: str, given: Any) -> np.ndarray:
        try:
            given = _find(observation, name) if given is None else given
        except (LookupError, TypeError, ValueError):
            raise InputError(
                "This policy was trained with an action mask, and cannot tell the legal actions without it. "
                'Call act(observation, info["action_mask"]), or pass what action_masks() returns.'
            ) from None
        if len(self._spaces.shapes[name]) == 1:
            with suppress(ValueError):  # `_part` then says what is wrong with it
                given = flat_mask(given)
        return self._part({name: given}, name)

    def _previous_action(self, parts: Embodiment) -> np.ndarray:
        if self._last_action is None:
            return np.zeros(len(parts.body.action_names))
        return parts.body.as_observation(parts.config, self._last_action)

    def _route(self, own_map: OwnMap, parts: Embodiment, observation: Any) -> dict[str, np.ndarray]:
        try:
            (ahead_m, right_m), (heading_rad,) = (np.ravel(observation[name]) for name in ("gps", "compass"))
            poses = np.array([[ahead_m, -right_m, heading_rad]], np.float64)
        except (KeyError, TypeError, ValueError):
            poses = np.full((1, 3), np.nan)
        if not np.abs(poses).max() <= FAR_M:
            raise InputError(
                "This policy builds a map, so the observation needs 'gps' (metres ahead of the start and to "
                "its right) and 'compass' (radians anticlockwise from the first heading), as finite numbers."
            )
        readings = {name: self._part(observation, name)[None] for name in (own_map.sensor, "goal")}
        route = {one.name: np.zeros((1, *one.space(parts.config).shape), np.float32) for one in ROUTE_SENSORS}
        own_map.update(readings, poses, _ONLY_ROW)
        own_map.show(route, poses, _ONLY_ROW)
        return route

    def _part(self, observation: Any, name: str) -> np.ndarray:
        space, entry = self._spaces.parts[name], self.description["inputs"][input_name(name)]
        try:
            part = np.asarray(_find(observation, name), np.float64)
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The observation needs {name!r}: numbers of shape {space.shape}.") from None
        if squeezed(part.shape) != squeezed(space.shape or ()):
            raise InputError(f"The observation's {name!r} has shape {part.shape}; give {space.shape}.")
        part = part.reshape(space.shape or ())
        if "max_m" in entry:
            part = part.clip(0, entry["max_m"])
        is_finite = (np.abs(part) <= np.finfo(np.float32).max).all()  # as the model will hold it
        if np.isnan(part).any() or not (self._trained.reads_infinity or is_finite):
            what = "NaN" if self._trained.reads_infinity else "NaN or infinity"
            raise InputError(f"The observation's {name!r} holds {what}. Replace those readings first.")
        if entry["dtype"] != "float32" and not _is_member(part, space):
            raise InputError(f"The observation's {name!r} is outside {space}; give whole numbers within it.")
        if self._trained.embodiment and name == "goal":
            part = _checked_goal(*part)
        return part.astype(entry["dtype"])


def load_policy(
    path: str | os.PathLike[str],
    *,
    robot: str | None = None,
    greedy: bool | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> Agent:
    """Load a checkpoint, or a run folder's latest.

    By default it acts as in evaluation: navigation policies sample, from `seed`, and others are greedy.
    `robot` is as in `--robot`. `trust_code` allows importing the model's module from inside the run folder.
    """
    trained = load_trained(Path(path), robot=robot, trust_code=trust_code)
    return Agent(trained, greedy=trained.greedy if greedy is None else greedy, seed=seed)


def load_model(path: str | os.PathLike[str], *, losses: bool = False, trust_code: bool = False) -> nn.Module:
    """The network of a checkpoint, or of a run folder's latest, in evaluation mode.

    With `losses`, the run's extra losses are imported too, and are the model's `losses`.
    """
    return load_trained(Path(path), losses=losses, trust_code=trust_code).standing_alone().model


def _find(observation: Any, name: str) -> Any:
    """Nested observations may be given nested, or by their joined names."""
    if isinstance(observation, Mapping) and name in observation:
        return observation[name]
    if name != SINGLE_KEY:
        for key in name.split("/"):
            observation = observation[key if isinstance(observation, Mapping) else int(key)]
    return observation


def _is_member(part: np.ndarray, space: gym_spaces.Space) -> bool:
    whole = part.astype(space.dtype)
    return bool((whole == part).all()) and whole in space


def _checked_goal(distance_m: float, bearing_rad: float) -> np.ndarray:
    if distance_m < 0:
        raise InputError(
            f"The goal's distance is {distance_m}; give (distance in metres, bearing), not (x, y)."
        )
    wraps = abs(np.float32(bearing_rad)) > np.float32(math.pi)
    return np.array([distance_m, math.remainder(bearing_rad, math.tau) if wraps else bearing_rad])
