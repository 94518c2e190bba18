"""EfficientZero's settings."""

from dataclasses import dataclass
from typing import Literal

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class EfficientZeroConfig:
    """EfficientZero's search, targets, losses and networks."""

    search: Literal["gumbel", "puct"] | None = None
    """How actions are tried; puct is MuZero's rule, and needs more simulations."""
    simulations: int | None = None
    """Imagined steps in each search."""
    candidates: int | None = None
    """For gumbel, the most actions that a root tries."""
    value_scale: float | None = None
    """For gumbel, the weight of what the search found against the priors."""
    noise_share: float | None = None
    """For puct, the share of Dirichlet noise in a root's priors."""
    temperatures: tuple[float, ...] | None = None
    """Of self-play, each for an equal part of the run."""

    gamma: float | None = None
    """Discount."""
    unroll_steps: int | None = None
    """Imagined steps in each training sample."""
    td_steps: int | None = None
    """Real rewards in a value target, before it bootstraps."""
    reanalyse_share: float | None = None
    """The share of each batch whose policy targets come from a new search."""
    search_values: bool | None = None
    """Bootstrap from a new search, in place of the target network's value."""
    target_period: int | None = None
    """Updates between copies to the target network."""

    value_prefix: bool | None = None
    """Predict sums of rewards with an LSTM; without it, single rewards."""
    prefix_steps: int | None = None
    """Steps after which that sum and the LSTM start again."""
    consistency: bool | None = None
    """Make imagined states resemble the encodings of the real ones."""
    correction: bool | None = None
    """Give older steps fewer real rewards in their value targets."""
    correction_age: int | None = None
    """The age, in environment steps, that costs a target one reward; by default 30% of --steps."""
    augment: bool | None = None
    """Shift images and vary their brightness in training."""
    value_weight: float | None = None
    consistency_weight: float | None = None

    support: float | None = None
    """The largest value after the transform, about its square root: 20 stands for 423."""
    bins: int | None = None
    """Classes of a value or a value prefix, evenly spaced from -support to support."""
    latent: int | None = None
    """Size of an imagined state; for --model resnet, its channels."""
    projector: tuple[int, ...] | None = None
    """Widths of the consistency loss's projector; its predictor's hidden layer is half the last."""

    def __post_init__(self) -> None:
        conform(self, "efficientzero.")
        for name, low, high in (
            ("simulations", 1, 10_000),
            ("candidates", 2, 10_000),
            ("value_scale", 0, 1000),
            ("noise_share", 0, 1),
            ("gamma", 0, 1),
            ("unroll_steps", 1, 100),
            ("td_steps", 1, 100),
            ("reanalyse_share", 0, 1),
            ("target_period", 1, 10**9),
            ("prefix_steps", 1, 100),
            ("correction_age", 1, 10**15),
            ("value_weight", 0, 1e6),
            ("consistency_weight", 0, 1e6),
            ("support", 0.1, 10_000),
            ("bins", 2, 16384),
            ("latent", 2, 16384),
        ):
            check_range(f"efficientzero.{name}", getattr(self, name), low, high)
        for name, low, high in (("temperatures", 0, 100), ("projector", 2, 16384)):
            if (values := getattr(self, name)) is not None:
                check_range(f"The number of efficientzero.{name}", len(values), 1, 16)
                for value in values:
                    check_range(f"efficientzero.{name}", value, low, high)
