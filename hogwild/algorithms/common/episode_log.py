"""Logs each training episode's return, length and scores, at little cost for each step.

The episodes that end first are the short ones, and those are seldom typical. So episodes are logged in the
order in which they began: one that has ended is held back until it began longer ago, in its worker's steps,
than any that is under way in any worker. What a dead worker held back is lost with what it had under way.
"""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from hogwild.engine.protocols import WORKER_STEPS, WorkerContext
from hogwild_envs.jit import kernel

LONGEST_WAIT_STEPS = 100_000  # an episode may never end
ENOUGH_ENVIRONMENTS = 32  # for one worker to log before the others have shown how long theirs take
# Columns of a table of episodes. Any scores follow.
START, LENGTH, RETURN, CLIPPED_RETURN, SCORES = range(5)
# Columns of a worker's shared row: the age of its oldest episode, and whether its first ones have all ended.
AGE, SETTLED = WORKER_STEPS + 1, WORKER_STEPS + 2


class EpisodeLog:
    """`metrics` are keys of an episode's last info.

    With `reset_steps`, each end is followed by a step that only resets, and is marked as an end too.
    With `clipped`, the returns of the rewards within ±1 are logged as well.
    """

    def __init__(
        self,
        count: int,
        metrics: tuple[str, ...],
        context: WorkerContext,
        *,
        reset_steps: bool,
        clipped: bool = False,
    ) -> None:
        self._telemetry, self._progress = context.telemetry, context.progress
        self._metrics, self._first_length, self._clipped = metrics, -int(reset_steps), clipped
        self._shared_rows, self._own_row = context.shared_rows, context.shared_rows[context.shard]
        self._inherited_age = int(self._own_row[AGE])  # a dead worker's: episodes may still take so long
        self._steps = 0  # of each environment
        self._running = np.zeros((count, SCORES))
        self._finished: list[np.ndarray] = []
        self._scores: list[np.ndarray] = []
        self._held = np.empty((0, SCORES + len(metrics)))
        self._infos: list[dict[str, float]] = []  # of each held episode, and then of each finished one
        self._lost_lives: list[np.ndarray] = []
        self._longest = 0.0  # of the episodes that have ended
        self._telemetry.before_report(self._record)

    def add_scores(self, scores: Mapping[str, np.ndarray], which: np.ndarray | slice) -> None:
        """`which` picks the episodes that have ended from each array, by step and then by environment."""
        if self._metrics:
            self._scores.append(np.array([scores[name][which] for name in self._metrics]))

    def add_infos(self, numbers: Iterable[dict[str, float]]) -> None:
        """Whatever other numbers each episode had, in the same order. Call it for all episodes or none."""
        self._infos += numbers

    def add_lost_lives(self, lost: np.ndarray) -> None:
        """[B]: where one step's end is only that of a life. Call it for all steps or none."""
        self._lost_lives.append(lost)

    def add_steps(self, rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> None:
        """Every array is [T, B]."""
        if self._lost_lives:
            whole, self._lost_lives = ~np.array(self._lost_lives), []
            terminated, truncated = terminated & whole, truncated & whole
        ended = np.empty((rewards.size, SCORES))
        count, oldest = _totals(
            rewards, terminated, truncated, self._running, self._steps, self._first_length, ended
        )
        self._steps += len(rewards)
        age = self._steps - oldest
        if count:
            self._finished.append(ended[:count].copy())
        self._own_row[AGE] = max(age, self._inherited_age) if self._steps < self._inherited_age else age
        if age < self._steps or age >= LONGEST_WAIT_STEPS:
            self._own_row[SETTLED] = 1

    def _record(self) -> None:
        if self._finished:
            self._hold(np.concatenate(self._finished))
        wait = min(self._shared_rows[:, AGE].max(), LONGEST_WAIT_STEPS)
        due = self._held[:, START] < self._steps - wait
        if due.any() and self._wait_is_known():
            self._log(self._held[due])
            self._held = self._held[~due]
            self._log_infos(due)

    def _hold(self, ended: np.ndarray) -> None:
        self._telemetry.count("episodes", len(ended))
        self._longest = max(self._longest, ended[:, LENGTH].max())
        if self._metrics:  # a worker that fails within a rollout has more scores than episodes
            scores = np.concatenate(self._scores, axis=1)
            ended, self._scores = np.hstack([ended, scores[:, : len(ended)].T]), [scores[:, len(ended) :]]
        self._held = np.concatenate([self._held, ended])
        self._finished.clear()

    def _wait_is_known(self) -> bool:
        """Until every worker's first episodes have ended, the wait may be too short for the longest kind."""
        steps, ages, settled = self._shared_rows.T[[WORKER_STEPS, AGE, SETTLED]]
        idle = (steps > 0) & (ages == 0)  # in a user's algorithm, a worker may play no episodes
        ages = ages[(settled == 0) & ~idle]
        enough = len(self._running) >= ENOUGH_ENVIRONMENTS or self._progress() >= 1
        return not len(ages) or (enough and ages.max() < self._longest)

    def _log(self, episodes: np.ndarray) -> None:
        self._telemetry.spread("episode/return", episodes[:, RETURN].tolist())
        self._telemetry.spread("episode/length", episodes[:, LENGTH].tolist())
        if self._clipped:
            self._telemetry.spread("episode/clipped_return", episodes[:, CLIPPED_RETURN].tolist())
        for name, scores in zip(self._metrics, episodes[:, SCORES:].T, strict=True):
            self._telemetry.mean(f"episode/{name}", float(scores.mean()), weight=len(scores))

    def _log_infos(self, due: np.ndarray) -> None:
        for numbers in itertools.compress(self._infos, due):
            for name, value in numbers.items():
                self._telemetry.mean(f"episode/{name}", value)
        self._infos = [*itertools.compress(self._infos, ~due), *self._infos[len(due) :]]


@kernel(_nrt=False)
def _totals(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    running: np.ndarray,
    first_step: int,
    first_length: int,
    finished: np.ndarray,
) -> tuple[int, int]:
    """Add the steps to `running`. Returns how many episodes ended, and when the oldest of the rest began."""
    count, oldest = 0, first_step + len(rewards)
    for t in range(rewards.shape[0]):
        for row in range(rewards.shape[1]):
            running[row, LENGTH] += 1
            running[row, RETURN] += rewards[t, row]
            running[row, CLIPPED_RETURN] += min(max(rewards[t, row], -1), 1)
            if (terminated[t, row] or truncated[t, row]) and running[row, LENGTH]:
                for column in range(SCORES):
                    finished[count, column], running[row, column] = running[row, column], 0
                running[row, START], running[row, LENGTH] = first_step + t + 1, first_length
                count += 1
    for row in range(len(running)):
        oldest = int(running[row, START]) if running[row, START] < oldest else oldest
    return count, oldest
