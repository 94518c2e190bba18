"""Environments as people have them. Each is a guessing game whose best return is 10, and chance gets 5."""

import fcntl
from collections import deque
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Cue(gymnasium.Env):
    """The observation is `offset` ± `scale`, and a right guess pays `prize`."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, offset=0.0, scale=1.0, prize=1.0):
        self.offset, self.scale, self.prize = offset, scale, prize

    def draw(self):
        self.answer = int(self.np_random.integers(2))
        return np.float32([self.offset + self.scale * (2 * self.answer - 1)])

    def pay(self, action):
        return self.prize * float(action == self.answer)

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), self.info()

    def step(self, action):
        reward, self.steps = self.pay(action), self.steps + 1
        return self.draw(), reward, self.steps >= 10, False, self.info()


class Dial(Cue):
    action_space = Box(-1, 1, (1,))

    def pay(self, action):
        return super().pay(action[0] > 0)


class Battery(Cue):
    def draw(self):
        volts = self.np_random.uniform(38, 48)
        self.answer = int(volts > 43)
        return np.float32([volts])


class ByteGrid(Cue):
    def __init__(self, high=1, lit=1):
        super().__init__()
        self.observation_space, self.lit = Box(0, high, (12, 12), np.uint8), lit

    def draw(self):
        super().draw()
        grid = np.zeros((12, 12), np.uint8)
        grid[4:8, 6 * self.answer : 6 * self.answer + 4] = self.lit
        return grid


class Ray(Cue):
    """One that hits nothing reads +inf."""

    def __init__(self, high=np.inf):
        super().__init__()
        self.observation_space = Box(0, high, (1,))

    def draw(self):
        super().draw()
        return np.float32([np.inf if self.answer else self.np_random.uniform(0.2, 1)])


class Masked(Cue):
    """Two of six actions are legal. `where` is the observation, the info or a method."""

    action_space = Discrete(6)

    def __init__(self, where="observation", entries=6):
        super().__init__()
        self.where, self.entries, prizes = where, entries, Box(0, 1, (6,))
        in_observation = where == "observation"
        self.observation_space = (
            Dict(prizes=prizes, action_mask=MultiBinary(entries)) if in_observation else prizes
        )
        if where == "method":
            self.action_masks = self.ask

    def ask(self):
        assert self.steps < 10, "asked after the end"
        return list(map(bool, self.mask))

    def draw(self):
        self.mask, self.prizes = (
            np.zeros(self.entries, np.int8),
            np.ones(6, np.float32),
        )  # the illegal look best
        legal = self.np_random.choice(min(6, self.entries), 2, replace=False)
        self.mask[legal], self.prizes[legal[0]] = 1, 0
        return (
            {"prizes": self.prizes, "action_mask": self.mask} if self.where == "observation" else self.prizes
        )

    def info(self):
        is_shown = self.where == "info" or self.where == ("steps only" if self.steps else "reset only")
        return {"action_mask": self.mask} if is_shown else {}

    def pay(self, action):
        assert self.mask[action], f"action {action} is illegal"
        return float(self.prizes[action])


class MaskedPair(Cue):
    """A mask for each part of the action, as Gymnasium's `sample` takes them."""

    action_space = MultiDiscrete([2, 3])

    def info(self):
        self.legal = self.np_random.integers([2, 3])
        return {
            "action_mask": tuple(np.eye(n, dtype=np.int8)[k] for n, k in zip((2, 3), self.legal, strict=True))
        }

    def pay(self, action):
        assert (action == self.legal).all()
        return 1.0


def masked_batch(num_envs, mode):
    return SyncVectorEnv(
        [lambda: gymnasium.wrappers.TimeLimit(Masked("info"), 7)] * num_envs,
        autoreset_mode=AutoresetMode[mode],
    )


class Chatty(Cue):
    def info(self):
        last = {"is_success": True, "steps": 7, "parts": {"a": np.float32(0.5)}} if self.steps == 10 else {}
        once = {"midway": np.array([3])} if self.steps == 4 else {}
        return {
            "tick": self.steps,
            "name": "text",
            "picture": np.zeros((self.steps, 2)),
            "nan": np.nan,
            "_tick": 2.0,
            **last,
            **once,
        }


class OneClient(Cue):
    """Its simulator takes one client at a time, and refuses another or keeps it waiting."""

    def __init__(self, lock, waits=False):
        super().__init__()
        self.lock = open(lock, "a")  # noqa: PTH123, SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        print("opened", file=self.lock, flush=True)

    def close(self):
        self.lock.close()


class Broken(Cue):
    """`fault` makes a wrong result out of a right one, of `method`."""

    FAULTS: ClassVar = {
        "no info": lambda result: result[0],
        "four values": lambda result: (*result[:3], result[4]),
        "wrong shape": lambda result: (np.zeros(3), *result[1:]),
        "no observation": lambda result: (None, *result[1:]),
        "two rewards": lambda result: (result[0], np.ones(2), *result[2:]),
        "ragged reward": lambda result: (result[0], [1, [2, 3]], *result[2:]),
        "no reward": lambda result: (result[0], None, *result[2:]),
        "info is none": lambda result: (*result[:-1], None),
        "flags": lambda result: (*result[:2], [True, False], *result[3:]),
        "arrays": lambda result: (result[0][0], np.array([result[1]]), np.array([result[2]]), 0, {}),
    }

    def __init__(self, method, fault):
        super().__init__()
        self.method, self.fault = method, self.FAULTS[fault]

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return self.fault(result) if self.method == "reset" else result

    def step(self, action):
        return self.fault(super().step(action)) if self.method == "step" else super().step(action)


class NoSeed(Cue):
    def reset(self):
        return super().reset()


class OutOfRange(Cue):
    observation_space = Discrete(2, start=1)

    def draw(self):
        return 0


class Fractions(Cue):
    observation_space = Box(0, 255, (1,), np.uint8)

    def draw(self):
        return super().draw() / 255


class Pendulum(Cue):
    """Not Gymnasium's."""


class Outlier(Cue):
    total = 0

    def pay(self, action):
        self.total += 1
        return -1e6 if self.total == 5 and self.np_random_seed % 8 == 0 else super().pay(action)


class NeedsArgument(Cue):
    def __init__(self, expected, **given):
        super().__init__()
        assert repr(dict(sorted(given.items()))) == expected, given


class RunningScale(gymnasium.ObservationWrapper):
    """A normaliser as people write their own."""

    def __init__(self, env):
        super().__init__(env)
        self.n, self.mean = 0, None

    def observation(self, observation):
        self.n += 1
        self.mean = observation if self.mean is None else self.mean + (observation - self.mean) / self.n
        return observation - self.mean


class Bounds(gymnasium.ObservationWrapper):
    """Another, with a tensor and a deque."""

    def __init__(self, env):
        super().__init__(env)
        self.n, self.centre, self.recent = 0, torch.zeros(1), deque(maxlen=500)

    def observation(self, observation):
        self.n += 1
        self.recent.append(observation)
        self.centre += (torch.from_numpy(observation) - self.centre) / self.n
        return observation - (self.centre.numpy() + (min(self.recent) + max(self.recent)) / 2) / 2


class Counting(gymnasium.Wrapper):
    total = 0

    def step(self, action):
        self.total += 1
        return self.env.step(action)


def make_cue(prize=1.0):
    return Cue(prize=prize)


for kind in (Cue, *Cue.__subclasses__()):
    gymnasium.register(f"Awkward{kind.__name__}-v0", kind, max_episode_steps=50)
gymnasium.register("AwkwardBatch-v0", vector_entry_point=masked_batch)
