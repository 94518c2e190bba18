"""Any Gymnasium environment. The parent never builds one, since it might hang or crash."""

import functools
import logging
from dataclasses import replace
from pathlib import Path

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import WorkerContext
from hogwild.networks.config import NormaliseConfig
from hogwild.networks.features import Features, features_for
from hogwild.networks.normalisation import normalised
from hogwild.networks.spaces import Spaces
from hogwild.processes.pool import run_requests
from hogwild.references import live_arguments
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.gymnasium.episodes import GymnasiumEpisodes, RandomPolicy
from hogwild.tasks.gymnasium.probe import Findings, probe
from hogwild.tasks.gymnasium.source import EnvSource, Maker, look_up
from hogwild.tasks.task import Baselines, Task, in_batches
from hogwild.tasks.wrappers import find_wrappers
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

EVAL_BATCH = 10


class GymnasiumTask(Task):
    metrics: tuple[str, ...] = ("return", "steps")
    greedy = True
    test_episodes = 100

    def __init__(self, config: TrainConfig) -> None:
        self._id, self._max_steps = config.task, config.eval_max_steps
        self._hang_seconds, self._inline = config.hang_seconds, config.num_processes == 0
        self._env, self._normalise = config.get(EnvConfig), config.get(NormaliseConfig)
        self.reads_infinity = self._env.infinity

    @functools.cached_property
    def _source(self) -> EnvSource:
        wrappers = find_wrappers(self._env.wrappers)  # first, as their module may register the id
        kwargs = live_arguments(self._env.kwargs or {}, "--env.kwargs")
        return EnvSource(self._id, self._look_up(), kwargs, wrappers, self._env.action_masks)

    def _look_up(self) -> Maker:
        return look_up(self._id)

    @functools.cached_property
    def _findings(self) -> Findings:
        names = [] if self._inline else ["environment check"]
        check = functools.partial(probe, self._source, self._may_be_native())
        try_second = self._env.single_instance is None and not self._allows_many()
        (findings,) = run_requests(check, [try_second], names, hang_seconds=self._hang_seconds)
        if findings.second_refused:
            log.warning(
                "A second instance of %s could not be opened (%s), so it is opened one at a time",
                *(self._id, findings.second_refused),
            )
        return findings

    def _may_be_native(self) -> bool:
        return self._env.native_batch and not self._env.single_instance

    def _allows_many(self) -> bool:
        """Gymnasium's own environments are known to."""
        maker = self._source.maker
        return isinstance(maker, EnvSpec) and str(maker.entry_point).startswith("gymnasium.")

    @property
    def single_instance(self) -> bool:
        if self._env.single_instance is not None:
            return self._env.single_instance
        return not self._allows_many() and bool(self._findings.second_refused)

    def batch_size(self, active_workers: int) -> int:
        return 4 if active_workers > 4 else 8

    def find_spaces(self) -> Spaces:
        return self._findings.spaces

    def features(self, spaces: Spaces) -> Features:
        return normalised(features_for(spaces), spaces, self._normalise)

    def _training_source(self) -> EnvSource:
        return self._source

    def training_envs(self) -> EnvFactory:
        make = functools.partial(_training_envs, self._training_source())
        native = self._source.native() if self._may_be_native() else None
        factory = EnvFactory(make, infinity=self.reads_infinity, unlogged_infos=())
        if native and self._findings.has_native_batch:
            return replace(factory, make=functools.partial(_training_envs, native), make_singles=make)
        return factory

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> GymnasiumEpisodes:
        if scenes is not None or not isinstance(episodes, int):
            raise InputError(
                f"{self._id} has no scenes or episode files; give --episodes a count, and no --scenes."
            )
        batches = in_batches(episodes, 1 if self.single_instance else EVAL_BATCH)
        max_steps = self._source.step_limit or self._max_steps
        return GymnasiumEpisodes(
            self._source, batches, seed, max_steps, self.reads_infinity, self.single_instance
        )

    def baselines(self) -> Baselines:
        return {"random": RandomPolicy}


def _training_envs(source: EnvSource, count: int, context: WorkerContext) -> VectorEnv:
    return source.batch(count, context.heartbeat)
