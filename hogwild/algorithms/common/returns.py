"""Advantages and value targets from a rollout."""

import numpy as np

from hogwild_envs.jit import FAST_MATH, kernel


@kernel
def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al., 2016). Every array is [T, B].

    Only termination drops the future; at a time limit, `next_values` is the final observation's.
    Invalid steps get zero, so the step before one is bootstrapped. With `gae_lambda` 1, adding
    `values` gives the n-step returns.
    """
    steps, batch = rewards.shape
    result = np.zeros((steps + 1, batch), np.float32)
    for t in range(steps - 1, -1, -1):
        for row in range(batch):
            if valid[t, row]:
                future = 0.0
                if not terminated[t, row]:
                    future = next_values[t, row]
                    if not truncated[t, row]:
                        future += gae_lambda * result[t + 1, row]
                result[t, row] = rewards[t, row] + gamma * future - values[t, row]
    return result[:steps]


@kernel(fastmath=FAST_MATH)
def explained_variance(errors: np.ndarray, targets: np.ndarray) -> float:
    """1 for values that predict their targets, and 0 for a constant; NaN if the targets do not vary."""
    spread = targets.astype(np.float64).var()
    return 1 - errors.astype(np.float64).var() / spread if spread > 0 else np.nan
