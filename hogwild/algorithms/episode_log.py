"""Each training episode's return, length and scores, at a small cost for each step."""

from typing import Any

import numpy as np

from hogwild.engine.telemetry import Telemetry
from hogwild_envs.jit import kernel

HELD_EPISODES = 1024


class EpisodeLog:
    """`metrics` are keys of the environments' `final_info`."""

    def __init__(self, count: int, metrics: tuple[str, ...], telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._running = np.zeros((2, count))  # returns and lengths
        self._finished = np.zeros((2, HELD_EPISODES + count))
        self._held = 0
        self._sums = dict.fromkeys(metrics, 0.0)
        telemetry.before_report(self._record)

    def step(self, reward: np.ndarray, valid: np.ndarray, ended: np.ndarray, info: dict[str, Any]) -> None:
        held = _tally(reward, valid, ended, self._running, self._finished, self._held)
        if held > self._held:
            self._held = held
            for name in self._sums:
                self._sums[name] += _sum_where(info["final_info"][name], ended)
            if held >= HELD_EPISODES:
                self._record()

    def _record(self) -> None:
        if not self._held:
            return
        returns, lengths = self._finished[:, : self._held].tolist()
        self._telemetry.spread("episode/return", returns)
        self._telemetry.spread("episode/length", lengths)
        self._telemetry.count("episodes", self._held)
        for name, total in self._sums.items():
            self._telemetry.mean(f"episode/{name}", total / self._held, weight=self._held)
        self._held, self._sums = 0, dict.fromkeys(self._sums, 0.0)


@kernel
def _tally(
    reward: np.ndarray,
    valid: np.ndarray,
    ended: np.ndarray,
    running: np.ndarray,
    finished: np.ndarray,
    held: int,
) -> int:
    for row in range(len(ended)):
        running[0, row] += reward[row]
        running[1, row] += valid[row]
        if ended[row]:
            finished[0, held], finished[1, held] = running[0, row], running[1, row]
            running[0, row] = running[1, row] = 0
            held += 1
    return held


@kernel
def _sum_where(values: np.ndarray, chosen: np.ndarray) -> float:
    total = 0.0
    for row in range(len(chosen)):
        if chosen[row]:
            total += values[row]
    return total
