"""The settings of DQN and Rainbow."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import InputError, check_range


@dataclass(frozen=True, kw_only=True)
class DQNConfig:
    """dqn and rainbow, which differ only in their defaults. The sixth switch is --replay.prioritised."""

    double: bool | None = None
    """The online network picks the next action, and the target network values it."""
    dueling: bool | None = None
    """Learn a state's value and each action's advantage apart."""
    n_step: int | None = None
    """Rewards summed before bootstrapping; 1 switches multi-step returns off."""
    distributional: bool | None = None
    """Learn the distribution of returns."""
    noisy: bool | None = None
    """Explore through noise in the weights, in place of random actions."""
    gamma: float | None = None
    """Discount."""
    huber_delta: float | None = None
    """Without distributional, the error beyond which the loss is linear."""
    target_period: int | None = None
    """Updates, over all workers, between copies to the target network."""
    atoms: int | None = None
    """Returns that the distribution is over, evenly spaced."""
    return_range: tuple[float, ...] | None = None
    """The least and the greatest of those discounted returns."""
    noise_scale: float | None = None
    """The first deviation of a noisy weight, times the root of its layer's inputs."""
    epsilon: float | None = None
    """The share of random actions without noisy, once it has fallen from 1."""
    epsilon_steps: int | None = None
    """Environment steps over which it falls."""
    temperature: float | None = None
    """An evaluation that samples, as a navigator's does, draws from softmax(Q / temperature)."""

    def __post_init__(self) -> None:
        conform(self, "dqn.")
        check_range("dqn.n_step", self.n_step, 1, 1000)
        check_range("dqn.atoms", self.atoms, 2, 10_000)
        for name in ("gamma", "epsilon"):
            check_range(f"dqn.{name}", getattr(self, name), 0, 1)
        for name in ("huber_delta", "target_period", "epsilon_steps", "noise_scale", "temperature"):
            check_range(f"dqn.{name}", getattr(self, name), 0, above=True)
        if (ends := self.return_range) is not None and not (
            len(ends) == 2 and -1e30 < ends[0] < ends[1] < 1e30
        ):
            raise InputError(
                f"dqn.return_range is {list(ends)}; give the least and the greatest, as in -10 10."
            )
