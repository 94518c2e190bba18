"""PPO's settings."""

from dataclasses import dataclass

from hogwild.config.on_policy import OnPolicyConfig
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OnPolicyConfig):
    """PPO's rollouts, epochs and loss."""

    epochs: int | None = None
    """Passes over each rollout, at most."""
    minibatches: int | None = None
    """Updates in an epoch, each from whole sequences; at most one for each environment of a worker."""
    clip: float | None = None
    """How far from 1 an action's probability ratio is pushed."""
    max_kl: float | None = None
    """After its first epoch, a rollout is dropped once the policy is this far from the one that acted."""

    def __post_init__(self) -> None:
        self._check("ppo.")
        check_range("ppo.epochs", self.epochs, 1, 1000)
        check_range("ppo.minibatches", self.minibatches, 1)
        check_range("ppo.clip", self.clip, 0, 1, above=True)
        check_range("ppo.max_kl", self.max_kl, 0)
