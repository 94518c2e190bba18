"""Opens an environment before a run, to find its spaces, and how several of it can be had."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv

from hogwild.networks.spaces import Spaces
from hogwild.tasks.gymnasium.source import EnvSource
from hogwild_envs.errors import InputError

# A second instance is taken to be waiting for the first if it takes so much longer to open.
PATIENCE_SECONDS, PATIENCE_FACTOR = 10.0, 3.0


class Findings(NamedTuple):
    spaces: Spaces
    second_refused: str | None  # why, if a second instance was tried in vain
    has_native_batch: bool


def probe(source: EnvSource, try_native: bool, try_second: bool, heartbeat: Callable[[], None]) -> Findings:
    began = time.monotonic()
    try:
        envs = source.batch(1, heartbeat)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"{source.name} needs something that is not installed: {error}") from None
    with closing(envs):
        envs.reset(seed=0)
        spaces = Spaces.of(envs.single_observation_space, envs.single_action_space, masks=source.masks)
        patience = PATIENCE_SECONDS + PATIENCE_FACTOR * (time.monotonic() - began)
        refusal = _refusal(source, envs, patience, heartbeat) if try_second else None
    native = source.native() if try_native and not refusal else None
    return Findings(spaces, refusal, native is not None and _shows(native, spaces, heartbeat))


def _shows(native: EnvSource, spaces: Spaces, heartbeat: Callable[[], None]) -> bool:
    """A vector entry point may take other arguments than the single one, or do preprocessing of its own."""
    try:
        with closing(native.batch(2, heartbeat)) as envs:
            envs.reset(seed=0)
            return (
                Spaces.of(envs.single_observation_space, envs.single_action_space, masks=native.masks)
                == spaces
            )
    except Exception:
        return False


def _refusal(
    source: EnvSource, first: VectorEnv, patience: float, heartbeat: Callable[[], None]
) -> str | None:
    try:
        with _within(patience, heartbeat), closing(source.batch(1, heartbeat)) as second:
            second.reset(seed=0)
            first.reset(seed=0)  # the second may have taken its place
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None


@contextmanager
def _within(seconds: float, heartbeat: Callable[[], None]) -> Iterator[None]:
    """Raises TimeoutError in the block. Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    deadline = time.monotonic() + seconds

    def tick(*_: object) -> None:
        heartbeat()
        if time.monotonic() > deadline:
            raise TimeoutError(f"it had not opened after {seconds:.0f} seconds")

    handler, timer = signal.signal(signal.SIGALRM, tick), signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
