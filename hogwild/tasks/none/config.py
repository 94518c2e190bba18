"""The presets and spec of `--task none`."""

from hogwild.specs import TaskSpec, preset

NO_TASK_SPEC = TaskSpec(
    build="hogwild.tasks.none.task:NoTask",
    offers=frozenset(),
    presets=(preset(steps=1_000_000, lr=1e-3, optimizer={"schedule": "linear"}),),
)
