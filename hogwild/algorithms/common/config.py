"""The settings that every off-policy algorithm has."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class ReplayConfig:
    """The replay of dqn, rainbow, sac, svg and efficientzero."""

    capacity: int | None = None
    """Steps that it holds, over all workers; by default a million, or all of a shorter run."""
    memory_mb: float | None = None
    """The most that it may take, over all workers; by default, half of the memory."""
    keep: bool | None = None
    """Leave the saved replay in the run folder when the run is complete."""
    seed_steps: int | None = None
    """Steps of random actions before learning begins."""
    batch_size: int | None = None
    updates_per_step: float | None = None
    """Batches learned from for each environment step; 0.25 is one for every four."""
    prioritised: bool | None = None
    """Draw steps by their latest error."""
    priority_exponent: float | None = None
    """How strongly: a step's chance goes as its error to this power."""
    priority_beta: float | None = None
    """How much of the bias is corrected at first; it rises to 1 over the run."""

    def __post_init__(self) -> None:
        conform(self, "replay.")
        check_range("replay.capacity", self.capacity, 1, 10**13)
        check_range("replay.memory_mb", self.memory_mb, 0, above=True)
        check_range("replay.seed_steps", self.seed_steps, 0)
        check_range("replay.batch_size", self.batch_size, 1, 2**20)
        check_range("replay.updates_per_step", self.updates_per_step, 0, 10_000, above=True)
        check_range("replay.priority_exponent", self.priority_exponent, 0, 1, above=True)
        check_range("replay.priority_beta", self.priority_beta, 0, 1)
