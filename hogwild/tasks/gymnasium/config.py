"""Each algorithm's settings for Gymnasium ids, tuned on the classic control tasks. Atari has its own."""

from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.tasks.gymnasium.atari import is_atari

_OPTIMIZER = {
    "kind": "adam",
    "schedule": "linear",
    "beta1": 0.5,
    "beta2": 0.99,
    "eps": 1e-8,
    "max_norm": 40.0,
}

SHARED_DEFAULTS: dict[str, Any] = {
    "model": "mlp",
    "eval_episodes": 20,
    "steps": 500_000,
    "network": {"widths": (64, 64), "memory": 64},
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

# Conventional values, after the A3C and PPO papers. No game has been trained to the end with them.
ATARI_DEFAULTS: dict[str, Any] = {
    "model": "mlp",
    "eval_episodes": 10,
    "steps": 10_000_000,
    "lr": 2.5e-4,
    "network": {"widths": (256,), "memory": 256},
    "atari": {"screen_size": 84, "colour": False, "frames": 4, "clip_rewards": True},
}
ATARI_A3C_DEFAULTS: dict[str, Any] = {
    "optimizer": _OPTIMIZER | {"beta1": 0.9},
    "a3c": A3C_DEFAULTS["a3c"],
}
ATARI_PPO_DEFAULTS: dict[str, Any] = {
    "optimizer": _OPTIMIZER | {"beta1": 0.9, "max_norm": 0.5},
    "ppo": PPO_DEFAULTS["ppo"]
    | {
        "rollout_steps": 128,
        "epochs": 3,
        "minibatches": 4,
        "clip": 0.1,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "entropy_weight": 0.01,
    },
}


def defaults_for(config: TrainConfig) -> dict[str, Any]:
    if is_atari(config.task):
        return ATARI_DEFAULTS | (ATARI_PPO_DEFAULTS if config.algo == "ppo" else ATARI_A3C_DEFAULTS)
    return SHARED_DEFAULTS | (PPO_DEFAULTS if config.algo == "ppo" else A3C_DEFAULTS)
