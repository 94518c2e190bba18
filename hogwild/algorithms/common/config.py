"""The settings and presets that several algorithms share."""

from dataclasses import dataclass

from hogwild.references import names_of
from hogwild.specs import Offer, preset
from hogwild_envs.settings import Section, setting, when


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(Section):
    """What A3C and PPO each have. The defaults are tuned on PointNav."""

    rollout_steps: int = setting(
        32,
        "Steps of each environment between rounds of learning. Episodes and memory carry on across them.",
        ge=1,
        le=100_000,
    )
    gamma: float = setting(0.99, "The discount.", ge=0, le=1)
    gae_lambda: float = setting(0.9, "GAE's lambda, for the advantages.", ge=0, le=1)
    value_lambda: float = setting(0.95, "The same for the value targets; 1 gives n-step returns.", ge=0, le=1)
    value_weight: float = setting(0.5, "The weight of the value loss.", ge=0, le=1e6)
    entropy_weight: float = setting(0.02, "The weight of the entropy bonus.", ge=0, le=1e6)


@dataclass(frozen=True, kw_only=True)
class LossesConfig(Section):
    """Which extra losses A3C and PPO train."""

    losses: tuple[str, ...] | None = setting(
        None, "Extra terms of the loss, each a subclass of hogwild.Loss, as module:Class.", to_plain=names_of
    )


_PRIORITISED = when("replay.prioritised")


@dataclass(frozen=True, kw_only=True)
class ReplayConfig(Section):
    """The shared replay of the off-policy algorithms."""

    section = "replay"

    capacity: int | None = setting(
        None,
        "Steps that it holds, over all workers; by default a million, or all of a shorter run.",
        ge=1,
        le=10**13,
        resumable=True,
    )
    memory_mb: float | None = setting(
        None,
        "The most that it may take, over all workers; by default, half the memory.",
        gt=0,
        resumable=True,
    )
    keep: bool = setting(
        False, "Leave the saved replay in the run folder when the run is complete.", resumable=True
    )
    seed_steps: int = setting(1000, "Steps of random actions before learning begins.", ge=0)
    batch_size: int = setting(128, "Samples in one update.", ge=1, le=2**20)
    updates_per_step: float = setting(
        0.125, "Batches learned from for each environment step; 0.25 is one for every four.", gt=0, le=10_000
    )
    prioritised: bool = setting(False, "Draw steps by their latest error.")
    priority_exponent: float = setting(
        0.5, "A step's chance goes as its error to this power.", gt=0, le=1, needs=_PRIORITISED
    )
    priority_beta: float = setting(
        0.4,
        "How much of that bias is corrected at first; it rises to 1 over the run.",
        ge=0,
        le=1,
        needs=_PRIORITISED,
    )


# For a network with a layer norm, which loses the size of inputs that are large beside its biases.
SMALL_INPUTS = preset("gymnasium", normalise={"deviation": 0.25})
OFF_POLICY_PRESETS = (
    preset(
        model="mlp",
        steps=100_000,
        network={"widths": (64, 64)},
        optimizer={"kind": "soap", "schedule": "linear", "beta1": 0.9, "beta2": 0.999},
    ),
    preset(
        Offer.SCENES,
        steps=10_000_000,
        replay={"seed_steps": 10_000, "batch_size": 256, "updates_per_step": 1 / 128},
    ),
)
