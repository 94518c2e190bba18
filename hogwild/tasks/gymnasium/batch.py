"""Single environments as a batch. Unlike Gymnasium's own, it explains a breach and takes any info."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv

from hogwild.networks.spaces import ACTION_MASK, Spaces, leaves, squeezed
from hogwild.tasks.contract import breach, check_interface, checked_number, checked_result
from hogwild_envs.errors import InputError

DEEPEST_INFO = 3
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class EnvBatch(VectorEnv):
    """Its observation is a flat dict, and its info holds the numbers and the mask. NaN there means none.

    Resetting is left to the caller: an environment that reuses its array would overwrite a final observation.
    """

    def __init__(self, make: Callable[[], gymnasium.Env], count: int, heartbeat: Callable[[], None]) -> None:
        self.num_envs, self._heartbeat = count, heartbeat
        self.envs: list[gymnasium.Env] = []
        with ExitStack() as on_error:
            for _ in range(count):
                env = make()
                on_error.callback(env.close)
                if any(env.unwrapped is other.unwrapped for other in self.envs):
                    raise InputError(
                        "The task's function gave the same environment twice. Make one anew each time."
                    )
                check_interface(env)
                self.envs.append(env)
                heartbeat()
            first = self.envs[0]
            spaces = Spaces.of(first.observation_space, first.action_space)
            on_error.pop_all()
        self.single_observation_space = Dict(list(spaces.parts.items()))
        self.single_action_space = spaces.action
        self.metadata = {**first.metadata, "autoreset_mode": AutoresetMode.DISABLED}
        self._parts = list(leaves(first.observation_space))
        self._observation = {
            name: np.zeros((count, *leaf.shape), _holding_type(leaf)) for name, _, leaf in self._parts
        }
        self._terminated = np.zeros(count, bool)

    def reset(self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None) -> Any:
        rows = np.flatnonzero(options["reset_mask"]).tolist() if options else range(self.num_envs)
        infos: dict[str, Any] = {}
        for row in rows:
            env = self.envs[row]
            own_seed = None if seed is None else seed + row if isinstance(seed, int) else seed[row]
            observation, info = checked_result(env, "reset", env.reset(seed=own_seed, options=None))
            self._take(row, observation, info, infos)
            self._terminated[row] = False
        return self._observation, infos

    def step(self, actions: Any) -> Any:
        rewards, (terminated, truncated) = np.empty(self.num_envs), np.empty((2, self.num_envs), bool)
        infos: dict[str, Any] = {}
        for row, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            observation, reward, has_ended, is_cut, info = checked_result(env, "step", env.step(action))
            rewards[row] = reward if isinstance(reward, _NUMBERS) else checked_number(env, "reward", reward)
            terminated[row] = checked_number(env, "terminated", has_ended)
            truncated[row] = checked_number(env, "truncated", is_cut)
            self._take(row, observation, info, infos)
        self._terminated[:] = terminated
        return self._observation, rewards, terminated, truncated, infos

    def mask_method(self) -> Callable[[], list[Any]] | None:
        """One that asks each environment's `action_masks`, if they have that, unless it has terminated."""
        if not self.envs[0].has_wrapper_attr("action_masks"):
            return None
        if not callable(self.envs[0].get_wrapper_attr("action_masks")):
            return None
        methods = [env.get_wrapper_attr("action_masks") for env in self.envs]
        return lambda: [None if over else ask() for ask, over in zip(methods, self._terminated, strict=True)]

    def render(self) -> Any:
        return tuple(env.render() for env in self.envs)

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()

    def _take(self, row: int, observation: Any, info: Mapping[str, Any], infos: dict[str, Any]) -> None:
        for name, path, leaf in self._parts:
            part = observation
            try:
                for key in path:
                    part = part[key]
                array = np.asarray(part)
                if array.dtype.kind not in "biuf" or not _fits(array, leaf):
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                within = f"{name} to be" if path else "the observation to be"
                raise breach(self.envs[row], f"{within} in {leaf}, with shape {leaf.shape}", part) from None
            self._observation[name][row] = array.reshape(leaf.shape)
        if info:
            self._take_numbers(row, info, "", infos)
        self._heartbeat()

    def _take_numbers(self, row: int, info: Mapping[str, Any], prefix: str, infos: dict[str, Any]) -> None:
        for key, value in info.items():
            name = f"{prefix}{key}"
            if name.startswith("_"):  # in a batch's info, such a key says which rows have another
                continue
            if name in (ACTION_MASK, "action_masks"):
                infos.setdefault(ACTION_MASK, [None] * self.num_envs)[row] = value
            elif isinstance(value, _NUMBERS) or _is_lone_number(value):
                if name not in infos:
                    infos[name] = np.full(self.num_envs, np.nan)
                infos[name][row] = value.item() if isinstance(value, np.ndarray) else value
            elif isinstance(value, dict) and prefix.count("/") < DEEPEST_INFO:
                self._take_numbers(row, value, f"{name}/", infos)


def _holding_type(leaf: Any) -> Any:
    return np.int64 if isinstance(leaf, Discrete | MultiDiscrete) else leaf.dtype


def _fits(array: np.ndarray, leaf: Any) -> bool:
    """A `Box` is often left a little, which harms nothing."""
    if array.shape != leaf.shape and squeezed(array.shape) != squeezed(leaf.shape):
        return False
    if leaf.dtype.kind != "f" and array.dtype != leaf.dtype and (array.astype(leaf.dtype) != array).any():
        return False
    if isinstance(leaf, Discrete):
        return bool(0 <= array.item() - leaf.start < leaf.n)
    return not isinstance(leaf, MultiDiscrete) or bool(
        ((array >= leaf.start) & (array - leaf.start < leaf.nvec)).all()
    )


def _is_lone_number(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"
