"""The settings that A3C and PPO each have."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig:
    rollout_steps: int | None = None
    """Steps of each environment between rounds of learning; episodes and memory carry on across them."""
    gamma: float | None = None
    """Discount."""
    gae_lambda: float | None = None
    """GAE's lambda, for the advantages."""
    value_lambda: float | None = None
    """The same for the value targets; 1 gives n-step returns."""
    value_weight: float | None = None
    entropy_weight: float | None = None

    def _check(self, prefix: str) -> None:
        conform(self, prefix)
        check_range(f"{prefix}rollout_steps", self.rollout_steps, 1, 100_000)
        for name in ("gamma", "gae_lambda", "value_lambda"):
            check_range(prefix + name, getattr(self, name), 0, 1)
        for name in ("value_weight", "entropy_weight"):
            check_range(prefix + name, getattr(self, name), 0, 1e6)
