"""Who races, and the settings that each may choose from, by task."""

from dataclasses import dataclass
from typing import Any

Choice = tuple[str, dict[str, Any]]  # an algorithm and its settings


@dataclass(frozen=True, kw_only=True)
class Controller:
    name: str
    choices: dict[str, list[Choice]]
    module: str | None = None  # None for our own trainer
    package: str = ""
    packages: str = ""  # to install, apart from ours
    warm_up_seconds: float = 0  # by when it has compiled all that it needs


def _baselines(**only_its: Any) -> dict[str, list[Choice]]:
    """The last is rl-baselines3-zoo's, for Pendulum or for MuJoCo. The others make quicker updates."""
    small_sac = {"learning_rate": 3e-3, "batch_size": 128, "policy_kwargs": {"net_arch": [64, 64]}}
    zoo = {"envs": 4, "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}
    quick_ppo = {"envs": 16, "n_steps": 64, "batch_size": 256, "learning_rate": 1e-3, "normalise": True}
    return {
        "Pendulum-v1": [
            ("SAC", small_sac | {"gamma": 0.95, "tau": 0.02}),
            ("PPO", quick_ppo | {"gamma": 0.9, "learning_rate": 3e-3}),
            ("PPO", zoo | only_its),
        ],
        "Hopper-v5": [
            ("PPO", quick_ppo | {"n_steps": 128}),
            ("SAC", small_sac | {"learning_rate": 1e-3, "envs": 4, "learning_starts": 2000}),
            ("PPO", {"normalise": True}),
        ],
    }


_RL_TOOLS_PPO = {
    "TOTAL_STEP_LIMIT": 10**7,
    "N_ENVIRONMENTS": 16,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 128,
    "BATCH_SIZE": 256,
    "NORMALIZE_OBSERVATIONS": True,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
}
_RL_TOOLS_SAC = {"STEP_LIMIT": 10**6}
_QUICK_SAC = {"OPTIMIZER_ALPHA": 3e-3, "GAMMA": 0.95, "CRITIC_POLYAK": 0.98}

CONTROLLERS = [
    Controller(
        name="hogwild",
        choices={
            "Pendulum-v1": [
                ("ppo", {}),
                ("ppo", {"ppo.gamma": 0.9}),
                ("sac", {"sac.gamma": 0.95, "sac.target-rate": 0.02}),
            ],
            "Hopper-v5": [("ppo", {}), ("ppo", {"envs-per-worker": 16}), ("sac", {})],
        },
    ),
    Controller(
        name="rl-tools",
        module="rl_tools",
        packages="rltools==2.2.1 pybind11 mkl mkl-include intel-openmp",
        choices={
            "Pendulum-v1": [
                ("SAC", _RL_TOOLS_SAC),  # its defaults are made for this task
                ("SAC", _RL_TOOLS_SAC | _QUICK_SAC),
                ("PPO", _RL_TOOLS_PPO | {"GAMMA": 0.9, "ON_POLICY_RUNNER_STEPS_PER_ENV": 64}),
            ],
            "Hopper-v5": [
                ("SAC", _RL_TOOLS_SAC | {"N_WARMUP_STEPS": 2000}),
                ("PPO", _RL_TOOLS_PPO),
                ("PPO", _RL_TOOLS_PPO | {"OPTIMIZER_ALPHA": 3e-4, "BATCH_SIZE": 64}),
            ],
        },
    ),
    Controller(
        name="sb3",
        module="baselines",
        package="stable_baselines3",
        choices=_baselines(use_sde=True, sde_sample_freq=4),
    ),
    Controller(
        name="sbx",
        module="baselines",
        package="sbx",
        packages="sbx-rl==0.28.0 jax==0.10.2 jaxlib==0.10.2 flax optax tfp-nightly gast six treescope "
        "decorator dm-tree msgpack opt_einsum attrs wrapt tqdm",
        warm_up_seconds=20,
        choices=_baselines(),
    ),
]
