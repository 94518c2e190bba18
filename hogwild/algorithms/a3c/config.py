"""A3C's settings, presets and spec."""

from dataclasses import dataclass

from hogwild.algorithms.common.config import LossesConfig, OnPolicyConfig
from hogwild.algorithms.rewards.config import REWARD_SECTIONS
from hogwild.networks.config import is_built_in
from hogwild.specs import AlgorithmSpec, preset
from hogwild_envs.settings import ALWAYS, Condition, setting, when


@dataclass(frozen=True, kw_only=True)
class A3CConfig(OnPolicyConfig):
    """A3C's rollouts and loss."""

    section = "a3c"

    barrier_weight: float = setting(
        0.0,
        "The weight of a log barrier, which keeps the policy trying every move in every state.",
        ge=0,
        le=1e6,
        needs=Condition(
            lambda settings: (
                (settings["algo"], settings["task"], settings.get("sim.control"))
                == ("a3c", "pointnav", "steps")
            ),
            "--algo a3c on --task pointnav, with --sim.control steps",
        ),
    )


A3C_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.a3c.algorithm:build_model",
    build="hogwild.algorithms.a3c.algorithm:A3C",
    sections=(A3CConfig, LossesConfig, *REWARD_SECTIONS),
    presets=(
        # An agent that is told its clearance seldom collides, and so would not learn to go on afterwards.
        preset(when("network.clearance"), a3c={"barrier_weight": 0.01, "entropy_weight": 0.0}),
        preset("robot", a3c={"rollout_steps": 16, "gae_lambda": 0.8, "entropy_weight": 0.01}),
        preset("explore", a3c={"gamma": 0.98, "value_weight": 0.1, "entropy_weight": 0.01}),
        preset("eqa", a3c={"rollout_steps": 16, "gamma": 0.98, "entropy_weight": 0.005}),
        # For raw rewards, and tuned on CartPole alone.
        preset(
            "gymnasium",
            "atari",
            a3c={"rollout_steps": 16, "gae_lambda": 0.95, "value_lambda": 1.0, "entropy_weight": 0.01},
        ),
        # pytorch-a3c's task: one small frame at a time, standardised, for a recurrent network.
        preset(
            "PongDeterministic-v4",
            model="gru",
            steps=1_500_000,
            lr=1e-3,
            atari={"frames": lambda settings: 1 if settings["model"] in ("gru", "lstm") else 4},
            normalise={"observations": is_built_in},
            network={"widths": (128,), "memory": 128},
            optimizer={"kind": "soap", "beta1": 0.9},
        ),
        # docs/benchmarks.md#the-gymnasium-suite says how these were chosen.
        preset(
            when("normalise.returns"),
            lr=3e-3,
            optimizer={"kind": "soap", "beta1": 0.8},
            a3c={"rollout_steps": 8, "value_lambda": 0.95, "entropy_weight": 0.003},
        ),
    ),
    reads_when={"bfloat16": ALWAYS},
    look_ahead={"pointnav": 3.0},
)
