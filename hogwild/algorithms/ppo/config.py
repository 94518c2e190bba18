"""PPO's settings, presets and spec."""

from dataclasses import dataclass

from hogwild.algorithms.common.config import LossesConfig, OnPolicyConfig
from hogwild.algorithms.rewards.config import REWARD_SECTIONS
from hogwild.specs import AlgorithmSpec, preset
from hogwild_envs.settings import setting, when


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OnPolicyConfig):
    """PPO's rollouts, epochs and loss."""

    section = "ppo"

    epochs: int = setting(2, "The most passes over each rollout.", ge=1, le=1000)
    minibatches: int = setting(
        2, "Updates in an epoch, each from whole sequences; at most one for each environment.", ge=1
    )
    clip: float = setting(0.2, "How far from 1 an action's probability ratio is pushed.", gt=0, le=1)
    max_kl: float = setting(
        0.05,
        "After its first epoch, a rollout is dropped once the policy is this far from the one that acted.",
        ge=0,
    )


PPO_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.ppo.algorithm:build_model",
    build="hogwild.algorithms.ppo.algorithm:PPO",
    sections=(PPOConfig, LossesConfig, *REWARD_SECTIONS),
    presets=(
        preset(ppo={"rollout_steps": 64}),
        preset(
            "explore", ppo={"rollout_steps": 32, "gamma": 0.98, "value_weight": 0.1, "entropy_weight": 0.01}
        ),
        preset(
            when("model", "grounded"),
            ppo={
                "rollout_steps": 32,
                "epochs": 3,
                "gamma": 0.98,
                "value_weight": 0.1,
                "entropy_weight": 0.003,
            },
        ),
        preset("robot", ppo={"rollout_steps": 32, "gae_lambda": 0.8, "entropy_weight": 0.01}),
        # docs/benchmarks.md#the-gymnasium-suite says how these were chosen.
        preset(
            "gymnasium",
            lr=2.5e-3,
            optimizer={"kind": "soap", "beta1": 0.9},
            ppo={"epochs": 8, "gae_lambda": 0.95, "entropy_weight": 0.007},
        ),
        # After the paper. No game has been trained to the end with them.
        preset(
            "atari",
            atari={"episodic_life": True},
            optimizer={"max_norm": 0.5},
            ppo={
                "rollout_steps": 128,
                "epochs": 3,
                "minibatches": 4,
                "clip": 0.1,
                "gae_lambda": 0.95,
                "entropy_weight": 0.01,
            },
        ),
    ),
)
