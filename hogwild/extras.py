"""Optional packages, imported on use."""

from hogwild_envs.extras import import_extra

__all__ = ["import_extra"]
