"""Imitation's settings, presets and spec."""

from dataclasses import dataclass

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.specs import AlgorithmSpec, Offer, not_offered, offered, preset
from hogwild_envs.settings import Condition, Section, setting, when

_OFFLINE = offered(Offer.DEMONSTRATIONS, "a task with stored demonstrations")
_ONLINE = not_offered(Offer.DEMONSTRATIONS, "a task whose expert is asked as the agent walks")
MOST = 100_000


@dataclass(frozen=True, kw_only=True)
class ImitationConfig(Section):
    """Learning from an expert, as the agent walks or from stored demonstrations."""

    section = "imitation"

    dagger: float = setting(
        0.75,
        "The share of actions that the learner comes to choose in walks that the expert labels.",
        ge=0,
        le=1,
    )
    inflection_weight: float = setting(
        1.0, "The weight of the steps at which the expert's action changes; the others have 1.", gt=0, le=1000
    )
    rollout_steps: int = setting(
        16, "Steps of each environment in one gradient.", ge=1, le=MOST, needs=_ONLINE
    )
    batch_size: int = setting(20, "Demonstrations in one gradient.", ge=1, le=MOST, needs=_OFFLINE)
    window: int = setting(32, "Houses that a worker has loaded at once.", ge=1, le=MOST, needs=_OFFLINE)
    cache: bool = setting(True, "Keep frame features between epochs, within --cache-mb.", needs=_OFFLINE)
    disk_cache: bool = setting(
        False, "Also keep them in the task's data folder, for later runs.", needs=_OFFLINE
    )
    curriculum: bool = setting(
        False,
        "Score only the last 5 actions of each walk in the first epoch, and 5 more in each later one.",
        needs=_OFFLINE,
    )
    max_actions: int | None = setting(
        None, "Keep only this many of each walk's last actions.", ge=1, le=MOST, needs=_OFFLINE
    )
    overfit: int | None = setting(
        None, "Train and validate on this many training episodes alone.", ge=1, le=MOST, needs=_OFFLINE
    )


IMITATION_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.common.context:actor_critic",
    build="hogwild.algorithms.imitation.algorithm:build",
    sections=(ImitationConfig, A3CConfig),  # online, it trains a critic as A3C does
    needs=(Offer.ENVIRONMENT, Offer.EXPERT, Offer.DISCRETE_ACTIONS),
    presets=(
        preset(steps=5_000_000, a3c={"value_weight": 0.05, "entropy_weight": 0.0}),
        preset(
            Offer.DEMONSTRATIONS,
            steps=2_500_000,
            lr=3e-3,
            cache_mb=512.0,
            optimizer={"kind": "adamax", "beta1": 0.9, "beta2": 0.999, "max_norm": 5.0},
            imitation={"dagger": 0.0, "inflection_weight": 3.0},
        ),
        preset(when("model", "cnn", "cnn+q"), imitation={"batch_size": 64}),
    ),
    reads_when={
        "a3c": _ONLINE,
        "a3c.barrier_weight": Condition(lambda _: False, "--algo a3c"),
        "a3c.rollout_steps": Condition(
            lambda _: False, "--algo a3c; imitation has --imitation.rollout-steps"
        ),
    },
)
