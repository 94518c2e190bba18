"""The driver's inputs, from our simulator."""

import cmath
from types import SimpleNamespace

import numpy as np

from hogwild_driver.geometry import Pose

STILL = HALT = (0.0, 0.0)


def scan_of(lidar, ranges):
    first, second = np.float32(lidar.angles_rad[0]), np.float32(lidar.angles_rad[1] - lidar.angles_rad[0])
    return SimpleNamespace(
        ranges=np.array(ranges, np.float32),
        angle_min=float(first),
        angle_increment=float(second),
        range_min=lidar.min_range_m,
        range_max=lidar.max_range_m,
    )


def believed(run):
    state = run.task.world.bases.states[0]
    return Pose(complex(state["believed_x"], state["believed_y"]), cmath.rect(1, state["believed_rad"]))


def seen_from(pose, points):
    places = pose.to_frame(np.array(points, float) @ (1, 1j))
    return np.stack([places.real, places.imag], -1)


def sensed(run):
    """The arguments of `command`."""
    state = run.task.world.bases.states[0]
    scan = scan_of(run.task.settings.profile.lidar, run.task.world.lidars.ranges_m[0])
    goal = seen_from(believed(run), run.episodes[0].goal[:2])
    return scan, goal, (state["measured_speed"], state["measured_turn"])


def play(run, command, steps=10**6):
    """`command` takes what is sensed. Returns the true places, as complex numbers."""
    places = [run.poses()[0, :2] @ (1, 1j)]
    while not run.done.all() and len(places) <= steps:
        run.step([command(*sensed(run))])
        places.append(run.poses()[0, :2] @ (1, 1j))
    return np.array(places)


def wish(monkeypatch, driver, *commands):
    """Put a policy that always wants these in the trained one's place."""
    monkeypatch.setattr(driver, "_ranked", lambda *_: list(commands))
