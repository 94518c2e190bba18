"""What `hogwild concepts` does: cluster the views of random walks, and fit a concept predictor to them."""

import logging
import math
import warnings
from typing import NamedTuple

import numpy as np
import scipy
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from hogwild.algorithms.common.fitting import fit
from hogwild.algorithms.rewards.concept_predictor import ConceptPredictor, divergence
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT
from hogwild_envs.tasks.core.true_views import TrueViews
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

log = logging.getLogger("hogwild")

WALKERS, WALK_STEPS, VIEW_EVERY, QUERIES = 32, 500, 5, 128
TURN_CHANCE, LONGEST_TURN_STEPS = 0.05, 12
CLUSTERED_VIEWS = 20_000
BATCH_WALKS, BATCH_QUERIES, LR = 16, 16, 1e-2
TEST_WALKS = 32


class RandomWalks(NamedTuple):
    """Views are depths in metres. Each walk's poses are relative to its start."""

    poses: Tensor  # [walks, N, 3]
    views: Tensor  # [walks, N, rays]
    queries: Tensor  # [walks, QUERIES, 3]
    query_views: Tensor


def pretrain(
    library: SceneLibrary, *, concepts: int, walks: int, updates: int, seed: int
) -> tuple[ConceptPredictor, dict[str, float]]:
    """The predictor, and its mean KL on walks that it was not fitted to, after one view and after all."""
    random = np.random.default_rng(seed)
    log.info("Taking %d walks", walks + TEST_WALKS)
    taken = take_walks(library, walks + TEST_WALKS, random)
    training, test = (
        RandomWalks(*(part[span] for part in taken)) for span in (slice(walks), slice(walks, None))
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        predictor = ConceptPredictor(concepts)
    _cluster(predictor, training.query_views.flatten(0, 1), random)
    _fit(predictor, training, updates, random)
    with torch.no_grad():
        first, last = (_mean_kl(predictor, test, views).item() for views in (1, test.views.shape[1]))
    return predictor, {"kl_after_one_view": first, "kl_after_all_views": last}


def take_walks(library: SceneLibrary, count: int, random: np.random.Generator) -> RandomWalks:
    """The walkers go straight on, and turn by a random angle now and then and after a collision."""
    envs = PointNavVectorEnv(
        WALKERS,
        library,
        sensors=("blind",),
        max_steps=WALK_STEPS,
        autoreset_mode=AutoresetMode.SAME_STEP,
        copy=False,
    )
    observation, _ = envs.reset(seed=int(random.integers(2**31)))
    views, rows, rounds = TrueViews(envs.task, int(random.integers(2**63))), np.arange(WALKERS), []
    turns = np.zeros(WALKERS, int)  # still to make: to the left if positive
    for _ in range(math.ceil(count / WALKERS)):
        queries, walked = views.random_poses(rows, QUERIES), []
        query_views = views.seen_from(rows, queries)
        for step in range(WALK_STEPS):
            if step % VIEW_EVERY == 0:
                walked.append((poses := views.own_poses(rows), views.seen_from(rows, poses)))
            veers = (turns == 0) & (observation["collided"][:, 0] + TURN_CHANCE > random.random(WALKERS))
            turns += veers * random.integers(-LONGEST_TURN_STEPS, LONGEST_TURN_STEPS + 1, WALKERS)
            observation = envs.step(np.array([FORWARD, LEFT, RIGHT])[np.sign(turns)])[0]
            turns -= np.sign(turns)
        poses, seen = (np.concatenate(parts, 1) for parts in zip(*walked, strict=True))
        start = poses[:, :1] * (1, 1, 0)
        rounds.append((poses - start, seen, queries - start, query_views))
    envs.close()
    return RandomWalks(
        *(torch.from_numpy(np.concatenate(parts)[:count]).float() for parts in zip(*rounds, strict=True))
    )


def _cluster(predictor: ConceptPredictor, views: Tensor, random: np.random.Generator) -> None:
    points = random.permutation(views.numpy())[:CLUSTERED_VIEWS] ** 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a concept that no view is nearest to does no harm
        centres, nearest = scipy.cluster.vq.kmeans2(
            points, points[: len(predictor.centres)], iter=20, minit="matrix"
        )
    predictor.centres.copy_(torch.from_numpy(centres))
    predictor.temperature.fill_(max(1e-3, float(np.square(points - centres[nearest]).sum(1).mean())))


def _fit(predictor: ConceptPredictor, walks: RandomWalks, updates: int, random: np.random.Generator) -> None:
    def loss() -> Tensor:
        rows = torch.from_numpy(random.integers(len(walks.poses), size=(BATCH_WALKS, 1)))
        asked = torch.from_numpy(random.integers(QUERIES, size=(BATCH_WALKS, BATCH_QUERIES)))
        poses, views = (part[rows[:, 0]] for part in (walks.poses, walks.views))
        batch = RandomWalks(poses, views, walks.queries[rows, asked], walks.query_views[rows, asked])
        return _mean_kl(predictor, batch, 1 + int(random.integers(walks.poses.shape[1])))

    fit(predictor, loss, "Fitting the predictor", steps=updates, lr=LR, decay=0, beta2=0.99, warm_up=0)


def _mean_kl(predictor: ConceptPredictor, walks: RandomWalks, views: int) -> Tensor:
    """After the first `views` of each walk."""
    seen = predictor.similarities(walks.views[:, :views])
    log_prob = predictor(predictor.evidence(seen, walks.poses[:, :views], walks.queries))
    return divergence(log_prob, predictor.top_concepts(walks.query_views)).mean()
