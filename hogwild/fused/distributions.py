"""The fused twins of the distributions over actions: sampling, scoring, and the gradient of the scores.

Every array has a row for each choice. Columns of `outputs` beyond the distribution's own are left alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.networks.distributions import LOG_STD_RANGE, Categorical, Distribution, standard_normal
from hogwild.processes.compiling import compile_aside
from hogwild_envs.jit import FAST_MATH, kernel

_LEAST_LOG_STD, _MOST_LOG_STD = LOG_STD_RANGE
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Scores(NamedTuple):
    log_prob: np.ndarray  # [N]
    entropy: np.ndarray  # [N]
    # [2, N, size]. Each logit's probability and its logarithm; or the standard scores and the deviations.
    saved: np.ndarray


class FusedDistribution:
    """`sample(ends, outputs, noise, choices)` is a kernel, whose noise comes from `own_noise`."""

    def __init__(self, distribution: Distribution) -> None:
        self.size, self._is_categorical = distribution.size, isinstance(distribution, Categorical)
        # Where each part's logits end. A Gaussian's parts have one mean each.
        self.ends = np.arange(1, distribution.noise_size + 1)
        self.sample: Any
        self.sample, self._score, self._backward = _sample_gaussian, _score_gaussian, _gaussian_backward
        if isinstance(distribution, Categorical):
            self.ends = np.array([part.stop for part in distribution.parts])
            self.sample, self._score, self._backward = _sample_logits, _score_logits, _logits_backward
        matrix, vector = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)
        given: tuple[np.ndarray, ...] = self.ends, matrix, np.zeros((0, 0), distribution.choice_type)
        compile_aside(self._score, *given, vector, vector, matrix[None])
        compile_aside(self._backward, *given, matrix[None], vector, vector, matrix)

    def own_noise(self, uniform: np.ndarray) -> np.ndarray:
        return uniform if self._is_categorical else standard_normal(uniform)

    def score(self, outputs: np.ndarray, choices: np.ndarray) -> Scores:
        rows = len(choices)
        log_prob, entropy = np.empty((2, rows), np.float32)
        scores = Scores(log_prob, entropy, np.empty((2, rows, self.size), np.float32))
        self._score(self.ends, outputs, choices, *scores)
        return scores

    def backward(
        self,
        outputs: np.ndarray,
        choices: np.ndarray,
        scores: Scores,
        d_log_prob: np.ndarray,
        d_entropy: np.ndarray,
        d_outputs: np.ndarray,
    ) -> None:
        self._backward(self.ends, outputs, choices, scores.saved, d_log_prob, d_entropy, d_outputs)


_row_kernel = kernel(fastmath=FAST_MATH, _nrt=False)


@_row_kernel
def _highest(outputs: np.ndarray, row: int, start: int, end: int) -> Any:
    highest = outputs[row, start]
    for action in range(start + 1, end):
        highest = outputs[row, action] if outputs[row, action] > highest else highest
    return highest


@_row_kernel
def _sample_logits(ends: np.ndarray, outputs: np.ndarray, noise: np.ndarray, choices: np.ndarray) -> None:
    for row in range(len(choices)):
        for part in range(len(ends)):
            start, end = ends[part - 1] if part else 0, ends[part]
            highest, total = _highest(outputs, row, start, end), np.float32(0)
            for action in range(start, end):
                total += math.exp(outputs[row, action] - highest)
            # The last possible action that starts below the threshold, however the sums are rounded.
            choice, threshold, so_far = start, noise[row, part] * total, np.float32(0)
            for action in range(start, end):
                weight = math.exp(outputs[row, action] - highest)
                choice = action if (weight > 0) & (so_far <= threshold) else choice
                so_far += weight
            choices[row, part] = choice - start


@_row_kernel
def _score_logits(
    ends: np.ndarray,
    outputs: np.ndarray,
    choices: np.ndarray,
    log_prob: np.ndarray,
    entropy: np.ndarray,
    saved: np.ndarray,
) -> None:
    for row in range(len(choices)):
        log_prob[row] = entropy[row] = 0
        for part in range(len(ends)):
            start, end = ends[part - 1] if part else 0, ends[part]
            highest, total = _highest(outputs, row, start, end), np.float32(0)
            for action in range(start, end):
                saved[1, row, action] = outputs[row, action] - highest
                saved[0, row, action] = math.exp(saved[1, row, action])
                total += saved[0, row, action]
            log_total = math.log(total)
            for action in range(start, end):
                saved[0, row, action] /= total
                saved[1, row, action] -= log_total
                entropy[row] -= saved[0, row, action] * saved[1, row, action]
            log_prob[row] += saved[1, row, start + choices[row, part]]


@_row_kernel
def _logits_backward(
    ends: np.ndarray,
    outputs: np.ndarray,
    choices: np.ndarray,
    saved: np.ndarray,
    d_log_prob: np.ndarray,
    d_entropy: np.ndarray,
    d_outputs: np.ndarray,
) -> None:
    for row in range(len(choices)):
        for part in range(len(ends)):
            start, end, entropy = ends[part - 1] if part else 0, ends[part], np.float32(0)
            for action in range(start, end):
                entropy -= saved[0, row, action] * saved[1, row, action]
            for action in range(start, end):
                pull = d_log_prob[row] + d_entropy[row] * (saved[1, row, action] + entropy)
                d_outputs[row, action] = -saved[0, row, action] * pull
            d_outputs[row, start + choices[row, part]] += d_log_prob[row]


@_row_kernel
def _clamped(log_std: float) -> float:
    return (
        _LEAST_LOG_STD if log_std < _LEAST_LOG_STD else _MOST_LOG_STD if log_std > _MOST_LOG_STD else log_std
    )


@_row_kernel
def _sample_gaussian(ends: np.ndarray, outputs: np.ndarray, noise: np.ndarray, choices: np.ndarray) -> None:
    for row in range(len(choices)):
        for part in range(len(ends)):
            deviation = math.exp(np.float32(_clamped(outputs[row, len(ends) + part])))
            choices[row, part] = outputs[row, part] + deviation * noise[row, part]


@_row_kernel
def _score_gaussian(
    ends: np.ndarray,
    outputs: np.ndarray,
    choices: np.ndarray,
    log_prob: np.ndarray,
    entropy: np.ndarray,
    saved: np.ndarray,
) -> None:
    for row in range(len(choices)):
        log_prob[row] = entropy[row] = 0
        for part in range(len(ends)):
            log_std = _clamped(outputs[row, len(ends) + part])
            saved[1, row, part] = deviation = math.exp(np.float32(log_std))
            saved[0, row, part] = score = (choices[row, part] - outputs[row, part]) / deviation
            log_prob[row] -= 0.5 * score * score + log_std + _LOG_ROOT_TAU
            entropy[row] += 0.5 + log_std + _LOG_ROOT_TAU


@_row_kernel
def _gaussian_backward(
    ends: np.ndarray,
    outputs: np.ndarray,
    choices: np.ndarray,
    saved: np.ndarray,
    d_log_prob: np.ndarray,
    d_entropy: np.ndarray,
    d_outputs: np.ndarray,
) -> None:
    for row in range(len(choices)):
        for part in range(len(ends)):
            score, column = saved[0, row, part], len(ends) + part
            d_outputs[row, part] = d_log_prob[row] * score / saved[1, row, part]
            is_free = _LEAST_LOG_STD <= outputs[row, column] <= _MOST_LOG_STD
            d_outputs[row, column] = is_free * (d_log_prob[row] * (score * score - 1) + d_entropy[row])
