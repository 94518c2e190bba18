"""The settings, presets and specs of DQN and Rainbow, which differ only in their presets."""

import dataclasses
from dataclasses import dataclass

from hogwild.algorithms.common.config import OFF_POLICY_PRESETS, SMALL_INPUTS, ReplayConfig
from hogwild.specs import AlgorithmSpec, Offer, preset
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Condition, Section, setting, when

_DISTRIBUTIONAL, _NOT_NOISY = when("dqn.distributional"), when("dqn.noisy", False)


@dataclass(frozen=True, kw_only=True)
class DQNConfig(Section):
    """DQN and Rainbow. Five of Rainbow's six parts are switches here; the last is --replay.prioritised."""

    section = "dqn"

    double: bool = setting(False, "The online network picks the next action, and the target values it.")
    dueling: bool = setting(
        False, "Learn a state's value and each action's advantage apart.", shapes_weights=True
    )
    n_step: int = setting(1, "Rewards summed before bootstrapping.", ge=1, le=1000)
    distributional: bool = setting(False, "Learn the distribution of returns.", shapes_weights=True)
    noisy: bool = setting(
        False, "Explore through noise in the weights, in place of random actions.", shapes_weights=True
    )
    gamma: float = setting(0.99, "The discount.", ge=0, le=1)
    # At 1, a rare terminal step would hardly move a value of 100.
    huber_delta: float = setting(
        30.0, "The error beyond which the loss is linear.", gt=0, needs=when("dqn.distributional", False)
    )
    target_period: int = setting(20, "Updates, over all workers, between copies to the target network.", gt=0)
    atoms: int = setting(
        51,
        "The number of evenly spaced returns that the distribution is over.",
        ge=2,
        le=10_000,
        shapes_weights=True,
        needs=_DISTRIBUTIONAL,
    )
    return_range: tuple[float, ...] | None = setting(
        None,
        "The least and the greatest of those returns, in the task's units; by default, they fit the task.",
        ge=-1e30,
        le=1e30,
        length=(2, 2),
        shapes_weights=True,
        needs=_DISTRIBUTIONAL,
    )
    noise_scale: float = setting(
        0.2,
        "The first deviation of a noisy weight, times the root of its layer's inputs.",
        gt=0,
        needs=when("dqn.noisy"),
    )
    epsilon: float = setting(
        0.02, "The share of random actions, once it has fallen from 1.", ge=0, le=1, needs=_NOT_NOISY
    )
    epsilon_steps: int = setting(8000, "Environment steps over which it falls.", gt=0, needs=_NOT_NOISY)
    temperature: float = setting(
        0.03, "An evaluation that samples, as a navigator's does, draws from softmax(Q / temperature).", gt=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (ends := self.return_range) and ends[0] >= ends[1]:
            raise InputError(
                f"dqn.return_range is {list(ends)}; give the least and the greatest, as in -10 10."
            )

    def epsilon_at(self, env_steps: int) -> float:
        left = max(0.0, 1 - env_steps / self.epsilon_steps)
        return 0.0 if self.noisy else self.epsilon + (1 - self.epsilon) * left


_OWN_RANGE = Condition(
    lambda settings: (
        "normalise.returns" in settings and settings["dqn.distributional"] and settings["dqn.return_range"]
    ),
    "--dqn.return-range on a Gymnasium task",
)
_IN_OWN_UNITS = preset(_OWN_RANGE, normalise={"returns": False})
_PRESETS = (
    *OFF_POLICY_PRESETS,
    SMALL_INPUTS,
    # Tuned on the classic control tasks, like the declared defaults.
    preset(lr=2e-3, envs_per_worker=8, optimizer={"eps": 1e-6, "max_norm": 10.0}),
    preset(
        Offer.SCENES,
        envs_per_worker=64,
        network={"widths": (128, 128)},
        dqn={
            "gamma": 0.98,
            "atoms": 21,
            "return_range": (-2.0, 8.0),
            "target_period": 50,
            "epsilon_steps": 500_000,
        },
    ),
    # After Rainbow's paper, which counts a target's period in steps: four for each update.
    preset(
        "atari",
        steps=10_000_000,
        lr=6.25e-5,
        atari={"episodic_life": True},
        network={"widths": (512,)},
        optimizer={"kind": "adam", "schedule": "constant", "eps": 1.5e-4},
        replay={"seed_steps": 20_000, "batch_size": 32, "updates_per_step": 0.25},
        dqn={
            "huber_delta": 1.0,
            "target_period": 2000,
            "return_range": (-10.0, 10.0),
            "noise_scale": 0.1,
            "epsilon": 0.1,
            "epsilon_steps": 1_000_000,
        },
    ),
)
DQN_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.dqn.algorithm:build_model",
    build="hogwild.algorithms.dqn.algorithm:DQN",
    sections=(ReplayConfig, DQNConfig),
    needs=(Offer.ENVIRONMENT, Offer.FEATURES, Offer.DISCRETE_ACTIONS),
    presets=(
        *_PRESETS,
        preset("atari", replay={"seed_steps": 50_000}, dqn={"target_period": 2500}),
        _IN_OWN_UNITS,
        preset("gymnasium", dqn={"n_step": 3}),  # with 1, the policy comes and goes once its values level out
        preset(when("normalise.returns"), dqn={"target_period": 8}),  # which bounds its values
    ),
    models=("mlp",),
    acts_on_values=True,
)
RAINBOW_SPEC = dataclasses.replace(
    DQN_SPEC,
    presets=(
        *_PRESETS,
        preset(
            dqn={"double": True, "dueling": True, "distributional": True, "noisy": True, "n_step": 3},
            replay={"prioritised": True},
        ),
        _IN_OWN_UNITS,
    ),
)
