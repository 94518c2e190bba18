"""Scripted policies to compare with."""

from collections.abc import Callable

from hogwild_envs.tasks.core.baselines import Baseline, Oracle, RandomActions
from hogwild_envs.tasks.core.fixed import FixedEpisodes

BASELINES: dict[str, Callable[[FixedEpisodes], Baseline]] = {"random": RandomActions, "oracle": Oracle}
