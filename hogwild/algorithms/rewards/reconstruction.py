"""Reconstruction (Ramakrishnan et al., 2021): reward views that help to predict those from elsewhere."""

import numpy as np
import torch

from hogwild.algorithms.rewards.concept_predictor import TOP_CONCEPTS, WIDTH, ConceptPredictor, divergence
from hogwild.algorithms.rewards.config import ReconstructionConfig
from hogwild_envs.tasks.core.rules import Rules


class Reconstruction:
    """An observer of a navigation environment. After each step, `rewards` [B] holds the rise in `scores`."""

    def __init__(
        self, task: Rules, predictor: ConceptPredictor, settings: ReconstructionConfig, seed: int
    ) -> None:
        self._task, self._views = task, task.true_views(seed)
        self._predictor, self._settings = predictor, settings
        shape = len(task.batch.agents), settings.queries
        self.queries = torch.zeros(*shape, 3)
        self._truth = torch.zeros(*shape, TOP_CONCEPTS, dtype=torch.int64)
        self._evidence = torch.zeros(*shape, WIDTH + 1)
        self._origins = np.zeros((shape[0], 1, 3))  # float32 is too coarse for a map's own coordinates
        self.scores = np.zeros(shape[0], np.float32)  # −Σ KL over each row's queries
        self.rewards = np.zeros(shape[0], np.float32)

    def began(self, rows: np.ndarray) -> None:
        if not len(chosen := np.flatnonzero(rows)):
            return
        queries = self._views.random_poses(chosen, self._settings.queries)
        self._origins[chosen, :, :2] = queries[:, :1, :2]
        self.queries[chosen] = torch.from_numpy(queries - self._origins[chosen]).float()
        depths_m = torch.from_numpy(self._views.seen_from(chosen, queries))
        self._truth[chosen], self._evidence[chosen] = self._predictor.top_concepts(depths_m), 0
        self._look(chosen)

    def stepped(self, rows: np.ndarray) -> None:
        steps = self._task.batch.agents["steps"]
        self.rewards.fill(0)
        if len(due := np.flatnonzero(rows & (steps % self._settings.every == 0))):
            before = self.scores[due]
            self._look(due)
            self.rewards[due] = (self.scores[due] - before) * (steps[due] > self._settings.skip)

    @torch.no_grad()
    def _look(self, rows: np.ndarray) -> None:
        predictor, poses, index = self._predictor, self._views.own_poses(rows), torch.from_numpy(rows)
        seen = predictor.similarities(torch.from_numpy(self._views.seen_from(rows, poses)))
        places = torch.from_numpy(poses - self._origins[rows]).float()
        evidence = predictor.evidence(seen, places, self.queries.index_select(0, index))
        evidence += self._evidence.index_select(0, index)
        self._evidence.index_copy_(0, index, evidence)
        self.scores[rows] = (
            -divergence(predictor(evidence), self._truth.index_select(0, index)).sum(1).numpy()
        )
