"""Adam, Adamax, SOAP, RMSprop and SGD, as sweeps over flat shared buffers.

Workers run these at the same time without locks. Two sweeps that meet may lose one update to a
weight or a moment; that is the race that Hogwild accepts.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild.engine.config import OptimizerConfig
from hogwild.engine.soap import SoapBases
from hogwild.processes.compiling import compile_aside
from hogwild_envs.jit import FAST_MATH, kernel

# A race can pair a fresh first moment with an old, tiny second one. Adam itself stays below this
# many learning rates a step for any usual betas.
MAX_ADAM_STEP = 10.0
STEP_PROGRESS, STEP_FACTOR = 5 / 6, 0.1  # when the "step" schedule lowers the rate, and by how much


@dataclass(frozen=True, kw_only=True)
class Optimizer(OptimizerConfig):
    """Only settings: the moments and the step count are in the store, and `step` is given them."""

    lr: float

    def lr_at(self, progress: float, count: float = math.inf) -> float:
        """The rate of step number `count`, when the share `progress` of the run is spent."""
        lr = self.lr * count / self.warmup_updates if count < self.warmup_updates else self.lr
        if self.schedule == "step":
            return lr * STEP_FACTOR if progress >= STEP_PROGRESS else lr
        return lr * max(0.0, 1.0 - progress) if self.schedule == "linear" else lr

    def compile_aside(self, like: np.ndarray) -> None:
        compile_aside(gradient_norm, like)
        if self.kind in ("adam", "soap"):
            compile_aside(_adam, *[like] * 4, *[1.0] * 5)

    def step(
        self,
        weights: np.ndarray,
        moments: tuple[np.ndarray, np.ndarray],
        gradient: np.ndarray,
        *,
        norm: float,
        count: int,
        progress: float,
        soap: SoapBases,
    ) -> None:
        """Take step number `count` (from 1) on `gradient`, which is clipped and may be overwritten."""
        scale = self.max_norm / norm if self.max_norm and norm > self.max_norm else 1.0
        lr = self.lr_at(progress, count)
        if self.weight_decay and self.kind != "sgd":
            weights *= np.float32(1 - lr * self.weight_decay)
        first, second = moments
        beta1, beta2, eps = self.beta1, self.beta2, self.eps
        adam_lr = lr * math.sqrt(1 - beta2**count) / (1 - beta1**count)  # with the bias correction
        if self.kind == "adam":
            _adam(weights, first, second, gradient, scale, adam_lr, beta1, beta2, eps)
        elif self.kind == "adamax":
            _adamax(weights, first, second, gradient, scale, lr / (1 - beta1**count), beta1, beta2, eps)
        elif self.kind == "soap":  # Adam on the rotated gradient, with its move rotated back
            gradient *= np.float32(scale)
            soap.update(gradient, first, count)
            soap.rotate(gradient)
            move = np.zeros_like(gradient)
            _adam(move, first, second, gradient, 1.0, adam_lr, beta1, beta2, eps)
            soap.rotate_back(move)
            weights += move
        elif self.kind == "rmsprop":
            _rmsprop(weights, second, gradient, scale, lr, beta2, eps)
        else:
            _sgd(weights, first, gradient, scale, lr, self.momentum, self.weight_decay)


@kernel(fastmath=FAST_MATH)
def gradient_norm(gradient: np.ndarray) -> float:
    """The Euclidean norm: not finite if any element, or its square, is not."""
    total = np.float32(0)
    for i in range(gradient.size):
        total += gradient[i] * gradient[i]
    return math.sqrt(total)


@kernel(fastmath=FAST_MATH)
def _adam(
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    limit = np.float32(MAX_ADAM_STEP)
    for i in range(weights.size):
        g = gradient[i] * np.float32(scale)
        m = np.float32(beta1) * first[i] + np.float32(1 - beta1) * g
        v = np.float32(beta2) * second[i] + np.float32(1 - beta2) * g * g
        first[i] = m
        second[i] = v
        step = m / (np.sqrt(v) + np.float32(eps))
        step = limit if step > limit else step
        step = -limit if step < -limit else step
        weights[i] -= np.float32(lr) * step


@kernel(fastmath=FAST_MATH)
def _adamax(
    weights: np.ndarray,
    first: np.ndarray,
    peak: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    for i in range(weights.size):
        g = gradient[i] * np.float32(scale)
        m = np.float32(beta1) * first[i] + np.float32(1 - beta1) * g
        u = max(np.float32(beta2) * peak[i], abs(g) + np.float32(eps))
        # An unused weight's mean would decay into denormal numbers, which are slow.
        first[i] = m if abs(m) > np.float32(1e-30) else np.float32(0)
        peak[i] = u
        weights[i] -= np.float32(lr) * m / max(u, abs(m))  # only a race makes the mean the greater


@kernel(fastmath=FAST_MATH)
def _rmsprop(
    weights: np.ndarray,
    second: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    lr: float,
    decay: float,
    eps: float,
) -> None:
    for i in range(weights.size):
        g = gradient[i] * np.float32(scale)
        v = np.float32(decay) * second[i] + np.float32(1 - decay) * g * g
        second[i] = v
        weights[i] -= np.float32(lr) * g / np.sqrt(v + np.float32(eps))


@kernel(fastmath=FAST_MATH)
def _sgd(
    weights: np.ndarray,
    velocity: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    lr: float,
    momentum: float,
    decay: float,
) -> None:
    for i in range(weights.size):
        v = (
            np.float32(momentum) * velocity[i]
            + np.float32(scale) * gradient[i]
            + np.float32(decay) * weights[i]
        )
        velocity[i] = v if abs(v) > np.float32(1e-30) else np.float32(0)
        weights[i] -= np.float32(lr) * v
