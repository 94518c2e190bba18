"""Each algorithm's settings for Gymnasium ids, tuned on the classic control tasks."""

from typing import Any

_OPTIMIZER = {
    "kind": "adam",
    "schedule": "linear",
    "beta1": 0.5,
    "beta2": 0.99,
    "eps": 1e-8,
    "max_norm": 40.0,
}

A3C_DEFAULTS: dict[str, Any] = {
    "lr": 1e-3,
    "optimizer": _OPTIMIZER,
    "a3c": {
        "rollout_steps": 16,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "value_lambda": 1.0,
        "value_weight": 0.5,
        "entropy_weight": 0.01,
    },
}
PPO_DEFAULTS: dict[str, Any] = {
    "lr": 3e-3,
    "optimizer": _OPTIMIZER | {"kind": "soap", "beta1": 0.9},
    "ppo": {
        "rollout_steps": 64,
        "epochs": 6,
        "minibatches": 2,
        "clip": 0.2,
        "max_kl": 0.05,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "value_lambda": 0.95,
        "value_weight": 0.5,
        "entropy_weight": 0.001,
    },
}
