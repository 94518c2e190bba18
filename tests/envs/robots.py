"""Robots in hand-made scenes."""

import numpy as np

from hogwild_envs.profiles import Profile, load_profile
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.robot.config import DriveConfig, RobotSettings, WorldConfig
from hogwild_envs.tasks.robot.environments import RobotEpisodes

IDEAL_BASE = {"variation": 0, "odometry_error": 0, "latency_s": 0, "skid_steer": False}
IDEAL_LIDAR = {"noise_m": 0, "dropout": 0}
L_SHAPE = ((0.3, 0.2), (-0.2, 0.2), (-0.2, -0.2), (0.1, -0.2), (0.1, 0.05), (0.3, 0.05))


def profile(robot="turtlebot3", *, ideal=True, base=None, lidar=None):
    built_in = load_profile(robot)
    return Profile(
        built_in.base.changed(**(IDEAL_BASE if ideal else {}) | (base or {})),
        built_in.lidar.changed(**(IDEAL_LIDAR if ideal else {}) | (lidar or {})),
    )


def trips(scene, start, heading, goal, robot=None, *, count=1, seed=0, world=None, drive=None, **sim):
    """The same start and goal for `count` robots, each with random numbers of its own."""
    settings = RobotSettings(
        profile=robot or profile(), world=WorldConfig(**world or {}), drive=DriveConfig(**drive or {})
    )
    episodes = [Episode(str(index), scene.name, start, heading, goal) for index in range(count)]
    return RobotEpisodes(
        open_scenes(scene),
        episodes,
        settings=settings,
        seed=seed,
        config=RobotEpisodes.rules.default_config.changed(**sim),
    )


def hold(run, command, steps=10**6):
    """Send one command until all are done, or so many times. Returns the poses [steps + 1, robots, 3]."""
    poses = [run.poses()]
    while len(poses) <= steps and not run.done.all():
        run.step(np.tile(np.array(command, float), (len(run), 1)))
        poses.append(run.poses())
    return np.array(poses)
