"""habitat-sim as the `backend` of an environment, or of fixed episodes."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.tasks import RULES_ON_HABITAT
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.tasks.core.rules import Backend, Rules

Made = TypeVar("Made")


class HabitatBackend(Backend):
    def __init__(self, host: HabitatHost | None = None) -> None:
        self.host = host or HabitatHost()

    def make_task(self, rules: type[Rules], size: int, slots: int, **setup: Any) -> Rules:
        if rules not in RULES_ON_HABITAT:
            raise InputError(f"{rules.name} runs only on the built-in simulator; use --backend builtin.")
        return RULES_ON_HABITAT[rules](size, slots, host=self.host, **setup)


def on_habitat(kind: Callable[..., Made], host: HabitatHost | None = None) -> Callable[..., Made]:
    """A class of environments, or of fixed episodes, with `backend=HabitatBackend(host)` filled in."""
    return functools.partial(kind, backend=HabitatBackend(host))
