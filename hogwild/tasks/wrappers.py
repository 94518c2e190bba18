"""Finds the wrappers that --env.wrappers names, and puts them around an environment."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper

from hogwild.references import find
from hogwild_envs.errors import InputError

_SIGNATURE_FAULT = re.compile(r"missing \d+ required|unexpected keyword argument|positional arguments? but")


class Wrapper(NamedTuple):
    name: str
    wrap: Callable[[Any], Any]


def find_wrappers(names: Sequence[str] | None) -> tuple[Wrapper, ...]:
    kinds = gymnasium.Wrapper, VectorWrapper
    return tuple(Wrapper(name, find(name, "--env.wrappers", kinds, "wrapper")) for name in names or ())


def wrapped(env: Any, wrappers: Sequence[Wrapper]) -> Any:
    """`env` is one environment or a batch. It is closed if it cannot be wrapped."""
    try:
        return functools.reduce(_wrapped_once, wrappers, env)
    except BaseException:
        env.close()
        raise


@contextmanager
def explaining_arguments(what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if not _SIGNATURE_FAULT.search(str(error)):
            raise
        raise InputError(f"{what}: {str(error).partition(' was raised from')[0]}. {cure}") from None


def _wrapped_once(env: Any, wrapper: Wrapper) -> Any:
    is_batch = isinstance(env, VectorEnv)
    wanted = "gymnasium.vector.VectorWrapper" if is_batch else "gymnasium.Wrapper"
    kind = wrapper.wrap.func if isinstance(wrapper.wrap, functools.partial) else wrapper.wrap
    if inspect.isclass(kind) and issubclass(kind, VectorWrapper) != is_batch:
        raise InputError(
            f"--env.wrappers {wrapper.name} is the wrong kind of wrapper. This task is "
            f"{'a batch of environments' if is_batch else 'wrapped one environment at a time'}, so give a "
            f"subclass of {wanted}."
        )
    with explaining_arguments(
        f"--env.wrappers {wrapper.name}", "Write arguments as in 'module:Class(size=4)'."
    ):
        result = wrapper.wrap(env)
    if not isinstance(result, VectorEnv if is_batch else gymnasium.Env):
        raise InputError(
            f"Expected --env.wrappers {wrapper.name} to give a {wanted}, but got {result!r:.80}."
        )
    return result
