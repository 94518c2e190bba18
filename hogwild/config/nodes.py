"""Settings of a run on several nodes."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range

MAX_NODES = 1024


@dataclass(frozen=True, kw_only=True)
class SyncConfig:
    """How several nodes merge their progress."""

    updates: int = 4
    """Optimizer steps on each node between merges, where the network keeps up."""
    interface: str | None = None
    """Such as eth0 or ib0. By default, loopback on one machine, or else the one with the host's address."""
    timeout_seconds: float = 60.0
    """A node that does not answer for this long is lost."""

    def __post_init__(self) -> None:
        conform(self, "sync.")
        check_range("sync.updates", self.updates, 1, 10**6)
        check_range("sync.timeout_seconds", self.timeout_seconds, 1, 86_400)
