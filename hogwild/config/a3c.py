"""A3C's settings."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class A3CConfig:
    """A3C's rollouts and loss."""

    rollout_steps: int | None = None
    """Steps of each environment in one gradient."""
    gamma: float | None = None
    """Discount."""
    gae_lambda: float | None = None
    """GAE's lambda, for the advantages."""
    value_lambda: float | None = None
    """The same for the value targets; 1 gives n-step returns."""
    value_weight: float | None = None
    entropy_weight: float | None = None

    def __post_init__(self) -> None:
        conform(self, "a3c.")
        check_range("a3c.rollout_steps", self.rollout_steps, 1, 100_000)
        for name in ("gamma", "gae_lambda", "value_lambda"):
            check_range(f"a3c.{name}", getattr(self, name), 0, 1)
        for name in ("value_weight", "entropy_weight"):
            check_range(f"a3c.{name}", getattr(self, name), 0, 1e6)
