"""EfficientZero's settings, presets and spec."""

from dataclasses import dataclass
from typing import Literal

from hogwild.algorithms.common.config import SMALL_INPUTS, ReplayConfig
from hogwild.specs import AlgorithmSpec, Offer, preset
from hogwild_envs.settings import ALWAYS, Section, setting, when

CORRECTION_SHARE = 0.3  # of a run's steps
_GUMBEL, _PUCT = (when("efficientzero.search", rule) for rule in ("gumbel", "puct"))


@dataclass(frozen=True, kw_only=True)
class EfficientZeroConfig(Section):
    """EfficientZero's search, targets, losses and networks."""

    section = "efficientzero"

    search: Literal["gumbel", "puct"] = setting(
        "gumbel", "How actions are tried; puct is MuZero's rule, and needs more simulations."
    )
    simulations: int = setting(8, "Imagined steps in each search.", ge=1, le=10_000)
    candidates: int = setting(16, "The most actions that a root tries.", ge=2, le=10_000, needs=_GUMBEL)
    value_scale: float = setting(
        0.03, "The weight of what the search found against the priors.", ge=0, le=1000, needs=_GUMBEL
    )
    noise_share: float = setting(
        0.25, "The share of Dirichlet noise in a root's priors.", ge=0, le=1, needs=_PUCT
    )
    temperatures: tuple[float, ...] = setting(
        (1.0, 1.0, 0.5, 0.25),
        "The temperatures of self-play, each for an equal part of the run.",
        ge=0,
        le=100,
        length=(1, 16),
    )

    gamma: float = setting(0.997, "The discount.", ge=0, le=1)
    unroll_steps: int = setting(5, "Imagined steps in each training sample.", ge=1, le=100)
    td_steps: int = setting(15, "Real rewards in a value target, before it bootstraps.", ge=1, le=100)
    reanalyse_share: float = setting(
        1.0, "The share of each batch whose policy targets come from a new search.", ge=0, le=1
    )
    target_temperature: float = setting(
        1.5, "Above 1, this softens the policy targets, so that the priors forget old searches.", ge=1, le=100
    )
    search_values: bool = setting(
        False, "Bootstrap from a new search, in place of the target network's value."
    )
    target_period: int = setting(5, "Updates between copies to the target network.", ge=1, le=10**9)

    value_prefix: bool = setting(
        True, "Predict sums of rewards with an LSTM, in place of single rewards.", shapes_weights=True
    )
    prefix_steps: int = setting(
        5,
        "Steps after which that sum and the LSTM start again.",
        ge=1,
        le=100,
        shapes_weights=True,
        needs=when("efficientzero.value_prefix"),
    )
    consistency: bool = setting(True, "Make imagined states resemble the encodings of the real ones.")
    correction: bool = setting(True, "Give older steps fewer real rewards in their value targets.")
    correction_age: int = setting(
        30_000,
        "The age, in environment steps, that costs a target one reward; by default 30% of --steps.",
        ge=1,
        le=10**15,
        needs=when("efficientzero.correction"),
    )
    augment: bool = setting(True, "Shift images and vary their brightness in training.")
    value_weight: float = setting(1.0, "The weight of the value loss.", ge=0, le=1e6)
    consistency_weight: float = setting(
        2.0, "The weight of the consistency loss.", ge=0, le=1e6, needs=when("efficientzero.consistency")
    )

    support: float = setting(
        20.0,
        "The largest value after the transform, which is about a square root: 20 stands for 423.",
        ge=0.1,
        le=10_000,
        shapes_weights=True,
    )
    bins: int = setting(
        41,
        "Classes of a value or a value prefix, evenly spaced from -support to support.",
        ge=2,
        le=16384,
        shapes_weights=True,
    )
    latent: int = setting(
        32,
        "The size of an imagined state; for --model resnet, its channels.",
        ge=2,
        le=16384,
        shapes_weights=True,
    )
    projector: tuple[int, ...] = setting(
        (32,),
        "The widths of the consistency loss's projector. Its predictor's hidden layer is half the last.",
        ge=2,
        le=16384,
        length=(1, 16),
        shapes_weights=True,
    )

    def temperature_at(self, progress: float) -> float:
        return self.temperatures[min(int(progress * len(self.temperatures)), len(self.temperatures) - 1)]


EFFICIENTZERO_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.efficientzero.model:build_model",
    build="hogwild.algorithms.efficientzero.algorithm:EfficientZero",
    sections=(ReplayConfig, EfficientZeroConfig),
    needs=(Offer.ENVIRONMENT, Offer.FEATURES, Offer.DISCRETE_ACTIONS, Offer.MARKOV_REWARDS),
    presets=(
        preset(
            model="mlp",
            steps=100_000,
            lr=4e-3,
            envs_per_worker=2,
            network={"widths": (64,), "memory": 16},
            optimizer={
                "kind": "soap",
                "schedule": "linear",
                "beta1": 0.9,
                "max_norm": 5.0,
                "weight_decay": 0.01,
            },
            replay={
                "seed_steps": 500,
                "batch_size": 64,
                "updates_per_step": 0.3,
                "prioritised": True,
                "priority_exponent": 0.3,
            },
            efficientzero={"correction_age": lambda run: max(1, round(CORRECTION_SHARE * run["steps"]))},
        ),
        preset(
            Offer.GOAL,
            steps=200_000,
            lr=2e-3,
            envs_per_worker=64,
            network={"widths": (128, 64)},
            optimizer={"weight_decay": 0.1},
            replay={"seed_steps": 2000, "updates_per_step": 0.07},
            efficientzero={
                "value_scale": 0.1,
                "target_temperature": 1.0,
                "gamma": 0.97,
                "td_steps": 10,
                "target_period": 25,
                "augment": False,  # a shifted view would disagree with the goal's bearing
                "support": 3.0,
                "bins": 28,
            },
        ),
        SMALL_INPUTS,
        preset(_PUCT, efficientzero={"simulations": 50, "target_temperature": 1.0}),
    ),
    models=("mlp", "resnet"),
    reads_when={"network.memory": ALWAYS},  # it is the size of the value prefix's LSTM
    acts_on_values=True,
)
