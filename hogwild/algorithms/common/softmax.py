"""The part of a categorical policy that the compiled losses share."""

import math
from typing import Any

import numpy as np

from hogwild_envs.jit import FAST_MATH, kernel


@kernel(fastmath=FAST_MATH, _nrt=False)
def softmax(outputs: np.ndarray, t: int, row: int, probabilities: np.ndarray) -> tuple[Any, Any]:
    """Fill `probabilities` from the logits in `outputs[t, row]`; return their log-sum-exp and entropy."""
    highest, total, weighted = outputs[t, row, 0], np.float32(0), np.float32(0)
    for action in range(1, len(probabilities)):
        highest = max(highest, outputs[t, row, action])
    for action in range(len(probabilities)):
        probabilities[action] = math.exp(outputs[t, row, action] - highest)
        total += probabilities[action]
        weighted += probabilities[action] * (outputs[t, row, action] - highest)
    for action in range(len(probabilities)):
        probabilities[action] /= total
    log_total = math.log(total)
    return highest + log_total, log_total - weighted / total
