"""Against outputs of the real habitat-sim, which scripts/record_habitat.py has recorded."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from hogwild_envs.config import SimConfig
from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.scenes.episodes import read_episodes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes

FOLDER = Path(__file__).parent / "recorded"
REAL = dict(np.load(FOLDER / "outputs.npz"))
EPISODES = read_episodes(FOLDER / "episodes.json.gz")
MODES = pytest.mark.parametrize("mode", ["sliding", "stopping"])


def open_run(episodes=EPISODES, kind=PointNavEpisodes, sensors=(), **settings):
    return kind(open_scenes(FOLDER / "houses.h5"), episodes, sensors=sensors, config=SimConfig(**settings))


def walk(run, actions):
    """Poses [episodes, steps, 3] and collisions after each column of actions."""
    steps = [(run.step(column)[0]["collided"][:, 0], run.poses()) for column in actions.T]
    collided, poses = (np.stack(part, axis=1) for part in zip(*steps, strict=True))
    return poses, collided > 0


def gaps(poses, real):
    turns_rad = np.angle(np.exp(1j * (poses[..., 2] - real[..., 2])))
    assert np.abs(turns_rad).max() < 1e-4
    return np.linalg.norm(poses[..., :2] - real[..., :2], axis=-1)


def test_depth_images():
    depths_m = 10 * open_run(sensors=("depth",), image_width=32, image_height=32).reset()["depth"][..., 0]
    assert np.mean(np.abs(depths_m - REAL["depth_mm"] / 1000) < 0.05) > 0.995


def test_geodesic_distances():
    run = open_run()
    run.step(np.zeros(len(run), int))
    ratios = REAL["geodesic_m"] / [result["geodesic_m"] for result in run.results()]
    # habitat-sim's paths keep further from walls, and are not always the shortest.
    assert np.median(np.abs(ratios - 1)) < 0.01 and ratios.min() > 0.98 and ratios.max() < 1.15


@MODES
def test_poses_after_sequences_of_actions(mode):
    poses, _ = walk(open_run(sliding=mode == "sliding"), REAL["actions"])
    gaps_m = gaps(poses, REAL[f"{mode}_poses"][:, 1:])
    is_free = ~REAL[f"{mode}_collided"].cumsum(axis=1).astype(bool)
    assert np.percentile(gaps_m[is_free], 80) < 1e-3  # a few starts were off its navmesh, and were moved
    assert np.median(gaps_m[:, -1]) < 0.07


@MODES
def test_single_steps_from_its_poses(mode):
    real, actions = REAL[f"{mode}_poses"], REAL["actions"]
    episodes = [
        dataclasses.replace(episode, start=(x, y), heading_rad=heading_rad)
        for episode, poses in zip(EPISODES, real[:, :-1].tolist(), strict=True)
        for x, y, heading_rad in poses
    ]
    poses, collided = walk(open_run(episodes, sliding=mode == "sliding"), actions.reshape(-1, 1))
    gaps_m, really_collided = gaps(poses[:, 0], real[:, 1:].reshape(-1, 3)), REAL[f"{mode}_collided"].ravel()
    assert really_collided.mean() > 0.1 and np.mean(collided[:, 0] == really_collided) > 0.9
    assert np.median(gaps_m[really_collided]) < 0.06


@pytest.mark.habitat
@MODES
def test_the_back_end_moves_as_habitat_sims_own_agent(mode):
    kind = on_habitat(PointNavEpisodes, HabitatHost(exported_navmesh={}))
    poses, collided = walk(open_run(kind=kind, sliding=mode == "sliding"), REAL["actions"])
    really_collided = REAL[f"{mode}_collided"]
    # Without sliding, its own agent can stick to a wall for good, and ours does not.
    is_held = really_collided & (np.linalg.norm(np.diff(REAL[f"{mode}_poses"], axis=1), axis=2) < 1e-4)
    is_before = (really_collided.cumsum(axis=1) - really_collided == 0) & ~is_held
    counts = is_before | (mode == "sliding")
    assert gaps(poses, REAL[f"{mode}_poses"][:, 1:])[counts].max() < 3e-3
    assert np.array_equal(collided[counts], really_collided[counts])
