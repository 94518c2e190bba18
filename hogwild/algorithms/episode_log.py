"""Each training episode's return, length and scores, with as little as possible done for each step."""

from typing import Any

import numpy as np

from hogwild.engine.telemetry import Telemetry
from hogwild_envs.jit import kernel


class EpisodeLog:
    """`metrics` are keys of the environments' `final_info`, whose arrays are zero where no episode ended.

    With `reset_steps`, each end is followed by a step that only resets, and is marked as an end too.
    With `clipped`, the returns of the rewards within ±1 are logged as well.
    """

    def __init__(
        self,
        count: int,
        metrics: tuple[str, ...],
        telemetry: Telemetry,
        *,
        reset_steps: bool,
        clipped: bool = False,
    ) -> None:
        self._telemetry, self._first_length = telemetry, -int(reset_steps)
        self._scores: dict[str, list[np.ndarray]] = {name: [] for name in metrics}
        self._running = np.zeros((2, count))  # the returns and lengths of the episodes under way
        self._finished: list[np.ndarray] = []
        self._running_clipped = np.zeros((2, count)) if clipped else None
        telemetry.before_report(self._record)

    def add_scores(self, info: dict[str, Any]) -> None:
        for name, scores in self._scores.items():
            scores.append(info["final_info"][name])

    def add_steps(self, rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> None:
        """Every array is [T, B]."""
        self._finished.append(_totals(rewards, terminated, truncated, self._running, self._first_length))
        if self._running_clipped is not None:
            ended = _totals(
                rewards.clip(-1, 1), terminated, truncated, self._running_clipped, self._first_length
            )
            if len(ended):
                self._telemetry.spread("episode/clipped_return", ended[:, 0].tolist())

    def _record(self) -> None:
        returns, lengths = np.concatenate([np.empty((0, 2)), *self._finished]).T.tolist()
        self._finished.clear()
        if count := len(returns):
            self._telemetry.spread("episode/return", returns)
            self._telemetry.spread("episode/length", lengths)
            self._telemetry.count("episodes", count)
            for name, scores in self._scores.items():
                self._telemetry.mean(
                    f"episode/{name}", float(np.concatenate(scores).sum()) / count, weight=count
                )
                scores.clear()


@kernel
def _totals(
    rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, running: np.ndarray, first_length: int
) -> np.ndarray:
    """Add the steps to `running`, and return [N, 2]: the return and length of each episode that ended."""
    finished, count = np.empty((rewards.size, 2)), 0
    for t in range(rewards.shape[0]):
        for row in range(rewards.shape[1]):
            running[0, row] += rewards[t, row]
            running[1, row] += 1
            if (terminated[t, row] or truncated[t, row]) and running[1, row]:
                finished[count, 0], finished[count, 1] = running[0, row], running[1, row]
                running[0, row], running[1, row] = 0, first_length
                count += 1
    return finished[:count].copy()
