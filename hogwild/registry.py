"""Every algorithm and task, by name. Adding one takes its folder and one line here."""

import dataclasses
import functools
import pkgutil
import re
import sys
from collections.abc import Sequence
from typing import Any

from hogwild.imports import import_user_module
from hogwild.references import find
from hogwild.specs import AlgorithmSpec, Code, TaskSpec
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import Section

ALGORITHMS = {
    "a3c": "hogwild.algorithms.a3c.config:A3C_SPEC",
    "ppo": "hogwild.algorithms.ppo.config:PPO_SPEC",
    "imitation": "hogwild.algorithms.imitation.config:IMITATION_SPEC",
    "dqn": "hogwild.algorithms.dqn.config:DQN_SPEC",
    "rainbow": "hogwild.algorithms.dqn.config:RAINBOW_SPEC",
    "sac": "hogwild.algorithms.sac.config:SAC_SPEC",
    "svg": "hogwild.algorithms.sac.config:SVG_SPEC",
    "efficientzero": "hogwild.algorithms.efficientzero.config:EFFICIENTZERO_SPEC",
}
TASKS = {
    "pointnav": "hogwild.tasks.pointnav.config:POINTNAV_SPEC",
    "robot": "hogwild.tasks.robot.config:ROBOT_SPEC",
    "objectnav": "hogwild.tasks.objectnav.config:OBJECTNAV_SPEC",
    "explore": "hogwild.tasks.explore.config:EXPLORE_SPEC",
    "eqa": "hogwild.tasks.eqa.config:EQA_SPEC",
    "gymnasium": "hogwild.tasks.gymnasium.config:GYMNASIUM_SPEC",
    "atari": "hogwild.tasks.gymnasium.config:ATARI_SPEC",
    "none": "hogwild.tasks.none.config:NO_TASK_SPEC",
}
# These tasks are chosen by a Gymnasium id, and not by their name. The first pattern that matches decides.
TASK_IDS = {
    "atari": r"(ale_py:)?(ALE/.+|\w+NoFrameskip(-v\d+)?)|PongDeterministic-v[04]",
    "gymnasium": r"(?s).*",
}
GENERATOR_FUNCTION = "hogwild.algorithms.custom.config:GENERATOR_FUNCTION_SPEC"
# Every run has these sections, whatever its task and algorithm.
RUN_SECTIONS = (
    "hogwild.networks.config:NetworkConfig",
    "hogwild.engine.config:OptimizerConfig",
    "hogwild.cluster.config:SyncConfig",
)


def load(code: Code) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


def task_name(task: str) -> str:
    """The key in `TASKS` for a value of --task."""
    if task in TASKS and task not in TASK_IDS:
        return task
    return next(name for name, pattern in TASK_IDS.items() if re.fullmatch(pattern, task))


def task_spec(task: str) -> TaskSpec:
    return load(TASKS[task_name(task)])


def algorithm_spec(algo: str, *, may_import: bool = True) -> AlgorithmSpec:
    """A user's module:name is a spec or a generator function. Unless it is imported, it is the latter."""
    if algo in ALGORITHMS:
        return load(ALGORITHMS[algo])
    module, colon, name = algo.partition(":")
    if not colon:
        raise InputError(
            f"There is no --algo {algo!r}. {suggest(algo, ALGORITHMS)} Name your own as module:function."
        )
    is_at_hand = may_import or module in sys.modules
    own = getattr(import_user_module(module, f"--algo {algo}"), name, None) if is_at_hand else None
    if may_import and own is None:
        raise InputError(
            f"--algo {algo}: {module} has no generator function called {name!r}, and no such AlgorithmSpec."
        )
    if not isinstance(own, AlgorithmSpec):
        return load(GENERATOR_FUNCTION)
    if not isinstance(own.sections, tuple | list):
        raise InputError(f"--algo {algo}: give its sections as a tuple, as in sections=(MyConfig,).")
    if not own.sections:  # its stored settings are what tells a spec's checkpoint from a function's
        raise InputError(f"--algo {algo} has no sections. Give it one, or write it as a generator function.")
    for kind in own.sections:
        _check_own_section(kind)
    return own


def loss_class(name: str) -> Any:
    base = load("hogwild.algorithms.common.losses:Loss")  # which imports torch, as the user's module will
    found = find(name, "--losses", base, "subclass of hogwild.Loss")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"--losses {name}: name a subclass of hogwild.Loss, and give it a Config for settings."
        )
    return found


def loss_sections(names: Sequence[str] | None) -> list[type[Section]]:
    """The settings of these extra losses."""
    kinds = list(dict.fromkeys(filter(None, (loss_class(name).Config for name in names or ()))))
    for kind in kinds:
        _check_own_section(kind)
    if len({kind.section for kind in kinds}) < len(kinds):
        raise InputError("Two of --losses have settings under one section's name. Give each its own.")
    return kinds


def _check_own_section(kind: type[Section]) -> None:
    if kind in all_sections():
        return
    if any(isinstance(value, dataclasses.Field) for value in vars(kind).values()):
        raise InputError(f"Put @dataclass(frozen=True, kw_only=True) above the class {kind.__name__}.")
    if not kind.section or kind.section in {other.section for other in all_sections()}:
        raise InputError(
            f'{kind.__name__}.section is {kind.section!r}. Give it a name of its own, as in section = "mine".'
        )


def run_sections() -> list[type[Section]]:
    return list(map(load, RUN_SECTIONS))


@functools.cache
def all_sections() -> tuple[type[Section], ...]:
    """Those of the run and of every built-in task and algorithm."""
    specs = [*map(load, TASKS.values()), *map(load, ALGORITHMS.values())]
    return tuple(dict.fromkeys([*run_sections(), *(kind for spec in specs for kind in spec.sections)]))
