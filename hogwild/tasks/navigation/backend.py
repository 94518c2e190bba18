"""Which simulator a navigation task runs on."""

from hogwild.config.run import TrainConfig
from hogwild.tasks.navigation.backend_habitat import HabitatTask
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.task import Task
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError

HABITAT_TASKS = ("pointnav", "objectnav", "explore")


def on_backend(kind: type[Task], config: TrainConfig) -> type[Task]:
    """The class of task that `config.backend` asks for."""
    if config.backend == "builtin":
        return kind
    if config.task not in HABITAT_TASKS or not issubclass(kind, NavigationTask):
        raise InputError(
            f"--backend habitat runs {', '.join(HABITAT_TASKS)}, not {config.task}; use --backend builtin."
        )
    if config.get(SimConfig).control == "velocity":
        raise InputError("--backend habitat takes steps, not velocity commands; use --backend builtin.")
    return type(f"Habitat{kind.__name__}", (HabitatTask, kind), {})
