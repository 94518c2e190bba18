"""PPO's settings."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class PPOConfig:
    """PPO's rollouts, epochs and loss."""

    rollout_steps: int | None = None
    """Steps of each environment between rounds of learning; episodes and memory carry on across them."""
    epochs: int | None = None
    """Passes over each rollout, at most."""
    minibatches: int | None = None
    """Updates in an epoch, each from whole sequences; at most one for each environment of a worker."""
    clip: float | None = None
    """How far from 1 an action's probability ratio is pushed."""
    max_kl: float | None = None
    """After its first epoch, a rollout is dropped once the policy is this far from the one that acted."""
    gamma: float | None = None
    """Discount."""
    gae_lambda: float | None = None
    """GAE's lambda, for the advantages."""
    value_lambda: float | None = None
    """The same for the value targets."""
    value_weight: float | None = None
    entropy_weight: float | None = None

    def __post_init__(self) -> None:
        conform(self, "ppo.")
        limits = {
            (1, 100_000): ("rollout_steps", "epochs", "minibatches"),
            (0.001, 1): ("clip",),
            (0, 1): ("gamma", "gae_lambda", "value_lambda"),
            (0, 1e6): ("max_kl", "value_weight", "entropy_weight"),
        }
        for (low, high), names in limits.items():
            for name in names:
                check_range(f"ppo.{name}", getattr(self, name), low, high)
