"""Turns a laser scan, a goal and the measured speeds into a command for a robot's base.

    from driver import Driver

    driver = Driver(FOLDER)
    driver.reset()  # for each new goal
    linear, angular = driver.command(scan, goal=(ahead_m, left_m), velocity=(linear, angular))

Call `command` every `driver.period_s`. Units are metres, radians and seconds. No policy has run on hardware.
"""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from hogwild_driver.freshness import Freshness
from hogwild_driver.guard import HALT, Guard, Speeds
from hogwild_driver.obstacles import Obstacles
from hogwild_driver.paths import PathFollower
from hogwild_driver.perception import Perception
from hogwild_driver.progress import Progress
from hogwild_driver.robot import described_robot
from hogwild_driver.scans import Returns, ScanError, nearest_returns

__all__ = ["Driver", "ScanError"]

STATE = "recurrent_state"
FARTHEST_M = 1e6
MOST_SPEEDS = 20.0, 50.0  # that odometry could truly report
ALTERNATIVES = 8  # of the policy's likeliest commands, among which the guard looks for a safe one
APPROACH = 0.35  # of the acceleration, with which it slows for the goal


class Driver:
    """`folder` is one that `hogwild export` wrote.

    After a command, `status` is driving, braking, arrived, stuck, gave up, no scan or bad input.
    """

    status: str
    inputs: dict[str, np.ndarray]  # the policy's latest

    def __init__(self, folder: str | os.PathLike[str], guard: bool = True) -> None:
        self._session, self.description = _load(Path(folder).expanduser())
        self.robot = described_robot(json.dumps(self.description))
        self.period_s = self.robot.period_s
        self._perception, self._follower = Perception(self.robot), PathFollower(self.robot.max_speed)
        self._guard = Guard(self.robot, Obstacles(self.robot, self._perception)) if guard else None
        self._freshness = Freshness(self.period_s)
        # The observations that the run's wrappers added. Set each before a command.
        self.added: dict[str, Any] = {
            name: None for name, entry in self.description["inputs"].items() if entry.get("added")
        }
        self.reset()

    def reset(self) -> None:
        """Forget the goal, and the map that was made on the way to it."""
        if self._guard:
            self._guard.reset()
        self._perception.reset()
        self._follower.reset()
        self._freshness.reset()
        self._wanted: list[Speeds] = []
        self._progress = Progress(self.robot.success_m, self.robot.max_speed)
        state = self.description["inputs"].get(STATE)
        self._state = {STATE: np.zeros((1, *state["shape"][1:]), np.float32)} if state else {}
        self._last: Speeds = HALT
        self._now_s = 0.0
        self.status, self.inputs = "driving", {}

    @property
    def arrived(self) -> bool:
        return self.status == "arrived"

    @property
    def stuck(self) -> bool:
        return self._progress.is_stuck and not self.arrived

    def command(
        self, scan: Any, goal: Any = None, velocity: Any = None, *, path: Any = None, elapsed_s: float = 0.0
    ) -> Speeds:
        """The linear and the angular speed to send. Raises ScanError for a scan that the policy cannot use.

        `goal` is metres ahead and to the left. `path` is a list of such points to follow, in place of the
        goal or on the way to it. `elapsed_s` is the time since the last call, if that was not a period.
        """
        last, self._last, self.status = self._last, HALT, "bad input"
        if goal is None and path is None:
            raise ValueError("Give a goal or a path.")
        if not 0 <= elapsed_s < math.inf:
            raise ValueError(f"elapsed_s is {elapsed_s}; give the seconds since the last call.")
        way = np.concatenate([_pairs(path, "The path", 2), _pairs(goal, "The goal", 1)])
        if velocity is None:
            raise ValueError("Give the measured speeds as velocity=(linear, angular).")
        for name in [name for name, values in self.added.items() if values is None]:
            raise ValueError(f"The policy was trained with a wrapper's {name}; set driver.added[{name!r}].")
        (measured,) = _pairs(velocity, "The velocity", 1).tolist()
        returns = None if scan is None else nearest_returns(scan, self.robot.lidar)
        is_sound = abs(measured.real) < MOST_SPEEDS[0] and abs(measured.imag) < MOST_SPEEDS[1]
        if is_sound and len(way) and np.isfinite(way).all() and np.abs(way).max() < FARTHEST_M:
            speeds = measured.real, measured.imag
            self._last, self.status = self._drive(returns, way, speeds, last, elapsed_s or self.period_s)
        return self._last

    def _drive(
        self, returns: Returns | None, way: np.ndarray, velocity: Speeds, last: Speeds, elapsed_s: float
    ) -> tuple[Speeds, str]:
        perception, progress, freshness = self._perception, self._progress, self._freshness
        self._now_s += elapsed_s
        target = self._move(way, velocity, elapsed_s)
        left_m = abs(target) if len(way) == 1 or self._follower.is_at_end else math.inf
        progress.note_goal(left_m, velocity[0], elapsed_s)
        if returns is not None:
            freshness.note(returns, velocity, elapsed_s)
        if progress.is_there:
            return HALT, "arrived" if progress.has_arrived else "driving"
        progress.note_place(perception.pose.place, self._follower.passed_m, elapsed_s)
        if progress.has_given_up:
            return HALT, "gave up"
        if returns is None or freshness.is_empty or freshness.is_stale:
            return HALT, "no scan"
        if not (freshness.age_s and self.inputs):  # a scan that comes again is from an earlier pose
            self.inputs = perception.observe(returns, last)
            if self._guard:
                self._guard.obstacles.see(returns, velocity[1], self._now_s)
            self._wanted = self._ranked(velocity, last)
        wanted = self._slowed(self._wanted, left_m)
        if not wanted:
            return HALT, "bad input"
        command = wanted[0]
        if self._guard:
            held_s = min(max(elapsed_s, self.period_s), 2 * self.period_s)  # longer, for a slow scanner
            offered = wanted if progress.has_stalled else self._guard.looking_first(wanted)
            command = self._guard.choose(offered, velocity, last, self._now_s, held_s)
        return command, "stuck" if progress.is_stuck else "driving" if command == wanted[0] else "braking"

    def _move(self, way: np.ndarray, velocity: Speeds, elapsed_s: float) -> complex:
        """Reckon the new pose. Returns the point that the policy is to drive to."""
        perception, progress = self._perception, self._progress
        if len(way) > 1:
            target, landmark = self._follower.follow(way, progress.has_stalled)
        else:
            target = complex(way[0])
            landmark = None if progress.goal_moves else target
        before, goal = perception.pose.place, perception.goal
        perception.move(velocity, elapsed_s, target, landmark)
        if self.inputs:
            here = perception.pose.place
            progress.note_drift(abs(target) - abs(goal - here), abs(here - before))
        return target

    def _ranked(self, velocity: Speeds, last: Speeds) -> list[Speeds]:
        """The commands that the policy would give, the likeliest first."""
        feed = {name: values[None] for name, values in self.inputs.items()}
        for name, values in self.added.items():
            entry = self.description["inputs"][name]
            feed[name] = np.asarray(values, entry["dtype"]).reshape(1, *entry["shape"][1:])
        probabilities, *state = self._session.run(None, {**feed, **self._state})
        if not np.isfinite(probabilities).all():
            return []
        self._state = dict(zip(self._state, state))
        ranked = self.robot.commands[np.argsort(-probabilities[0], kind="stable")[:ALTERNATIVES]].tolist()
        # A policy that halts sees the same again, and so may never set off.
        return [(speed, turn) for speed, turn in ranked if speed or turn or not self._progress.has_stalled]

    def _slowed(self, commands: list[Speeds], left_m: float) -> list[Speeds]:
        """To a speed from which the robot can stop at the goal. The policy was trained only to reach it."""
        robot, braking = self.robot, APPROACH * self.robot.acceleration
        lost = braking * (robot.latency_s + robot.period_s)
        most = math.sqrt(lost**2 + 2 * braking * left_m) - lost
        return [(max(-most, min(speed, most)), turn) for speed, turn in commands]


