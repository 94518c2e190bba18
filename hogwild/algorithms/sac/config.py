"""The settings, presets and specs of SAC and SAC-SVG."""

import dataclasses
from dataclasses import dataclass

from hogwild.algorithms.common.config import OFF_POLICY_PRESETS, ReplayConfig
from hogwild.specs import AlgorithmSpec, Offer, not_offered, preset
from hogwild_envs.settings import ALWAYS, Condition, Section, setting

MAX_ENTROPY = 0.69  # a uniform action's is log 2


@dataclass(frozen=True, kw_only=True)
class SACConfig(Section):
    """The actor, the critics and the temperature of SAC and SAC-SVG."""

    section = "sac"

    gamma: float = setting(0.99, "The discount.", ge=0, le=1)
    n_step: int = setting(
        1, "Rewards in a critic's target. The entropy of the steps between is left out.", ge=1, le=1000
    )
    target_rate: float = setting(
        0.02, "The share of the way that the target critics move at each update.", gt=0, le=1
    )
    temperature: float = setting(0.1, "The first weight of the entropy; it is then learned.", gt=0, le=1e6)
    temperature_lr: float = setting(1e-3, "The temperature's learning rate.", gt=0, le=1e6)
    entropy_start: float = setting(
        -1.0,
        "The entropy that the temperature aims for at first, for each dimension of the action.",
        ge=-20,
        le=MAX_ENTROPY,
    )
    entropy_end: float = setting(-1.0, "The same at the end of the run.", ge=-20, le=MAX_ENTROPY)
    entropy_decay: float = setting(
        1.0, "The aim is end + (start - end) * (the share of the run that is left) ** decay.", gt=0, le=1e6
    )
    normalise: bool = setting(
        True, "Scale observations by their running mean and deviation, over all workers."
    )
    num_initial_states: int | None = setting(
        None,
        "Seed each training episode with its number modulo this; by default, never.",
        ge=1,
        le=2**31,
        needs=not_offered(Offer.SCENES, "a Gymnasium task (in navigation, narrow --scenes instead)"),
    )


@dataclass(frozen=True, kw_only=True)
class SVGConfig(Section):
    """The world model of SAC-SVG, through which the actor is trained."""

    section = "svg"

    horizon: int = setting(3, "H: the actor's loss spans H - 1 imagined steps, so 1 is SAC's.", ge=1, le=100)
    model_free_steps: int = setting(
        0, "For so many environment steps the actor has SAC's loss, while the model learns.", ge=0
    )
    width: int = setting(64, "The width of every layer of the model.", ge=1, le=16384, shapes_weights=True)
    lr: float = setting(2e-3, "The model's learning rate.", gt=0, le=100)
    batch_size: int = setting(128, "Sequences in an update of the dynamics.", ge=1, le=2**20)
    dynamics_updates: int = setting(1, "Updates of the dynamics for each of the actor.", ge=1, le=1000)


_RAW_OBSERVATIONS = Condition(
    lambda settings: (
        "normalise.observations" in settings
        and not (settings["normalise.observations"] and settings["sac.normalise"])
    ),
    "--sac.no-normalise or --normalise.no-observations, on a Gymnasium task",
)

_PRESETS = (
    preset(
        lr=3e-3,
        envs_per_worker=2,
        optimizer={"eps": 1e-8, "max_norm": 1e4},
        replay={"updates_per_step": 0.25},
    ),
    *OFF_POLICY_PRESETS,
    preset(
        Offer.SCENES,
        envs_per_worker=64,
        sim={"control": "velocity"},
        sac={"n_step": 8, "target_rate": 0.05, "temperature": 0.02},
    ),
    preset(_RAW_OBSERVATIONS, normalise={"observations": False}, sac={"normalise": False}),
)
SAC_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.sac.algorithm:build_model",
    build="hogwild.algorithms.sac.algorithm:SAC",
    sections=(ReplayConfig, SACConfig),
    needs=(Offer.ENVIRONMENT, Offer.FEATURES, Offer.CONTINUOUS_ACTIONS),
    # With less entropy at first, a walker settles for standing still.
    presets=(*_PRESETS, preset("gymnasium", sac={"n_step": 3, "entropy_start": 0.0})),
    models=("mlp",),
    # The temperature always has Adam.
    reads_when=dict.fromkeys(("optimizer.beta1", "optimizer.beta2", "optimizer.eps"), ALWAYS),
)
SVG_SPEC = dataclasses.replace(
    SAC_SPEC,
    build_model="hogwild.algorithms.sac.svg:build_model",
    build="hogwild.algorithms.sac.svg:SVG",
    sections=(ReplayConfig, SACConfig, SVGConfig),
    presets=_PRESETS,
)
