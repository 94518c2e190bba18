import copy
import functools

import pytest

import hogwild
from hogwild.acceptance.drivers import exported_driver


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The exported folder of a built-in robot, or of a profile's file."""
    return functools.cache(
        lambda robot: (
            hogwild.export_policy("pretrained", tmp_path_factory.mktemp("robot"), robot=robot).parent
        )
    )


@pytest.fixture(scope="session")
def driver(folder):
    """A new one each time, as a little of what it has seen outlasts `reset`."""
    made = functools.cache(lambda robot, guard: exported_driver(folder(robot), guard=guard))

    def new(robot="turtlebot3", guard=True):
        session = made(robot, guard)._session
        return copy.deepcopy(made(robot, guard), {id(session): session})

    return new
