"""DAgger (Ross et al., 2011): the learner walks, the expert labels, and the walks are kept to learn from."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.demonstrations import DemonstrationDataset, RecordedWalk
from hogwild.algorithms.imitation.batches import FEATURE_TYPE, EncodedWalk, WalkModel
from hogwild.engine.protocols import WorkerContext
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import STOP

RAMP = 0.5  # of the run, over which the learner's share of the actions grows
WALKS_AT_ONCE = 32
REUSE = 4  # times that a walk is learned from, on average


def mix_actions(
    expert: np.ndarray, own: np.ndarray, draws: np.ndarray, share: float, progress: float
) -> np.ndarray:
    """The actions to take. Only the expert stops: a learner's early stop would leave nothing to label."""
    is_own = (draws < share * min(1.0, progress / RAMP)) & (own != STOP) & (expert != STOP)
    return np.where(is_own, own, expert)


class DaggerBuffer:
    """The newest labelled walks that fit in `limit_bytes`."""

    def __init__(
        self,
        dataset: DemonstrationDataset,
        demonstrations: Sequence[RecordedWalk],
        agent: WalkModel,
        context: WorkerContext,
        *,
        share: float,
        limit_bytes: float,
    ) -> None:
        self._dataset, self._demonstrations, self._agent = dataset, demonstrations, agent
        self._context, self._share, self._limit_bytes = context, share, limit_bytes
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self._walks: deque[EncodedWalk] = deque()
        self._bytes = self._samples_left = 0

    def sample(self, count: int) -> list[EncodedWalk]:
        if self._samples_left <= 0:
            with self._context.telemetry.stage("acting"):
                self._keep(self._roll_out())
        self._samples_left -= count
        return [self._walks[index] for index in self._random.integers(len(self._walks), size=count)]

    def _keep(self, walks: list[EncodedWalk]) -> None:
        self._walks += walks
        self._samples_left += REUSE * len(walks)
        self._bytes += sum(walk.features.nbytes for walk in walks)
        while self._bytes > self._limit_bytes and len(self._walks) > len(walks):
            self._bytes -= self._walks.popleft().features.nbytes
        self._context.telemetry.level("dagger/walks", len(self._walks))

    @torch.no_grad()
    def _roll_out(self) -> list[EncodedWalk]:
        """Walk from the starts of some demonstrations. Neighbours in the list share houses, so few load."""
        agent, context, every = self._agent.train(False), self._context, self._demonstrations
        first = int(self._random.integers(len(every)))
        chosen = [every[(first + row) % len(every)] for row in range(min(WALKS_AT_ONCE, len(every)))]
        episodes, expert = self._dataset.start_episodes(chosen, context.heartbeat)
        observation, done = episodes.reset(), episodes.done
        state, progress = torch.zeros(len(chosen), agent.state_size), context.progress()
        steps: list[list[tuple[np.ndarray, int, int]]] = [[] for _ in chosen]
        while not done.all():
            context.heartbeat()
            features = torch.zeros(len(chosen), agent.encoder.size)
            features[~done] = agent.encoder(torch.from_numpy(observation["rgb"][~done]))
            logits, _, state = agent({**as_tensors(observation), "features": features}, state)
            labels, draws = expert.advise(), self._random.random(len(chosen))
            actions = mix_actions(labels, logits.argmax(1).numpy(), draws, self._share, progress)
            stored = features.numpy().astype(FEATURE_TYPE)
            for row in np.flatnonzero(~done):
                steps[row].append((stored[row], actions[row], labels[row]))
            observation, done = episodes.step(actions)
        agent.train()
        if not any(steps):
            raise InputError(
                "DAgger cannot start where the demonstrations do: those places are off the floor, or cut off "
                "from their goals. Check --scenes and --sim.radius-m, or pass --imitation.dagger 0."
            )
        return [_as_walk(demo.question, walk) for demo, walk in zip(chosen, steps, strict=True) if walk]


def _as_walk(question: str, steps: list[tuple[np.ndarray, int, int]]) -> EncodedWalk:
    features, actions, labels = map(np.array, zip(*steps, strict=True))
    return EncodedWalk(question, features, actions, labels)
