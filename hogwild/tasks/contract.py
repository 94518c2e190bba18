"""Gymnasium's contract. Each breach is an `InputError` that says what was expected and what came."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from hogwild_envs.errors import InputError

RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def breach(env: Any, expected: str, found: Any) -> InputError:
    name = type(getattr(env, "unwrapped", env)).__name__
    return InputError(
        f"{name} breaks Gymnasium's contract: expected {expected}, but got {_described(found)}."
    )


def checked_result(env: Any, method: str, result: Any) -> tuple[Any, ...]:
    names = RESULTS[method]
    if not (isinstance(result, tuple | list) and len(result) == len(names)):
        raise breach(env, f"{method}() to return {len(names)} values, ({', '.join(names)})", result)
    if not isinstance(result[-1], Mapping):
        raise breach(env, f"{method}() to return ({', '.join(names)}), with a dict as its info", result[-1])
    return tuple(result)


def checked_number(env: Any, name: str, value: Any) -> Any:
    """A reward or a flag. An array that holds only that will do."""
    if isinstance(value, bool):
        return value
    with suppress(ValueError):  # from a ragged list
        if (array := np.asarray(value)).size == 1 and array.dtype.kind in "biuf":
            return array.item()
    raise breach(env, f"step() to return one {'number' if name == 'reward' else 'bool'} as {name}", value)


def check_interface(env: Any) -> None:
    """Before its first use. The layers within check their first results, which a wrapper would garble."""
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), gymnasium.Space):
            raise breach(env, f"a gymnasium.Space as its {name}", space)
    while True:
        if getattr(type(env).reset, "__module__", "").partition(".")[0] != "gymnasium":
            signature = inspect.signature(env.reset)
            try:
                signature.bind(seed=0, options=None)
            except TypeError:
                raise breach(env, "reset(self, *, seed=None, options=None)", f"reset{signature}") from None
        for method in RESULTS:
            if method not in vars(env):
                setattr(env, method, _checking_once(env, method))
        if not isinstance(env, gymnasium.Wrapper):
            return
        env = env.env


def _checking_once(env: Any, method: str) -> Callable[..., Any]:
    @functools.wraps(getattr(env, method))
    def call(*arguments: Any, **keywords: Any) -> Any:
        vars(env).pop(method, None)
        return checked_result(env, method, getattr(env, method)(*arguments, **keywords))

    return call


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, tuple | list):
        return f"{len(value)} values in a {type(value).__name__}"
    return f"a dict with the keys {list(value)!r:.80}" if isinstance(value, Mapping) else f"{value!r:.80}"
