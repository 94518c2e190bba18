"""The settings of SAC and SAC-SVG."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class SACConfig:
    """The actor, critics and temperature of sac and svg."""

    gamma: float | None = None
    """Discount."""
    n_step: int | None = None
    """Rewards in a critic's target. Above 1, the entropy of the steps between is left out."""
    target_rate: float | None = None
    """The share of the way that the target critics move at each update."""
    temperature: float | None = None
    """The first weight of the entropy; it is then learned."""
    temperature_lr: float | None = None
    entropy_start: float | None = None
    """The entropy that the temperature aims for at first, for each dimension of the action."""
    entropy_end: float | None = None
    """The same at the end of the run."""
    entropy_decay: float | None = None
    """The aim is end + (start - end) * (the share of the run that is left) ** decay."""
    normalise: bool | None = None
    """Scale observations by their running mean and deviation, over all workers."""
    num_initial_states: int | None = None
    """Seed each training episode of a Gymnasium task with its number modulo this; by default, never."""

    def __post_init__(self) -> None:
        conform(self, "sac.")
        check_range("sac.gamma", self.gamma, 0, 1)
        check_range("sac.n_step", self.n_step, 1, 1000)
        check_range("sac.target_rate", self.target_rate, 0, 1, above=True)
        check_range("sac.num_initial_states", self.num_initial_states, 1, 2**31)
        for name in ("temperature", "temperature_lr", "entropy_decay"):
            check_range(f"sac.{name}", getattr(self, name), 0, 1e6, above=True)
        for name in ("entropy_start", "entropy_end"):
            check_range(f"sac.{name}", getattr(self, name), -20, 0.69)  # a uniform action's is log 2


@dataclass(frozen=True, kw_only=True)
class SVGConfig:
    """The world model of svg, through which the actor is trained."""

    horizon: int | None = None
    """H: the actor's loss spans H - 1 imagined steps, so 1 is sac."""
    model_free_steps: int | None = None
    """For so many environment steps the actor has sac's loss, while the model learns."""
    width: int | None = None
    """Of the dynamics' GRUs and of every other layer of the model."""
    lr: float | None = None
    """The model's learning rate."""
    batch_size: int | None = None
    """Sequences in an update of the dynamics."""
    dynamics_updates: int | None = None
    """For each update of the actor."""

    def __post_init__(self) -> None:
        conform(self, "svg.")
        check_range("svg.horizon", self.horizon, 1, 100)
        check_range("svg.model_free_steps", self.model_free_steps, 0)
        check_range("svg.width", self.width, 1, 16384)
        check_range("svg.lr", self.lr, 0, 100, above=True)
        check_range("svg.batch_size", self.batch_size, 1, 2**20)
        check_range("svg.dynamics_updates", self.dynamics_updates, 1, 1000)
