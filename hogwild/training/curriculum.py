"""Changes to the simulator's settings that hold for the workers alone, so that scores stay comparable."""

from collections.abc import Callable

from hogwild import builders
from hogwild.config.resolve import resolve, specs_of
from hogwild.config.run import TrainConfig, fields_of, unknown_setting
from hogwild.config.values import Values, overlaid
from hogwild.engine.protocols import Algorithm
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError


class Curriculum:
    """`algorithm` is what the workers are to run now. `build` makes one from a config and its task."""

    def __init__(
        self,
        config: TrainConfig,
        spaces: Spaces,
        algorithm: Algorithm,
        build: Callable[[TrainConfig, Task], Algorithm],
    ) -> None:
        self._config, self._spaces, self._build = config, spaces, build
        self.algorithm = algorithm
        self.stage: dict[str, object] = {}  # the settings that have been changed, by dotted name

    def change(self, changes: Values) -> None:
        """Raises InputError, and changes nothing, if the run cannot go on with these. None undoes one."""
        checked = {name: self._checked(name, value) for name, value in changes.items()}
        stage = {name: value for name, value in overlaid(self.stage, checked).items() if value is not None}
        if stage == self.stage:
            return
        if (self._config.nodes or 1) > 1:
            raise InputError("A curriculum needs a run on one node; leave out --nodes.")
        config = resolve(stage, self._config.values)
        task = builders.build_task(config)
        is_busy = config.values.get("env.single_instance")  # a worker may have the only instance open
        if not is_busy and task.find_spaces().describe() != self._spaces.describe():
            raise InputError(f"A curriculum cannot change the observations or the actions, as {stage} would.")
        self.algorithm, self.stage = self._build(config, task), stage

    def metrics(self) -> dict[str, float]:
        """The numbers of the stage, with those of a table such as env.kwargs."""
        parts = {
            f"{name}.{k}": v
            for name, table in self.stage.items()
            if isinstance(table, dict)
            for k, v in table.items()
        }
        return {
            f"curriculum/{n}": float(v) for n, v in (self.stage | parts).items() if isinstance(v, int | float)
        }

    def _checked(self, name: str, value: object) -> object:
        field = fields_of(specs_of(self._config).task.sections).get(name)
        if field is None and name not in self._config.fields():
            raise unknown_setting(name, value, self._config.fields())
        if field is None or field.facts.shapes_weights or field.facts.is_input:
            raise InputError(
                f"A curriculum cannot change {name}. It can change the task's own settings, such as sim.* "
                "and env.kwargs, unless they shape the network or name a file."
            )
        return None if value is None else field.checked(value)
