"""A Jackal's policy on BARN's 50 test worlds: in our simulator, in MuJoCo, and in Gazebo where installed.

It keeps BARN's rules and score, but it is not the official harness.
"""

import functools
import hashlib
import math
import multiprocessing
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from barn_courses import (
    ARRIVAL_M,
    CLOCK_STARTS_M,
    HEADING_RAD,
    LIMIT_S,
    Course,
    barn_courses,
    score,
    validation_courses,
)
from common import PUBLIC_DATA, Results, read_flags, spread, table
from jackals import figures, in_gazebo
from jackals.interface import Jackal

import hogwild
from hogwild.acceptance.drivers import exported_driver
from hogwild.acceptance.onboard import Scan
from hogwild.builders import build_policy
from hogwild.config.pretrained import NAME
from hogwild.evaluation.player import play
from hogwild.processes.machine import usable_cores
from hogwild.runs.trained import load_trained
from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import load_profile
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.settings import Section, setting
from hogwild_envs.sim.random_streams import stream_for
from hogwild_envs.tasks.robot.config import DriveConfig, RobotSettings
from hogwild_envs.tasks.robot.dwa import FAST, DynamicWindow
from hogwild_envs.tasks.robot.environments import RobotEpisodes

ROBOT = "jackal"
DELAY_S = 0.05  # from a scan to its command, in MuJoCo and Gazebo, which would otherwise wait for the policy
START_S = 20.0  # a robot that has not set off by then has failed
Run = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    out: Path = setting(Path("runs/bench/barn"), "For the results. Give each policy a folder of its own.")
    policy: str = setting(NAME, "A Jackal's checkpoint or run folder, or pretrained.")
    worlds: Path = setting(PUBLIC_DATA / "barn", "The folder of BARN's worlds and reference paths.")
    validation: int = setting(0, "Play so many courses of our own instead, for choosing settings.", ge=0)
    simulators: tuple[Literal["ours", "dwa", "mujoco", "gazebo"], ...] = setting(
        ("ours", "dwa", "mujoco", "gazebo"), "Where to play; dwa is that baseline, in our simulator."
    )
    runs: int = setting(3, "In each world.", ge=1)
    processes: int = setting(usable_cores(), "Worlds played at once.", ge=1)


def judge(course: Course, places: Sequence[Any], touched: bool, period_s: float) -> Run:
    """From the true place after each period, up to the run's end. The clock errs against the robot."""
    moved = [math.dist(place, course.start) > CLOCK_STARTS_M for place in places]
    seconds = (len(places) - moved.index(True)) * period_s if any(moved) else math.inf
    arrived = math.dist(places[-1], course.goal) <= ARRIVAL_M and not touched and seconds < LIMIT_S
    return {
        "success": arrived,
        "contact": touched,
        "seconds": min(seconds, LIMIT_S),
        "score": score(arrived, seconds, course.reference_m),
    }


def in_our_simulator(course: Course, policy: str | None, runs: int) -> list[Run]:
    """Each run draws its own dynamics, latency and noise. Without a policy, `dwa` drives."""
    profile = load_profile(ROBOT)
    batch = RobotEpisodes(
        open_scenes(course.scene()),
        [course.episode(run) for run in range(runs)],
        config=SimConfig(success_m=ARRIVAL_M),
        settings=RobotSettings(profile=profile, drive=DriveConfig(slowness=0, spare_s=LIMIT_S + START_S)),
    )
    trained = load_trained(Path(policy), robot=ROBOT) if policy else None
    driver = build_policy(trained.model, trained.spaces, greedy=True) if trained else DynamicWindow(batch)
    observation, poses = batch.reset(), [batch.poses()]
    play(batch, observation, driver, range(runs), 0, lambda _: poses.append(batch.poses()))
    places = np.array(poses)[..., :2]
    return [
        judge(course, places[: row["steps"] + 1, run].tolist(), bool(row["contact"]), profile.base.period_s)
        for run, row in enumerate(batch.results())
    ]


