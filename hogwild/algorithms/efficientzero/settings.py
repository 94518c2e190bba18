"""What EfficientZero's workers are told; `hogwild.algorithms.efficientzero.config` explains each."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    temperatures: tuple[float, ...]
    gamma: float
    unroll_steps: int
    td_steps: int
    reanalyse_share: float
    search_values: bool
    target_period: int
    correction_age: int | None  # None without the correction
    augmented: tuple[str, ...]  # names of observations
    value_weight: float
    consistency_weight: float  # 0 without that loss

    def temperature(self, progress: float) -> float:
        return self.temperatures[min(int(progress * len(self.temperatures)), len(self.temperatures) - 1)]
