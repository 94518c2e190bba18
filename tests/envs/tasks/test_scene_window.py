from collections import Counter

import numpy as np
import pytest

from envs.plans import LEFT, STOP, room
from hogwild_envs.errors import InputError
from hogwild_envs.scenes import window as cache
from hogwild_envs.sim.level import build_level
from hogwild_envs.tasks.pointnav import PointNavVectorEnv


@pytest.fixture(autouse=True)
def short_visits(monkeypatch):
    monkeypatch.setattr(cache, "VISIT_STEPS", 4000)
    monkeypatch.setattr(cache, "KEPT_VISIT_STEPS", 2000)


def rooms(count):
    return [room(name=f"room{i}", walls=[(4, 0, 4, 4)]) for i in range(count)]


ROOM_MB = build_level(rooms(1)[0], radius_m=0.1, height_m=1.5).nbytes / 2**20


def visit(scenes, steps, **settings):
    """The steps played in each scene, where episodes are far longer in half of them; the peak in MB."""
    envs = PointNavVectorEnv(32, scenes, sensors=(), autoreset_mode="SameStep", max_steps=40, **settings)
    envs.reset(seed=0)
    played, peak_mb = Counter(), 0
    for step in range(steps // 32):
        names = envs.scene_names()
        played.update(names)
        envs.step([STOP if name[-1] in "02468" and step % 5 == 0 else LEFT for name in names])
        peak_mb = max(peak_mb, envs.cache_stats()["bytes"] / 2**20)
    return played, peak_mb, envs.cache_stats()


def test_a_library_that_fits_is_loaded_once_and_played_equally():
    played, _, stats = visit(rooms(12), 200_000)
    assert len(played) == stats["loads"] == 12 and stats["hits"] > 50
    assert max(played.values()) < 1.2 * min(played.values())


def test_a_library_that_does_not_fit_stays_in_bounds_and_is_played_equally():
    played, peak_mb, stats = visit(rooms(12), 300_000, cache_mb=5.5 * ROOM_MB)
    assert peak_mb <= 5.5 * ROOM_MB and stats["loads"] > 24
    assert len(played) == 12 and max(played.values()) < 1.3 * min(played.values())


def test_scenes_larger_than_the_bound_are_still_played_in_turn():
    played, peak_mb, _ = visit(rooms(3), 30_000, cache_mb=ROOM_MB / 2)
    assert len(played) == 3 and peak_mb <= 2 * ROOM_MB


def test_workers_take_different_scenes():
    shares = [set(visit(rooms(6), 1000, shard=(worker, 3))[0]) for worker in range(3)]
    assert shares == [{"room0", "room1"}, {"room2", "room3"}, {"room4", "room5"}]


@pytest.mark.parametrize(("scenes", "workers"), [(2, 5), (3, 2)])
def test_scenes_that_do_not_divide_among_workers_are_played_equally(scenes, workers):
    played = sum((visit(rooms(scenes), 40_000, shard=(w, workers))[0] for w in range(workers)), Counter())
    assert len(played) == scenes and max(played.values()) < 1.2 * min(played.values())


def test_seeds_begin_with_different_scenes_of_a_huge_library():
    envs = PointNavVectorEnv(32)
    assert envs.cache_stats() == {"hits": 0, "loads": 0, "bytes": 0}
    envs.reset(seed=0)
    first = set(envs.scene_names())
    envs.reset(seed=1)
    assert len(first) == 16 and first.isdisjoint(envs.scene_names())


def test_a_bad_scene_is_named_once_and_skipped(caplog):
    played, _, _ = visit([room(1, 1, name="closet"), *rooms(2)], 30_000)
    assert set(played) == {"room0", "room1"}
    assert [record.name for record in caplog.records] == ["hogwild_envs"] and "closet" in caplog.text


def test_a_worker_with_only_bad_scenes_borrows_others():
    assert set(visit([room(1, 1, name="closet"), *rooms(1)], 100, shard=(0, 2))[0]) == {"room0"}


@pytest.mark.parametrize("scene", [room(1, 1), room(0.1, 0.1), room(walls=[(0, 0, np.nan, 1)])])
def test_no_usable_scene_is_an_input_error(scene):
    with pytest.raises(InputError, match="usable"):
        PointNavVectorEnv(2, [scene, scene], shard=(1, 2)).reset()
