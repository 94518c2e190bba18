"""A3C's settings."""

from dataclasses import dataclass

from hogwild.config.on_policy import OnPolicyConfig


@dataclass(frozen=True, kw_only=True)
class A3CConfig(OnPolicyConfig):
    """A3C's rollouts and loss."""

    def __post_init__(self) -> None:
        self._check("a3c.")
