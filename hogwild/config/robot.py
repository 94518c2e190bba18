"""`--robot`, which stands for a task and for all the settings of a profile.

A run stores those settings themselves, so its checkpoints do not depend on the profile's file.
"""

from typing import Any

from hogwild.config.run import TrainConfig, fields_of
from hogwild.config.values import Values
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import PARTS, load_profile

ROBOT_TASK = "robot"


def with_profile(values: Values) -> dict[str, Any]:
    """A profile's settings go beneath those that are given beside it."""
    if (robot := TrainConfig.fields()["robot"].checked(values.get("robot"))) is None:
        return dict(values)
    if values.get("task") not in (None, TrainConfig.task, ROBOT_TASK):
        raise InputError(f"--robot has no effect with --task {values['task']}. Leave out one of them.")
    given = {name: value for name, value in values.items() if value is not None or "." not in name}
    is_whole = given.keys() >= fields_of(PARTS.values()).keys()
    return dict(values) | ({} if is_whole else load_profile(robot).values) | given | {"task": ROBOT_TASK}
