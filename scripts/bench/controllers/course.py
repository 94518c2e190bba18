"""The rules of the race, which are the same for every trainer: when it is scored, how, and when it ends."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium

RESULT = "curve.json"
GOALS = {"Pendulum-v1": -200.0, "Hopper-v5": 1500.0}
EPISODES = {"Pendulum-v1": 20, "Hopper-v5": 5}
LEAST_GAP_SECONDS, GROWTH = 0.2, 1.07

Act = Callable[[Any], Any]  # from one observation to the greedy action, in the task's own units


class Course:
    """`first_episode` seeds the episodes, so that settings are chosen on others than those of the race."""

    def __init__(self, task: str, first_episode: int, limit_seconds: float) -> None:
        self._task, self._first_episode, self._limit_seconds = task, first_episode, limit_seconds
        self.curve: list[dict[str, float]] = []
        self.due = 0.0

    def score(self, act: Act, seconds: float, env_steps: int) -> bool:
        """Add a point to the curve, and return whether the race goes on."""
        with gymnasium.make(self._task) as env:
            mean = statistics.mean(
                _play(env, act, self._first_episode + n) for n in range(EPISODES[self._task])
            )
        self.curve.append({"seconds": seconds, "env_steps": env_steps, "return": mean})
        self.due = max(seconds + LEAST_GAP_SECONDS, seconds * GROWTH)
        return mean < GOALS[self._task] and seconds < self._limit_seconds


def _play(env: gymnasium.Env, act: Act, seed: int) -> float:
    (observation, _), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, ended = total + float(reward), terminated or truncated
    return total


class Peer:
    """A peer's side. It scores itself, and its clock stands still meanwhile."""

    def __init__(self) -> None:
        self.given = given = SimpleNamespace(**json.loads(sys.argv[1]))
        self._course, self._began = Course(given.task, given.first_episode, given.limit_seconds), given.began

    def goes_on(self, act: Act, env_steps: int) -> bool:
        """Call it after every step or update."""
        if (seconds := time.monotonic() - self._began) < self._course.due:
            return True
        goes_on = self._course.score(act, seconds, env_steps)
        Path(RESULT).write_text(json.dumps(self._course.curve))
        self._began = time.monotonic() - seconds
        return goes_on
