"""Driving one episode in MuJoCo, and judging it by the true pose."""

import cmath
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from hogwild.acceptance.config import CONDITIONS
from hogwild.acceptance.drivers import DwaDriver, exported_driver
from hogwild.acceptance.onboard import SimulatedRobot
from hogwild.acceptance.physics import Walls
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild_driver.driver import Driver
from hogwild_driver.geometry import Pose
from hogwild_envs.sim.random_streams import stream_for
from hogwild_envs.tasks.robot.environments import RobotEpisodes

POLICY, DWA = "policy", "dwa"
ARRIVED, CONTACT, MISSED, TIMED_OUT = "arrived", "contact", "stopped off the goal", "timed out"
STUCK, BLIND, GAVE_UP = "stuck", "no scan", "gave up"  # as the driver has them
REST_M_S = 0.01


class Leg(NamedTuple):
    """A worker's request."""

    episode: int
    drives: list[tuple[str, str]]  # a condition and a driver


@dataclass(frozen=True)
class Trip:
    episode: int
    condition: str
    driver: str
    outcome: str
    seconds: float
    poses: np.ndarray  # [T + 1, 3]: x, y and heading
    route: np.ndarray  # [K, 2]: the shortest path
    braked: int  # steps at which the guard changed the command
    command_s: np.ndarray  # [T]: how long each call took


def drive(
    driver: Driver,
    robot: SimulatedRobot,
    route: np.ndarray,
    limit_s: float,
    follows: bool,
    heartbeat: Callable[[], None],
) -> tuple[str, list[Pose], int, list[float]]:
    """To arrive, a robot has to say so and come to rest within the tolerance, having touched nothing."""
    path, poses, braked = route @ (1, 1j), [robot.base.pose], 0
    calls_s: list[float] = []
    failure = TIMED_OUT
    driver.reset()
    while not robot.base.touched and (driver.arrived or len(calls_s) * driver.period_s < limit_s):
        if driver.arrived and abs(poses[-1].place - poses[-2].place) < REST_M_S * driver.period_s:
            is_there = abs(poses[-1].place - path[-1]) < driver.robot.success_m
            return ARRIVED if is_there else MISSED, poses, braked, calls_s
        seen = robot.believed.to_frame(path).view(float).reshape(-1, 2)
        goal = {"path": seen} if follows else {"goal": seen[-1]}
        began = time.perf_counter()
        command = driver.command(robot.scan, velocity=robot.velocity, **goal)
        calls_s.append(time.perf_counter() - began)
        if driver.status == GAVE_UP:
            break
        failure = driver.status if driver.status in (STUCK, BLIND) else TIMED_OUT
        braked += driver.status == "braking"
        robot.drive(command)
        poses.append(robot.base.pose)
        heartbeat()
    return CONTACT if robot.base.touched else failure, poses, braked, calls_s


@dataclass
class TripDriver:
    """A pool's handler. Every driver meets the same robot and the same faults in an episode."""

    folder: Path
    episodes: NavigationEpisodes
    guard: bool
    follows: bool

    def _driver(self, name: str) -> Driver:
        """A new one, as a little of what a driver has seen outlasts `reset`."""
        if name == DWA:
            return DwaDriver(self.folder, self.episodes.settings.profile.base)
        return exported_driver(self.folder, guard=self.guard)

    def __call__(self, leg: Leg, heartbeat: Callable[[], None]) -> list[Trip]:
        episodes, episode = self.episodes, self.episodes.episodes[leg.episode]
        profile = episodes.settings.profile
        batch = cast(RobotEpisodes, episodes.open(range(leg.episode, leg.episode + 1), heartbeat))
        (x, y, heading_rad), route = batch.poses()[0].tolist(), batch.shortest_path(0)
        limit_s = int(batch.task.world.trips["max_steps"][0]) * profile.base.period_s
        scene = episodes.scene_of(leg.episode)
        walls, start = Walls(scene, profile.base.height_m), Pose(complex(x, y), cmath.rect(1, heading_rad))
        seed, trips = stream_for(episodes.seed, episode.scene, episode.episode_id), []
        for condition, name in leg.drives:
            robot, driver = (
                SimulatedRobot(profile, CONDITIONS[condition], walls, start, seed),
                self._driver(name),
            )
            outcome, poses, braked, calls_s = drive(driver, robot, route, limit_s, self.follows, heartbeat)
            track = np.array([(place.real, place.imag, cmath.phase(facing)) for place, facing in poses])
            seconds = len(calls_s) * driver.period_s
            trips.append(
                Trip(leg.episode, condition, name, outcome, seconds, track, route, braked, np.array(calls_s))
            )
        return trips
