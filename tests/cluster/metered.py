"""An environment that tallies its steps, and that a test can hold to a crawl."""

import os
import time
from pathlib import Path

import gymnasium

from processes.troubled import Troubled

VARIABLE = "HOGWILD_TEST_METER"
METERED, EXPLODING = "cluster.metered:Metered-v0", "cluster.metered:Exploding-v0"
STEPS_PER_UPDATE = 8
SMALL = ("--envs-per-worker", 2, "--a3c.rollout-steps", 4, "--log-seconds", 0.2, "--hang-seconds", 120)


class Meter:
    """A folder with a file for each process that has stepped: a byte a step, and its first seeds."""

    def __init__(self, folder):
        self.folder, self.brake = Path(folder), Path(folder, "brake")

    def steps(self):
        return sum(path.stat().st_size for path in self.folder.glob("*.steps"))

    def steps_of(self, pid):
        path = self.folder / f"{pid}.steps"
        return path.stat().st_size if path.exists() else 0

    def pids(self):
        return {int(path.stem) for path in self.folder.glob("*.steps")}

    def seeds(self):
        return [seed for path in self.folder.glob("*.seeds") for seed in path.read_text().split()]

    def note(self, kind, text):
        with (self.folder / f"{os.getpid()}.{kind}").open("a") as file:
            file.write(text)


class Metered(Troubled):
    def __init__(self):
        super().__init__()
        self.meter, self.first_seed = Meter(os.environ[VARIABLE]), None

    def reset(self, *, seed=None, options=None):
        self.first_seed = self.first_seed or seed
        return super().reset(seed=seed)

    def step(self, action):
        if self.steps == 0:
            self.meter.note("seeds", f"{self.first_seed} ")
        if self.meter.brake.exists():
            time.sleep(0.05)
        self.meter.note("steps", ".")
        return super().step(action)


gymnasium.register("Metered-v0", entry_point=Metered)
gymnasium.register(
    "Exploding-v0", entry_point=Troubled, kwargs={"fault": "explode", "where": "", "every": 20}
)