def in_other_simulator(make: Callable[..., Jackal], course: Course, folder: Path, runs: int) -> list[Run]:
    """The exported driver gets noisy scans, the measured speeds, and the goal by dead reckoning."""
    driver, played, (first, second) = exported_driver(folder), [], figures.LASER_ANGLES[:2].tolist()
    period_s, sweep = (
        driver.period_s,
        (first, second - first, figures.LASER_MIN_RANGE, figures.LASER_MAX_RANGE),
    )
    with make(course.world, start=(*course.start, HEADING_RAD)) as jackal:
        for run in range(runs):
            jackal.reset(stream_for(course.name, run) % 2**32)
            driver.reset()
            reading, command = jackal.read(), (0.0, 0.0)
            places = [reading.pose[:2]]
            while len(places) * period_s < LIMIT_S + START_S:
                if reading.touched or math.dist(places[-1], course.goal) <= ARRIVAL_M:
                    break
                x, y, heading_rad = reading.odometry
                goal = (complex(*course.goal) - complex(x, y)) * np.exp(-1j * heading_rad)
                jackal.drive(command[0], command[1], DELAY_S)
                command = driver.command(
                    Scan(reading.ranges, *sweep), (goal.real, goal.imag), reading.velocity
                )
                jackal.drive(command[0], command[1], period_s - DELAY_S)
                reading = jackal.read()
                places.append(reading.pose[:2])
            played.append(judge(course, places, reading.touched, period_s))
    return played


def play_course(simulator: str, policy: str, folder: Path, runs: int, course: Course) -> list[Run]:
    torch.set_num_threads(1)
    if simulator in ("ours", "dwa"):
        return in_our_simulator(course, policy if simulator == "ours" else None, runs)
    if simulator == "gazebo":
        return in_other_simulator(in_gazebo.GazeboJackal, course, folder, runs)
    from jackals.in_mujoco import MujocoJackal  # an extra

    return in_other_simulator(MujocoJackal, course, folder, runs)


def summary_row(label: str, worlds: list[list[Run]]) -> list[object]:
    """The score's range is over the first, second and later runs of every world."""
    runs = [run for world in worlds for run in world]
    by_run = [statistics.mean(run["score"] for run in nth) for nth in zip(*worlds, strict=True)]
    success, contact = (statistics.mean(float(run[name]) for run in runs) for name in ("success", "contact"))
    seconds = [run["seconds"] for run in runs if run["success"]] or [math.nan]
    scores = f"{statistics.mean(by_run):.3f} ({min(by_run):.3f} to {max(by_run):.3f})"
    return [label, len(runs), f"{success:.3f}", f"{contact:.3f}", spread(seconds, ".1f"), scores]


def main() -> None:
    flags = read_flags(Flags, __doc__)
    results = Results(flags.out)
    folder = hogwild.export_policy(flags.policy, flags.out / "robot", robot=ROBOT).parent
    weights = (folder / "policy.onnx").read_bytes()  # which has the digests of the driver's files too
    played_with = hashlib.sha256(weights + repr((load_profile(ROBOT), FAST, flags.runs)).encode()).hexdigest()
    if results.get("weights and settings", lambda: played_with) != played_with:
        raise SystemExit(f"{flags.out} holds the results of other weights or settings; give another --out.")
    if flags.validation:
        courses = validation_courses(flags.out / "courses", flags.validation)
    elif not (courses := barn_courses(flags.worlds)):
        raise SystemExit(
            f"{flags.worlds} has no BARN worlds. Give their place as --worlds; see data/README.md."
        )
    labels = {
        "ours": "Our simulator",
        "dwa": "`dwa`, in our simulator",
        "mujoco": "MuJoCo",
        "gazebo": "Gazebo",
    }
    rows = []
    with multiprocessing.get_context("spawn").Pool(flags.processes) as pool:
        for simulator in flags.simulators:
            keys = {f"{course.name} in {simulator}": course for course in courses}
            waiting = {key: course for key, course in keys.items() if key not in results.values}
            if simulator == "gazebo" and waiting and not in_gazebo.is_installed():
                print("Gazebo is left out, as its gzserver is not on PATH.", file=sys.stderr)
                continue
            player = functools.partial(play_course, simulator, flags.policy, folder, flags.runs)
            for key, runs in zip(waiting, pool.imap(player, waiting.values()), strict=True):
                results.put(key, runs)
            rows.append(summary_row(labels[simulator], [results.values[key] for key in keys]))
    print(results.values["hardware"])
    print(table(("Where", "Runs", "Success", "Contact", "Seconds, of successes", "Score, of 0.5"), rows))


if __name__ == "__main__":
    main()