def _load(folder: Path) -> tuple[Any, dict[str, Any]]:
    options, model = onnxruntime.SessionOptions(), (folder / "policy.onnx").read_bytes()
    options.intra_op_num_threads = 1  # idle threads would spin between commands
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        description = json.loads((folder / "policy.json").read_bytes())
        is_its_own = description == json.loads(session.get_modelmeta().custom_metadata_map["hogwild"])
    except Exception as error:  # onnxruntime's errors have no other base
        raise ValueError(
            f"The policy in {folder} is damaged ({error}); copy the whole folder again."
        ) from None
    if not is_its_own:
        raise ValueError(
            f"policy.json in {folder} has been edited, or is another policy's. "
            "To change the robot, export again with --robot."
        )
    if description["task"] != "robot":
        raise ValueError(f"The policy in {folder} is not a robot's; train one with `hogwild train --robot`.")
    return session, description


def _pairs(values: Any, name: str, dimensions: int) -> np.ndarray:
    """As complex numbers; none for None."""
    pairs = np.zeros((0, 2)) if values is None else np.array(values, float, order="C")
    if values is not None and (pairs.size or dimensions == 1) and pairs.shape[dimensions - 1 :] != (2,):
        wanted = "two numbers" if dimensions == 1 else "a list of points, each of two numbers"
        raise ValueError(f"{name} has the shape {pairs.shape}; give {wanted}.")
    return pairs.reshape(-1, 2).view(complex)[:, 0]
