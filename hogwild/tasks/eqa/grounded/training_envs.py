"""The agent's training environments: what its navigator is shown, how it is led, and what it earns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from torch import Tensor

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.environments import Arrays
from hogwild.tasks.eqa.grounded.advice import has_found, searching
from hogwild.tasks.eqa.grounded.agent import FEATURES
from hogwild.tasks.eqa.grounded.own_map import mapped_m2
from hogwild.tasks.eqa.grounded.perception import Knowledge, Perception
from hogwild_envs.sim.body import ACTIONS
from hogwild_envs.tasks.eqa.baselines import EqaExpert

ADVICE = "advice"  # an action, which a loss reads and the navigator does not
UNKNOWN_ANSWER = -100  # which cross-entropy ignores
LED_SHARES = (-0.2, 0.8)  # of a demonstration: the expert leads for a share between these, as in scoring
# A wrong turn loses as much distance as a right one gains. Without these two, the agent learns to spin on
# the spot or to give up, and never to search.
REWARD_PER_M2, SEARCHING_M = 0.1, 3.0  # for what its map gains while the goal is farther than that
STOP_REWARD, FARTHEST_M = 1.5, 4.0  # less one for each metre left, up to that


class Walk(NamedTuple):
    question: Tensor
    prior: Tensor
    evidence: np.ndarray  # [frames, EVIDENCE]
    answer: int


class PerceivingEnvs(VectorWrapper):
    """Adds the navigator's features to the observations, and appends each finished walk to `walks`.

    A step also earns the rise in the chance of the right answer, so a walk earns that of its final answer.
    The right answers and the true distances reach only the rewards and the walks.
    """

    def __init__(self, envs: Any, perception: Perception, answer_reward: float, walks: list[Walk]) -> None:
        super().__init__(envs)
        self._task, self._perception, self._expert = (
            envs.unwrapped.task,
            perception,
            EqaExpert(envs.unwrapped),
        )
        self._answer_reward, self._walks = answer_reward, walks
        self._numbers = {answer: k for k, answer in enumerate(perception.words.read().vocabulary.answers)}
        added = {
            FEATURES: spaces.Box(-np.inf, np.inf, (perception.size,)),
            ADVICE: spaces.Box(0, ACTIONS, (1,)),
        }
        self.single_observation_space = spaces.Dict({**envs.single_observation_space, **added})

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        self._state = torch.zeros(self.num_envs, self._perception.state_size)
        self._frames: list[list[np.ndarray]] = [[] for _ in range(self.num_envs)]
        self._steps_led = np.zeros(self.num_envs)
        return self._observe(observation), info

    def step(self, actions: Any) -> Any:
        """While a row is led, its own action has no effect, and so its policy gradient is only noise."""
        left_m = np.minimum(self._task.batch.agents["distance_m"], FARTHEST_M)
        taken = np.where(self._steps_led > 0, self._lead, actions)
        observation, rewards, terminated, truncated, info = self.env.step(taken)
        self._steps_led -= 1
        chances, area_m2, ended = self._chances, self._area_m2, terminated | truncated
        last_chances = chances.copy()
        if len(rows := np.flatnonzero(truncated)):
            last_chances[rows] = self._observe_last(info["final_obs"][rows], rows)
        for row in np.flatnonzero(ended).tolist():
            self._end_walk(row)
        observation = self._observe(observation)
        rewards += self._answer_reward * (np.where(ended, last_chances, self._chances) - chances)
        rewards += REWARD_PER_M2 * (self._area_m2 - area_m2) * ~ended * (left_m > SEARCHING_M)
        rewards += (STOP_REWARD - left_m) * terminated
        return observation, rewards, terminated, truncated, info

    def _end_walk(self, row: int) -> None:
        known = Knowledge.of(self._state)
        read = known.question[row].clone(), known.prior[row].clone()
        self._walks.append(Walk(*read, np.stack(self._frames[row]), int(self._answers[row])))
        self._state[row], self._frames[row] = 0, []
        self._steps_led[row] = self.np_random.uniform(*LED_SHARES) * self._task.remaining[row]

    def _observe(self, observation: Mapping[str, np.ndarray]) -> Arrays:
        self._answers = np.array([self._numbers.get(text, UNKNOWN_ANSWER) for text in self._task.answers])
        features, self._state, self._chances = self._perceive(
            observation, self._state, np.arange(self.num_envs)
        )
        memories = Knowledge.of(self._state).map.numpy()
        self._area_m2 = mapped_m2(memories)
        advice = self._lead = self._expert.advise()
        if self._perception.keeps_map:
            search = searching(features, observation["previous_action"].argmax(1))
            advice = np.where(has_found(self._task, memories), advice, search)
        return {**observation, FEATURES: features, ADVICE: advice[:, None]}

    def _observe_last(self, finals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Add to the observations at a time limit, from which the critic bootstraps. Returns the chances."""
        last = {name: np.stack([final[name] for final in finals]) for name in finals[0]}
        features, _, chances = self._perceive(last, self._state[rows], rows)
        for final, own in zip(finals, features, strict=True):
            final |= {FEATURES: own, ADVICE: np.zeros(1, np.float32)}
        return chances

    def _perceive(
        self, observation: Mapping[str, np.ndarray], state: Tensor, rows: np.ndarray
    ) -> tuple[np.ndarray, Tensor, np.ndarray]:
        """The features, the next state, and the chances of the right answers."""
        features, state = self._perception(as_tensors(observation), state)
        known, answers = Knowledge.of(state), self._answers[rows]
        for row, evidence in zip(rows.tolist(), known.evidence.numpy().copy(), strict=True):
            self._frames[row].append(evidence)
        chances = self._perception.logits(known.sums, known.prior).softmax(1).numpy()
        return features.numpy(), state, chances[np.arange(len(rows)), answers.clip(0)] * (answers >= 0)
