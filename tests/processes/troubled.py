"""An environment and a model that go wrong to order."""

import ctypes
import fcntl
import itertools
import os
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import setproctitle
import torch

from hogwild.engine.optimizers import Optimizer

_ids = itertools.count()


def register(**trouble):
    """Return the id of a `Troubled` with these arguments."""
    name = f"Troubled{next(_ids)}-v0"
    gymnasium.register(name, entry_point=Troubled, kwargs=trouble)
    return name


def first_time(marker):
    """True for one caller, in whichever process."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def run_program(program, descriptors):
    exec(program, {"descriptors": descriptors})


class Troubled(gymnasium.Env):
    """Pays 1 for action 1, for five steps.

    The method named `fault` strikes on each `every`th step, in processes whose title holds `where`. With
    `once`, a path, only the first time.
    """

    def __init__(
        self, fault=None, where="worker", every=1, once=None, length=5, notes=None, size=2, actions=2
    ):
        self.observation_space = gymnasium.spaces.Box(-1e6, 1e6, (size,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(actions)
        # Reading the title wipes /proc/PID/environ, where some tests look.
        self.fault = fault if fault and where in setproctitle.getproctitle() else None
        self.every, self.once, self.length, self.notes = every, once, length, notes and Path(notes)
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.ones(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.steps, self.age = self.steps + 1, self.age + 1
        self.observation, self.reward = np.ones(self.observation_space.shape, np.float32), float(action == 1)
        if self.fault and self.steps % self.every == 0 and (self.once is None or first_time(self.once)):
            getattr(self, self.fault)()
        return self.observation, self.reward, self.age == self.length, False, {}

    def explode(self):
        raise ValueError("the gearbox fell out")

    def hang(self):
        print("hanging", flush=True)
        threading.Event().wait()

    def hang_with_a_simulator(self):
        (self.notes / "simulator").write_text(str(subprocess.Popen(["sleep", "300"]).pid))
        self.hang()

    def segfault(self):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    def leave(self):
        os._exit(0)

    def run_out_of_memory(self):
        signal.raise_signal(signal.SIGKILL)

    def die_in_the_optimizer(self):
        Optimizer.step = lambda *_, **__: signal.raise_signal(signal.SIGKILL)

    def freeze_in_the_optimizer(self):
        Optimizer.step = lambda *_, **__: signal.raise_signal(signal.SIGSTOP)

    def nan_observation(self):
        self.observation[0] = np.nan

    def infinite_observation(self):
        self.observation[0] = -np.inf

    def nan_reward(self):
        self.reward = np.nan

    def infinite_reward(self):
        self.reward = np.inf

    def look_for_company(self):
        (self.notes / f"stepped in {setproctitle.getproctitle()}").touch()
        with (self.notes / "floor").open("w") as floor:
            try:
                fcntl.flock(floor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                (self.notes / "company").touch()
            time.sleep(0.001)


class Linear(torch.nn.Module):
    """With a running statistic, as a normaliser has."""

    spoil_every = 0

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(2, action_space.n + 1)
        self.register_buffer("seen", torch.zeros(()))
        self.backward_passes = 0
        self.layer.bias.register_hook(self.spoil)

    def spoil(self, gradient):
        self.backward_passes += 1
        return gradient / 0 if self.spoil_every and self.backward_passes % self.spoil_every == 0 else gradient

    def forward(self, observation, state):
        self.seen += self.training
        outputs = self.layer(*observation.values())
        return outputs[:, 1:], outputs[:, 0], state


class SometimesSpoiled(Linear):
    spoil_every = 3


class AlwaysSpoiled(Linear):
    spoil_every = 1


gymnasium.register("Calm-v0", entry_point=Troubled)
gymnasium.register("Hanging-v0", entry_point=Troubled, kwargs={"fault": "hang", "where": "", "every": 100})
