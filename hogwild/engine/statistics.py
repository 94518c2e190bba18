"""Running statistics of all that the workers have seen, with which a model normalises.

Each worker adds to a shared row of its own, so nothing is lost to a race. A row holds counts, means and
variances, and not sums, so that one which is read while it is being written is still about right.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hogwild_envs.jit import kernel

COUNT, MEAN, VARIANCE, PARTS = range(4)  # of a row
LARGEST = -1  # a row's last column, whose mean is the largest return
EARLIER, ELSEWHERE = -2, -1  # the rows for a checkpoint's statistics, and for the other nodes'
MOST = 1e18  # a larger reading counts as infinite, as its square would not fit in a checkpoint
MOST_GROWTH = 10.0  # of the largest return from one reward, so that a lone outlier does not drown the rest


class Statistic(nn.Module):
    """A part of a model whose buffers the engine fills in. They are saved, but never pushed or pulled."""


class Moments(Statistic):
    """The mean and variance of some columns of the observations. A model may hold copies of one."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("variance", torch.ones(columns))
        self.least_variance = np.zeros(columns)

    def samples(self, observation: Mapping[str, np.ndarray]) -> Iterable[np.ndarray]:
        """A batch as [N, columns, K] arrays, which cover the columns in order."""
        raise NotImplementedError


class LargestReturn(Statistic):
    """The greatest size that a discounted sum of rewards has had. Learners see that as `scaled_to`."""

    largest: Tensor

    def __init__(self, gamma: float, scaled_to: float) -> None:
        super().__init__()
        self.gamma, self.scaled_to = gamma, scaled_to
        self.register_buffer("largest", torch.zeros((), dtype=torch.float64))

    def factor(self, largest: float) -> float:
        """What rewards are multiplied by."""
        return self.scaled_to / largest if largest else 1.0


class SharedStatistics:
    """The store's rows. They begin with what `model` holds."""

    def __init__(self, model: nn.Module, workers: int) -> None:
        moments, returns = _statistics_in(model)
        columns = len(moments[0].mean) if moments else 0
        self.rows = torch.zeros(workers + 2, PARTS, columns + 1, dtype=torch.float64).share_memory_()
        for part in moments[:1]:
            self.earlier[:, :LARGEST] = torch.stack([part.count.expand(columns), part.mean, part.variance])
        if returns:
            self.earlier[MEAN, LARGEST] = returns.largest

    @property
    def earlier(self) -> Tensor:
        return self.rows[EARLIER]

    def copy_into(self, model: nn.Module) -> None:
        """For a checkpoint."""
        moments, returns = _statistics_in(model)
        if self.rows[:EARLIER].any() or self.rows[ELSEWHERE].any():  # so the first save compiles nothing
            total = _combined(self.rows.numpy())
            for part in moments:
                _adopt(total, part.least_variance, *_arrays_of(part))
            if returns:
                returns.largest.fill_(total[MEAN, LARGEST])

    def exchange(self, rank: int, nodes: int, add_up: Callable[[Tensor], None]) -> None:
        """Tell the other nodes what this one's workers have seen, and learn what theirs have."""
        rows, by_node = self.rows.numpy(), torch.zeros(nodes, *self.rows.shape[1:], dtype=torch.float64)
        by_node.numpy()[rank] = _combined(rows[:EARLIER])
        add_up(by_node)
        by_node[rank] = 0
        rows[ELSEWHERE] = _combined(by_node.numpy())


