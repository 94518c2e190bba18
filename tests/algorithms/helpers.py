"""Small off-policy settings that leave nothing to the presets, a toy task, and workers to step by hand."""

import dataclasses
import itertools

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from hogwild import builders, registry
from hogwild.config.request import Request
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten
from hogwild.engine.worker import WorkerLoop, WorkerPlan
from hogwild.training.preparation import new_store, prepare
from release.small import layered

ALGORITHMS = ("dqn", "rainbow", "sac", "svg")
TICKS = 5
_ids = itertools.count()

COMMON = {
    "steps": 200,
    "lr": 1e-3,
    "num_processes": 0,
    "envs_per_worker": 2,
    "gradients_per_step": 1,
    "eval_episodes": 2,
    "network": {"widths": (16, 16)},
    "optimizer": {"kind": "adam", "schedule": "constant"},
    "replay": {
        "capacity": 2000,
        "seed_steps": 40,
        "batch_size": 16,
        "updates_per_step": 0.25,
        "prioritised": False,
    },
}
DQN = {"gamma": 0.5, "target_period": 5, "n_step": 1}
SAC = {"gamma": 0.5, "n_step": 1, "target_rate": 0.25, "temperature": 0.1, "normalise": True}
SVG = {"horizon": 3, "model_free_steps": 0, "width": 8, "batch_size": 16, "dynamics_updates": 1}
SECTIONS = {
    "dqn": {"dqn": DQN | dict.fromkeys(("double", "dueling", "distributional", "noisy"), False)},
    "rainbow": {
        "dqn": DQN | dict.fromkeys(("double", "dueling", "distributional", "noisy"), True) | {"n_step": 3},
        "replay": {"prioritised": True},
    },
    "sac": {"sac": SAC},
    "svg": {"sac": SAC, "svg": SVG},
}


class Clock(gymnasium.Env):
    """Shows its tick and a number drawn at the start, and pays 1 for each of five ticks.

    `faults` gives another observation or reward at some ticks.
    """

    def __init__(self, continuous, terminates=False, faults=None, image=False):
        self.observation_space = Box(0, 255, (12, 12, 3), np.uint8) if image else Box(-100, 100, (2,))
        self.action_space = Box(2, 6, (2,)) if continuous else Discrete(3, start=5)
        self._terminates, self._faults, self._image = terminates, faults or {}, image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._tick, self._drawn = 0, self.np_random.random()
        return self._observation(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self._tick += 1
        reward, over = self._faults.get(("reward", self._tick), 1.0), self._tick == TICKS
        return self._observation(), reward, over and self._terminates, over and not self._terminates, {}

    def _observation(self):
        if self._image:
            return np.full((12, 12, 3), 50 * self._tick, np.uint8)
        return np.float32([self._tick, self._faults.get(("observation", self._tick), self._drawn)])


gymnasium.register("DiscreteClock-v0", Clock, kwargs={"continuous": False})
gymnasium.register("ContinuousClock-v0", Clock, kwargs={"continuous": True})


def clock(algo, **arguments):
    name = f"Clock{next(_ids)}-v0"
    gymnasium.register(name, Clock, kwargs={"continuous": algo in ("sac", "svg"), **arguments})
    return name


def small(algo, **settings):
    task = f"algorithms.helpers:{'Continuous' if algo in ('sac', 'svg') else 'Discrete'}Clock-v0"
    chosen = layered(COMMON, SECTIONS[algo], {"algo": algo, "task": task}, settings)
    if registry.task_name(chosen["task"]) == "gymnasium":  # raw, so that targets have known answers
        chosen = layered({"normalise": {"returns": False}}, chosen)
    if algo in ("dqn", "rainbow"):  # a setting is refused unless its switch is on
        dqn = chosen["dqn"]
        loss = {"atoms": 11, "return_range": (-5, 5)} if dqn["distributional"] else {"huber_delta": 1}
        exploration = {"noise_scale": 0.5} if dqn["noisy"] else {"epsilon": 0.1, "epsilon_steps": 100}
        chosen["dqn"] = loss | exploration | dqn
    return chosen


def build(**settings):
    """The algorithm of a run with these settings."""
    config = resolve(flatten({"num_processes": 0} | settings))
    task = builders.build_task(config)
    return builders.build_algorithm(config, task, task.find_spaces(), 1)


class ManualRun:
    """Workers in this process, on one store and one replay. `model` has the shared weights."""

    def __init__(self, algo, workers=1, **settings):
        setup = prepare(Request.of(small(algo, mode="train", **settings)), None)
        self.algorithm, self.model = setup.algorithm, setup.model
        self.replay = self.algorithm.build_replay(self.model, workers)
        self.store = new_store(dataclasses.replace(setup, workers=workers, replay=self.replay))
        plan = WorkerPlan(algorithm=self.algorithm, workers=workers, seed=0, steps=setup.config.steps)
        self.workers = [WorkerLoop(plan, self.store, index, 0, lambda: None) for index in range(workers)]
        self._turns = itertools.cycle(self.workers)

    def work(self, steps):
        """The workers take turns until the run has so many steps."""
        while self.store.counts()["env_steps"] < steps:
            next(self._turns).work()
        self.store.statistics.copy_into(self.model)
        return self

    def updates(self, group):
        return int(self.store.group_counters(group)[0])

    def means(self):
        return {
            name: total / count for name, (total, count) in self.workers[0].telemetry.drain().means.items()
        }

    def sample(self, steps=1):
        return self.replay.sample(2000, steps, np.random.default_rng(0))

    def learner(self):
        """The first worker's, and its own model."""
        return self.workers[0]._learner, self.workers[0]._model
