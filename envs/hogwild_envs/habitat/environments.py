"""Any of the three tasks' environments, moved to habitat-sim."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.body import position
from hogwild_envs.habitat.tasks import (
    ExploreOnHabitat,
    ObjectNavOnHabitat,
    PointNavOnHabitat,
    ScoredExploreOnHabitat,
)
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.sensors import Observation
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.explore.rules import ExploreRules, ScoredExploreRules
from hogwild_envs.tasks.objectnav.rules import ObjectNavRules
from hogwild_envs.tasks.pointnav.rules import PointNavRules

Kind = TypeVar("Kind", bound=type[NavigationVectorEnv] | type[FixedEpisodes])

_PORTS = {
    PointNavRules: PointNavOnHabitat,
    ObjectNavRules: ObjectNavOnHabitat,
    ScoredExploreRules: ScoredExploreOnHabitat,
    ExploreRules: ExploreOnHabitat,
}


class _HabitatEpisodes(FixedEpisodes):
    task: Any

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[np.bool_]]:
        """An evaluator keeps every batch between passes, so a finished one gives up its simulators."""
        observation, done = super().step(actions)
        if done.all():
            self.task.release()
        return observation, done

    def plan(self, row: int) -> Scene:
        """What to draw the row's walk on."""
        return self.task.world(row).plan(position(self._starts[row]), self.config.radius_m)


def on_habitat(kind: Kind, host: HabitatHost | None = None) -> Kind:
    """A subclass of a vector environment, or of fixed episodes, that takes the same arguments."""
    builtin = kind.rules
    port = next((_PORTS[base] for base in builtin.__mro__ if base in _PORTS), None)
    if port is None:
        raise InputError(f"{builtin.name} runs only on the built-in simulator; use --backend builtin.")
    rules = type(port.__name__, (port, builtin), {"builtin": builtin, "host": host or HabitatHost()})
    bases = (kind, _HabitatEpisodes) if issubclass(kind, FixedEpisodes) else (kind,)
    return type(f"Habitat{kind.__name__}", bases, {"rules": rules})  # type: ignore[return-value]
