"""The running statistics of a user's normalising wrappers, which checkpoints save and evaluation restores.

Gymnasium has no interface for them. So they are the numbers that a wrapper has changed since it was made,
if it only transforms observations or rewards, or if its name or one of theirs speaks of normalising.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorObservationWrapper, VectorRewardWrapper, VectorWrapper

_NORMALISING_CLASS = re.compile(r"norm|standardi|whiten|scal(e|ing)|zscore|zfilter", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(^|[._])(mean|mu|avg|average|var|variance|std|sigma|rms|m2)s?($|[._])", re.IGNORECASE
)
_WRAPPERS = (gymnasium.Wrapper, VectorWrapper)
_TRANSFORMS = (
    gymnasium.ObservationWrapper,
    gymnasium.RewardWrapper,
    VectorObservationWrapper,
    VectorRewardWrapper,
)
_OUR_PACKAGES = ("hogwild.", "hogwild_envs.")
DEPTH = 2  # of the objects within a wrapper that are looked into

State = Mapping[str, np.ndarray]  # by names such as NormalizeObservation.obs_rms.mean


class WrapperState:
    """Of one environment or a batch, as yet unused."""

    def __init__(self, envs: gymnasium.Env | VectorEnv) -> None:
        members = getattr(envs.unwrapped, "envs", ()) if isinstance(envs, VectorEnv) else ()
        self._stacks = [dict(_named_wrappers(envs, member)) for member in members or [None]]
        self._at_first = {label: dict(_numbers(wrapper)) for label, wrapper in self._stacks[0].items()}

    def read(self) -> dict[str, np.ndarray]:
        """Those of the first environment, which has seen as much as any other."""
        state: dict[str, np.ndarray] = {}
        for label, wrapper in self._stacks[0].items():
            before = self._at_first[label]
            changed = {n: now for n, now in _numbers(wrapper) if not np.array_equal(before.get(n, []), now)}
            is_users_transform = isinstance(wrapper, _TRANSFORMS) and not type(wrapper).__module__.startswith(
                "gymnasium."
            )
            if is_users_transform or _NORMALISING_CLASS.search(label) or any(map(_STATISTIC.search, changed)):
                state |= {f"{label}.{name}": values for name, values in changed.items()}
        return state

    def restore(self, state: State) -> None:
        for name, values in state.items():
            label, *path = name.split(".")
            for stack in self._stacks:
                if label in stack and 0 < len(path) <= DEPTH + 1:
                    _assign(stack[label], path, values)


def _named_wrappers(*layered: Any) -> Iterator[tuple[str, Any]]:
    seen = Counter[str]()
    for env in layered:
        while isinstance(env, _WRAPPERS):
            name = type(env).__name__
            seen[name] += 1
            yield name if seen[name] == 1 else f"{name}#{seen[name]}", env
            env = env.env


def _members(holder: Any) -> dict[Any, Any]:
    """What can be assigned in a wrapper, or in a plain object or a dict that it keeps."""
    if isinstance(holder, dict):
        return holder
    if type(holder).__module__.startswith(_OUR_PACKAGES):  # a simulator's numbers include addresses in memory
        return {}
    is_plain = not (callable(holder) or isinstance(holder, gymnasium.Space | gymnasium.Env | VectorEnv))
    return getattr(holder, "__dict__", {}) if is_plain or isinstance(holder, _WRAPPERS) else {}


def _as_array(value: Any) -> np.ndarray | None:
    """A copy of a number, an array, a tensor or an even list of those."""
    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    if isinstance(value, int | float | np.generic | np.ndarray | list | deque):
        with suppress(ValueError, TypeError, RuntimeError):
            if (array := np.asarray(value)).dtype.kind in "iuf":
                return array.astype(np.float64)
    return None


def _numbers(holder: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for key, value in _members(holder).items():
        if not isinstance(key, str) or isinstance(value, _WRAPPERS):
            continue
        if (array := _as_array(value)) is not None:
            yield prefix + key, array
        elif prefix.count(".") < DEPTH:
            yield from _numbers(value, f"{prefix}{key}.")


def _assign(wrapper: Any, path: list[str], values: np.ndarray) -> None:
    """Only numbers are replaced, or None. An array of another shape has a row for each of a batch."""
    members = _members(wrapper)
    for key in path[:-1]:
        members = _members(members.get(key))
    if path[-1] not in members:
        return
    now = members[path[-1]]
    if type(now) in (int, float) and not values.shape:
        members[path[-1]] = int(values) if type(now) is int and values == values.round() else float(values)
    elif isinstance(now, list | deque) and values.shape:
        now.clear()
        now.extend(values.copy())
    elif isinstance(now, torch.Tensor) and now.shape in ((), values.shape):
        members[path[-1]] = torch.tensor(values).to(now)
    elif now is None or (_as_array(now) is not None and np.shape(now) in ((), values.shape)):
        members[path[-1]] = values.astype(now.dtype if isinstance(now, np.ndarray) else np.float64)
