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
    return lambda robot="turtlebot3", guard=True: exported_driver(folder(robot), guard=guard)
