"""The clearance features against known answers, their compiled twin, and the simulator's own collisions."""

import math

import numpy as np
import pytest
import torch

from envs.plans import FORWARD, LEFT, RIGHT, follow, one_episode, room
from hogwild.networks.clearance import HEADINGS, ROOMY_M, TURNS, Clearance, write_clearance
from hogwild_envs.config import SimConfig
from hogwild_envs.sim.sensors import LIDAR, SCAN


def features(sensor, readings, **settings):
    readings = torch.as_tensor(np.array([readings], np.float32))
    return Clearance.of(sensor, SimConfig(**settings)).features(readings)[0].numpy()


@pytest.mark.parametrize(("wall_m", "expected"), [(0.42, 0), (0.385, 0.5), (0.36, 1), (0.31, 2), (0.15, 2)])
def test_a_wall_ahead_counts_from_a_step_a_radius_and_the_room_away(wall_m, expected):
    assert features(SCAN, [wall_m] * 33, scan_rays=33)[TURNS] == pytest.approx(expected, abs=1e-4)


def test_what_is_on_the_left_blocks_the_left_headings_and_what_is_behind_blocks_none():
    readings = np.full(72, 10.0)
    readings[36] = 0.1
    assert not features(LIDAR, readings, lidar_rays=72).any()
    readings[8] = 0.3  # at 40°
    found = features(LIDAR, readings, lidar_rays=72)
    assert found[0] == 0 and found[-1] == 2 and (np.diff(found) >= 0).all()


@pytest.mark.parametrize(
    ("sensor", "settings"),
    [(SCAN, {}), (LIDAR, {"turn_deg": 30}), (SCAN, {"hfov_deg": 170, "radius_m": 0.3, "scan_rays": 5})],
)
def test_the_compiled_twin_agrees(sensor, settings):
    clearance = Clearance.of(sensor, SimConfig(**settings))
    readings = np.random.default_rng(0).exponential(4, (300, len(clearance.along))).astype(np.float32) + 0.1
    out = np.full((300, HEADINGS + 5), 7, np.float32)
    write_clearance(clearance.tables, readings, 2, out)
    expected = clearance.features(torch.from_numpy(readings)).numpy()
    assert ((expected > 0) & (expected < 2)).sum() > 50
    assert out[:, 2:-3] == pytest.approx(expected, abs=1e-4)
    assert (out[:, :2] == 7).all() and (out[:, -3:] == 7).all()


def test_it_foretells_which_steps_collide():
    random, touching, told = np.random.default_rng(0), ROOMY_M / 0.05, []
    for _ in range(40):
        start, heading_rad = random.uniform((7.6, 5.5), (7.89, 5.89)), random.uniform(-math.pi, math.pi)
        run = one_episode(room(), start, heading_rad, (1, 1), sensors="lidar", lidar_rays=720, sliding=False)
        for turns, feature in enumerate(features(LIDAR, run.reset()["lidar"][0], lidar_rays=720), -TURNS):
            run.reset()
            collided = follow(run, [LEFT if turns > 0 else RIGHT] * abs(turns) + [FORWARD])["collided"][0]
            if abs(feature - touching) > 0.1:
                told.append(collided)
                assert collided == (feature > touching)
    assert 0.2 < np.mean(told) < 0.8
