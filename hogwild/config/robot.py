"""`--robot`, which stands for a task and for all the settings of a profile.

A run stores those settings themselves, so its checkpoints do not depend on the profile's file.
"""

from typing import Any

from hogwild.config.run import TrainConfig, fields_of
from hogwild.config.values import Values
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import PARTS, ROBOTS, load_profile
from hogwild_envs.settings import flag

ROBOT_TASK = "robot"
PROFILE_SETTINGS = frozenset(fields_of(PARTS.values()))


def with_profile(values: Values, beneath: Values | None = None) -> dict[str, Any]:
    """`values`, and under them the settings of the profile that they name.

    `beneath` is what they will override. Its profile settings stand, unless they are another robot's.
    """
    if (robot := TrainConfig.fields()["robot"].checked(values.get("robot"))) is None:
        return dict(values)
    if values.get("task") not in (None, TrainConfig.task, ROBOT_TASK):
        raise InputError(f"--robot has no effect with --task {values['task']}. Leave out one of them.")
    given = {name: value for name, value in values.items() if value is not None or "." not in name}
    if beneath and beneath.get("robot") in (None, robot):
        given = {name: v for name, v in beneath.items() if name in PROFILE_SETTINGS and v is not None} | given
    if given.keys() >= PROFILE_SETTINGS:
        _check_name(robot, given)
    else:
        given = load_profile(robot).values | given
    return dict(values) | given | {"task": ROBOT_TASK}


def _check_name(robot: str, values: Values) -> None:
    """Beside a whole profile, as in a stored config, the name is only a label. It must not mislead."""
    own = {name: TrainConfig.fields()[name].checked(values[name]) for name in PROFILE_SETTINGS}
    for name in ROBOTS:
        if robot != name and not robot.lower().endswith(".toml") and own == load_profile(name).values:
            raise InputError(
                f"The robot is {robot!r}, but the [base] and [lidar] beside it are {name}'s. Remove those."
            )


def check_scoring(given: Values, settings: Values) -> None:
    """Refuse what was given for scoring, but acts only in training."""
    unread = {"world.crowded_share", "world.sluggish_share"}
    unread |= set() if settings.get("world.people") else {"world.giving_way"}
    for name in sorted(unread.intersection(given)):
        raise InputError(
            f"{flag(name)} has no effect on scores, whose episodes have the profile's robot and only the "
            "people of --world.people. Leave it out."
        )
