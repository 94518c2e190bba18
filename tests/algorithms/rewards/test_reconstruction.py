"""The reconstruction reward against its definition, and the command that makes its predictor."""

import math
import pickle

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

from algorithms.rewards.workers import HOUSES
from envs.plans import FORWARD, LEFT, room
from hogwild.algorithms.rewards.concept_predictor import divergence, read_predictor
from hogwild.algorithms.rewards.config import ReconstructionConfig
from hogwild.algorithms.rewards.reconstruction import Reconstruction
from hogwild.cli.concepts import main as concepts
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.core.true_views import TrueViews
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

ROWS = np.arange(3)


def test_divergence_is_from_uniform_on_the_top_two_concepts():
    predicted = torch.tensor([[0.25, 0.25, 0.25, 0.25], [0.5, 0.125, 0.25, 0.125], [0.5, 0, 0.5, 0]])
    found = divergence(predicted.log(), torch.tensor([[0, 2]] * 3))
    assert found.tolist() == pytest.approx([math.log(2), 0.5 * math.log(2), 0], abs=1e-6)


def test_queries_cover_the_floor_that_the_agent_can_reach_and_their_views_are_true():
    envs = PointNavVectorEnv(3, room(16, 6, walls=[(8, 0, 8, 6)]))
    envs.reset(seed=0)
    views = TrueViews(envs.task, seed=0)
    poses = views.random_poses(ROWS, 300)
    assert ((poses[..., 0] < 8) == (views.own_poses(ROWS)[..., 0] < 8)).all()
    assert (np.ptp(poses, axis=1) > (7, 5, 6)).all()
    facing_walls = np.array([[[7.0, 3, 0], [4, 2, -math.pi / 2]]])
    np.testing.assert_allclose(views.seen_from(ROWS[:1], facing_walls)[0].T, [[1, 2]] * 16, atol=1e-4)


@pytest.mark.slow
def test_rewards_are_the_rise_in_the_score_of_all_the_episodes_views(predictor_path):
    predictor = read_predictor(predictor_path)
    envs = PointNavVectorEnv(3, HOUSES, max_steps=13, autoreset_mode=AutoresetMode.SAME_STEP)
    reward = Reconstruction(envs.task, predictor, ReconstructionConfig(queries=20, every=3, skip=3), seed=5)
    envs.observers.append(reward)
    envs.reset(seed=0)
    views = TrueViews(envs.task, seed=5)  # draws the same queries

    def score(poses):
        seen, truth = (torch.from_numpy(views.seen_from(ROWS, where)) for where in (poses, queries))
        places = (torch.from_numpy(where).float() for where in (poses, queries))
        log_prob = predictor(predictor.evidence(predictor.similarities(seen), *places))
        return -divergence(log_prob, predictor.top_concepts(truth)).sum(1).numpy()

    for _ in range(2):
        queries, poses = views.random_poses(ROWS, 20), views.own_poses(ROWS)
        for step in range(1, 14):
            envs.step([FORWARD, LEFT, FORWARD if step % 2 else LEFT])
            if step % 3 == 0:
                before, poses = score(poses), np.concatenate([poses, views.own_poses(ROWS)], 1)
            if step in (6, 9, 12):
                np.testing.assert_allclose(reward.rewards, score(poses) - before, atol=1e-4)
            assert reward.rewards.any() == (step in (6, 9, 12))


@pytest.mark.slow
def test_more_views_help_the_pretrained_predictor(predictor_path):
    origin = torch.load(predictor_path, weights_only=True)["origin"]
    assert origin["kl_after_all_views"] < origin["kl_after_one_view"] - 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["model"], "is not a concept predictor"),
        (lambda content: content | {"model": {}}, "lacks some"),
        (lambda content: content | {"origin": pickle.Pickler}, "more than tensors"),
        (lambda content: content | {"model": {k: v / 0 for k, v in content["model"].items()}}, "NaN"),
    ],
)
def test_an_unusable_file_is_explained(change, message, predictor_path, tmp_path):
    torch.save(change(torch.load(predictor_path, weights_only=True)), tmp_path / "changed.pt")
    with pytest.raises(InputError, match=f"{message}.*hogwild concepts"):
        read_predictor(tmp_path / "changed.pt")


def test_the_command_replaces_no_other_kind_of_file(tmp_path):
    (tmp_path / "best.pt").write_text("precious")
    for out, message in (("best.pt", "not a concept predictor"), ("best.pt/a.pt", "Cannot write")):
        with pytest.raises(InputError, match=message):
            concepts(["--out", str(tmp_path / out)])
    assert (tmp_path / "best.pt").read_text() == "precious"