class WorkerStatistics:
    """One worker's side. It does nothing for a model that keeps no statistics."""

    def __init__(self, shared: SharedStatistics, model: nn.Module, worker: int) -> None:
        self._rows = shared.rows.numpy()
        self._own, (self._moments, self._returns) = self._rows[worker], _statistics_in(model)
        self._buffers = [(part.least_variance, *_arrays_of(part)) for part in self._moments]
        self._running = np.zeros(0)  # each environment's discounted sum

    @classmethod
    def of_nothing(cls) -> "WorkerStatistics":
        return cls(SharedStatistics(nn.Module(), 1), nn.Module(), 0)

    def add_observations(self, observation: Mapping[str, np.ndarray], counted: np.ndarray) -> None:
        """`counted` picks rows of the batch."""
        first = 0
        for samples in self._moments[0].samples(observation) if self._moments else ():
            _add_samples(samples, counted, self._own, first)
            first += samples.shape[1]

    def add_rewards(self, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """Both are [T, B]. A time limit does not restart a sum, as values are bootstrapped past it."""
        if self._returns:
            if not len(self._running):
                self._running = np.zeros(rewards.shape[1])
            gamma, largest = self._returns.gamma, self._largest_return
            self._own[MEAN, LARGEST] = _add_rewards(rewards, terminated, gamma, self._running, largest)

    @property
    def reward_factor(self) -> float:
        return self._returns.factor(self._largest_return) if self._returns else 1.0

    @property
    def awaits_a_reward(self) -> bool:
        """Whether returns are followed, and every reward of every worker has been zero."""
        return self._returns is not None and not self._largest_return

    @property
    def _largest_return(self) -> float:
        return float(self._rows[:, MEAN, LARGEST].max())

    def pull(self) -> None:
        """Give the worker's model the moments of all the workers."""
        if self._buffers:
            total = _combined(self._rows)
            for buffers in self._buffers:
                _adopt(total, *buffers)


def _statistics_in(model: nn.Module) -> tuple[list[Moments], LargestReturn | None]:
    moments = [module for module in model.modules() if isinstance(module, Moments)]
    return moments, next((module for module in model.modules() if isinstance(module, LargestReturn)), None)


def _arrays_of(moments: Moments) -> tuple[np.ndarray, ...]:
    return moments.count.numpy().reshape(1), moments.mean.numpy(), moments.variance.numpy()


@kernel(_nrt=False)
def _merge(row: np.ndarray, column: int, count: float, mean: float, variance: float) -> None:
    """Chan's rule for the moments of two sets together."""
    if count:
        share, shift = count / (row[COUNT, column] + count), mean - row[MEAN, column]
        row[VARIANCE, column] = (1 - share) * (row[VARIANCE, column] + share * shift**2) + share * variance
        row[MEAN, column] += share * shift
        row[COUNT, column] += count


@kernel
def _combined(rows: np.ndarray) -> np.ndarray:
    total = np.zeros(rows.shape[1:])
    for row in rows:
        for column in range(row.shape[1] - 1):
            _merge(total, column, row[COUNT, column], row[MEAN, column], row[VARIANCE, column])
        total[MEAN, LARGEST] = max(total[MEAN, LARGEST], row[MEAN, LARGEST])
    return total


@kernel
def _adopt(
    total: np.ndarray, least: np.ndarray, count: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    for column in range(len(mean)):
        if total[COUNT, column]:
            count[0] = max(count[0], total[COUNT, column])
            mean[column], variance[column] = total[MEAN, column], max(total[VARIANCE, column], least[column])


@kernel
def _add_samples(samples: np.ndarray, counted: np.ndarray, row: np.ndarray, first: int) -> None:
    """Infinite readings are left out. Measuring from the last mean keeps an offset from costing digits."""
    sums = np.zeros((PARTS, samples.shape[1]))
    for n in range(len(samples)):
        for column in range(samples.shape[1] * counted[n]):
            for k in range(samples.shape[2]):
                value = np.float64(samples[n, column, k])
                if abs(value) < MOST:
                    offset = value - row[MEAN, first + column]
                    sums[COUNT, column] += 1
                    sums[MEAN, column] += offset
                    sums[VARIANCE, column] += offset**2
    for column in range(samples.shape[1]):
        count = sums[COUNT, column]
        if count:
            offset = sums[MEAN, column] / count
            variance = max(0.0, sums[VARIANCE, column] / count - offset**2)
            _merge(
                row, first + column, count / samples.shape[2], row[MEAN, first + column] + offset, variance
            )


@kernel
def _add_rewards(
    rewards: np.ndarray, terminated: np.ndarray, gamma: float, running: np.ndarray, largest: float
) -> float:
    for t in range(len(rewards)):
        for env in range(len(running)):
            most = MOST_GROWTH * largest if largest else np.inf
            reward = min(max(rewards[t, env], -most), most)
            total = gamma * running[env] + reward
            largest = max(largest, abs(total), abs(reward))
            running[env] = 0.0 if terminated[t, env] else total
    return largest
