"""The size of the crops of a map. It imports no compiler, so that flags are read quickly."""

from dataclasses import dataclass

from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class MapConfig:
    """The crops of its own map that an exploring agent sees."""

    pixels: int = 16
    """Side of each crop."""
    fine_m: float = 8.0
    """Width of the fine crop."""
    coarse_m: float = 20.0
    """Width of the coarse crop."""

    def __post_init__(self) -> None:
        check_range("The map's pixels", self.pixels, 4, 256)
        check_range("The map's fine_m", self.fine_m, 1, 50)
        check_range("The map's coarse_m", self.coarse_m, 1, 200)
