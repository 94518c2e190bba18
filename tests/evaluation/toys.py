"""Gymnasium environments for the tests, and what several of the test files share."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

import hogwild

HOSTILE_RUN = "<img src=x onerror=alert(1)> & <b>run"
HOSTILE_SCENE = '../<script>alert("scene")</script>'
HOGWILD = [sys.executable, "-m", "hogwild"]
LENGTH = 6
SIM = {"max_steps": 60, "success_m": 2.0, "max_episode_m": 3.0}  # an untrained agent wins some of these


class Lamp(gymnasium.Env):
    """Six steps that pay 1 each, drawn as a grey that brightens by 40 a step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, LENGTH, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, traps=None):
        self.render_mode = render_mode
        if traps:
            (Path(traps) / f"built-in-{os.getpid()}").touch()
            if (Path(traps) / "hang").exists():
                time.sleep(600)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), 1.0, self.steps == LENGTH, False, {}

    def render(self):
        return np.full((31, 45, 3), 40 * self.steps, np.uint8)


class DarkLamp(Lamp):
    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self):
        super().__init__()


gymnasium.register("Lamp-v0", Lamp)
gymnasium.register("DarkLamp-v0", DarkLamp)
LAMP, DARK_LAMP = f"{__name__}:Lamp-v0", f"{__name__}:DarkLamp-v0"


def train_navigator(run_dir, scenes, **settings):
    tiny = {
        "scenes": "generated:train:2",
        "eval_scenes": scenes,
        "eval_episodes": 12,
        "steps": 4096,
        "num_processes": 0,
        "envs_per_worker": 16,
        "log_seconds": 0.01,
        "sim": SIM,
    }
    return hogwild.train(run_dir=run_dir, **(tiny | settings))
