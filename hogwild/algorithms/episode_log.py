"""Each training episode's return, length and scores. A step is only copied; the sums are done in bulk."""

from typing import Any

import numpy as np

from hogwild.engine.telemetry import Telemetry
from hogwild_envs.jit import kernel

HELD_ENV_STEPS = 32_768


class EpisodeLog:
    """`metrics` are keys of the environments' `final_info`."""

    def __init__(self, count: int, metrics: tuple[str, ...], telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._capacity, self._held = max(1, HELD_ENV_STEPS // count), 0
        shape = (self._capacity, count)
        self._rewards, self._valid, self._ended = np.zeros(shape), np.ones(shape, bool), np.zeros(shape, bool)
        self._scores = {name: np.zeros(shape) for name in metrics}
        self._returns, self._lengths = np.zeros(count), np.zeros(count)  # of the episodes under way
        telemetry.before_report(self._record)

    def step(self, reward: np.ndarray, valid: np.ndarray, ended: np.ndarray, info: dict[str, Any]) -> None:
        t = self._held
        self._rewards[t], self._valid[t], self._ended[t] = reward, valid, ended
        if "final_info" in info:
            for name, scores in self._scores.items():
                scores[t] = info["final_info"][name]
        self._held += 1
        if self._held == self._capacity:
            self._record()

    def _record(self) -> None:
        held, self._held = slice(self._held), 0
        ended = self._ended[held]
        returns, lengths = _totals(
            self._rewards[held], self._valid[held], ended, self._returns, self._lengths
        )
        if not len(returns):
            return
        self._telemetry.spread("episode/return", returns.tolist())
        self._telemetry.spread("episode/length", lengths.tolist())
        self._telemetry.count("episodes", len(returns))
        for name, scores in self._scores.items():
            self._telemetry.mean(f"episode/{name}", float(scores[held][ended].mean()), weight=len(returns))


@kernel
def _totals(
    rewards: np.ndarray, valid: np.ndarray, ended: np.ndarray, returns: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Add [T, B] steps to the running `returns` and `lengths`; gives both for each episode that ended."""
    finished, count = np.empty((2, ended.sum())), 0
    for t in range(len(ended)):
        for row in range(len(returns)):
            returns[row] += rewards[t, row]
            lengths[row] += valid[t, row]
            if ended[t, row]:
                finished[0, count], finished[1, count] = returns[row], lengths[row]
                returns[row] = lengths[row] = 0
                count += 1
    return finished
