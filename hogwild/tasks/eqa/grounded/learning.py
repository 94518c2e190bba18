"""Beside A3C or PPO: pays the navigator for the answer, and trains the answerer on the agent's own walks."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from torch import Tensor
from torch.nn import functional

from hogwild.algorithms.common.actors import AutogradActor
from hogwild.algorithms.common.environments import EnvFactory
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.tasks.eqa.grounded.agent import GroundedAgent, State

GROUP = "answerer"
OPTIMIZER = Optimizer(kind="adam", lr=4e-3, schedule="linear", max_norm=1.0)
WALKS_PER_UPDATE = 16
UNKNOWN_ANSWER = -100  # which cross-entropy ignores


@dataclass(frozen=True)
class AnswerTraining:
    """The `SideTask` of the grounded agent."""

    reward: float

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(module=GROUP, optimizer=OPTIMIZER)}

    def wrap(self, learner: Learner, model: Any, actor: Any, context: WorkerContext) -> "AnsweringLearner":
        return AnsweringLearner(learner, model, actor, context, self.reward)


@dataclass(frozen=True)
class _Walk:
    question: Tensor
    prior: Tensor
    evidence: Tensor  # [frames, EVIDENCE]
    answer: int


class AnsweringLearner:
    """A step earns the rise in the chance of the right answer, so a walk earns that of its final answer."""

    def __init__(
        self,
        learner: Learner,
        model: GroundedAgent,
        actor: AutogradActor,
        context: WorkerContext,
        reward: float,
    ) -> None:
        self._learner, self._model, self._actor = learner, model, actor
        self._telemetry, self._reward = context.telemetry, reward
        self._answers: list[list[str]] = []  # by step and row
        self._under_way: dict[int, list[Tensor]] = {}  # the evidence of each row's walk
        self._finished: list[_Walk] = []
        self._chances: np.ndarray | float = np.nan  # of the right answers, or NaN after an episode's end

    def recording(self, factory: EnvFactory) -> EnvFactory:
        return dataclasses.replace(factory, make=functools.partial(self._make_envs, factory))

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
        with self._telemetry.stage("rewards"):
            numbers = {answer: k for k, answer in enumerate(self._model.words.read().vocabulary.answers)}
            answers = np.array([[numbers.get(text, UNKNOWN_ANSWER) for text in row] for row in self._answers])
            self._answers.clear()
            steps, ended = (
                [self._model.parts(state) for state in self._actor.states()],
                rollout.terminated | rollout.truncated,
            )
            gains = np.stack([self._gains(*step) for step in zip(steps, answers, ended, strict=True)])
            self._keep_walks(steps, answers, ended)
        yield from self._learner.learn(
            dataclasses.replace(rollout, rewards=rollout.rewards + self._reward * gains)
        )
        if len(self._finished) >= WALKS_PER_UPDATE:
            with self._telemetry.stage("rewards"):
                self._fit()
            yield GROUP

    def _gains(self, state: State, answers: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """What an action shows is read only with the next action, so each gain comes a step late."""
        chances = self._model.logits(state.sums, state.prior).softmax(1).numpy()
        right = np.where(answers == UNKNOWN_ANSWER, 0, chances[np.arange(len(answers)), answers.clip(0)])
        gains = np.nan_to_num(right - self._chances).astype(np.float32)
        self._chances = np.where(ended, np.nan, right)
        return gains

    def _keep_walks(self, steps: list[State], answers: np.ndarray, ended: np.ndarray) -> None:
        evidence = torch.stack([step.evidence for step in steps], 1)
        for row, frames in enumerate(evidence):
            first = 0
            for last in np.flatnonzero(ended[:, row]).tolist():
                whole = torch.cat([*self._under_way.pop(row, []), frames[first : last + 1]])
                read = steps[last].question[row].clone(), steps[last].prior[row].clone()
                self._finished.append(_Walk(*read, whole, int(answers[last, row])))
                first = last + 1
            self._under_way.setdefault(row, []).append(frames[first:].clone())

    def _fit(self) -> None:
        walks, self._finished = self._finished, []
        owners = torch.arange(len(walks)).repeat_interleave(torch.tensor([len(w.evidence) for w in walks]))
        questions, priors = torch.stack([w.question for w in walks]), torch.stack([w.prior for w in walks])
        votes = self._model.answerer(questions[owners], torch.cat([walk.evidence for walk in walks]))
        logits = self._model.logits(
            votes.new_zeros(len(walks), votes.shape[1]).index_add(0, owners, votes), priors
        )
        answers = torch.tensor([walk.answer for walk in walks])
        loss = functional.cross_entropy(logits, answers, reduction="sum") / len(walks)
        loss.backward()
        self._telemetry.mean("loss/answer", loss.item())
        self._telemetry.mean("answer_accuracy", (logits.argmax(1) == answers).float().mean().item())

    def _make_envs(self, factory: EnvFactory, count: int, context: WorkerContext) -> VectorEnv:
        return _AnswerRecorder(factory.make(count, context), self._answers)


class _AnswerRecorder(VectorWrapper):
    """Before each step, notes the right answers. They reach the learner, and never the policy."""

    def __init__(self, envs: Any, answers: list[list[str]]) -> None:
        super().__init__(envs)
        self._task, self._answers = envs.unwrapped.task, answers

    def step(self, actions: Any) -> Any:
        self._answers.append(list(self._task.answers))
        return self.env.step(actions)
