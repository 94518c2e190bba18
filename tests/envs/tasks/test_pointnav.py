import json
import math
from collections import Counter

import numpy as np
import pytest

from envs.plans import FORWARD, LEFT, STOP, box, follow, mean, one_episode, play, room
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes, sample_episodes

DETOUR = [FORWARD] * 2 + [LEFT] * 18  # half a metre the wrong way, then about turn


def outcome(actions, **settings):
    run = one_episode(room(), (2, 3), math.pi, (6, 3), **settings)
    follow(run, actions)
    return run.results()[0]


def test_a_path_of_five_metres_for_four_has_spl_point_eight():
    assert outcome([*DETOUR, *[FORWARD] * 18, STOP]) == pytest.approx(
        {
            "episode_id": "0",
            "scene": "room",
            "success": 1,
            "spl": 0.8,
            "soft_spl": 0.8,
            "distance_to_goal": 0,
            "return": 4 - 39 * 0.01 + 2.5,
            "steps": 39,
            "collisions": 0,
            "untouched": 1,
            "geodesic_m": 4,
            "path_m": 5,
            "stopped": True,
        }
    )


def test_ending_a_metre_short_earns_only_soft_spl():
    result = outcome([FORWARD] * 2 + [*DETOUR, *[FORWARD] * 16, STOP])
    assert (result["success"], result["spl"], result["soft_spl"]) == pytest.approx((0, 0, 0.6))


def test_arriving_without_stopping_fails():
    result = outcome([*DETOUR, *[FORWARD] * 18], max_steps=38)
    assert (result["success"], result["stopped"], result["soft_spl"]) == pytest.approx((0, False, 0.8))


def test_a_collision_has_its_cost_and_only_a_success_without_any_is_untouched():
    actions = [*[FORWARD] * 9, *[LEFT] * 18, *[FORWARD] * 23, STOP]  # two of them push on the wall
    free, costly = outcome(actions), outcome(actions, collision_cost=0.3)
    assert (free["success"], free["collisions"], free["untouched"]) == (1, 2, 0)
    assert costly == pytest.approx(free | {"return": free["return"] - 0.6})
    assert outcome([STOP])["untouched"] == 0


def test_the_path_cost_is_for_the_metres_walked_and_not_for_turns():
    actions = [*DETOUR, *[FORWARD] * 18, STOP]
    assert outcome(actions, path_cost=0.3)["return"] == pytest.approx(outcome(actions)["return"] - 0.3 * 5)


def test_success_is_measured_around_walls():
    run = one_episode(room(walls=[(4, 0, 4, 4)]), (3.95, 1), 0, (4.05, 1), radius_m=0.02)
    assert follow(run, [STOP])["goal"][0] == pytest.approx(0.1)
    assert run.results()[0]["success"] == 0


def test_episodes_that_cannot_be_run_are_named_by_cause():
    scenes = [room(walls=[(4, 0, 4, 6)], objects=[box(2, 4)]), room(0.1, 0.1, name="cupboard")]
    cases = [
        ("room", (1, 1), 0, (6, 1), "goal unreachable"),
        ("room", (2, 4), 0, (1, 1), "start off the floor"),
        ("room", (math.nan, 1), 0, (1, 1), "start off the floor"),
        ("room", (1, 1), 0, (1, -3), "goal off the floor"),
        ("room", (1, 1), math.inf, (1, 2), "heading not a number"),
        ("attic", (1, 1), 0, (1, 2), "scene missing"),
        ("cupboard", (0, 0), 0, (0, 0), "scene unusable"),
        ("room", (0.05, 1), 0, (3, 1), None),
        ("room", (1, 1), 0, (1, 1), None),
    ]
    run = PointNavEpisodes(open_scenes(scenes), [Episode(str(i), *case[:4]) for i, case in enumerate(cases)])
    assert run.done.tolist() == [case[4] is not None for case in cases]
    assert all(np.isfinite(values).all() for values in run.reset().values())
    results = play(run, "oracle")
    assert [result.get("invalid") for result in results] == [case[4] for case in cases]
    assert [result["success"] for result in results[-2:]] == [1, 1]
    json.dumps(results, allow_nan=False)


def test_noisy_results_do_not_depend_on_batching():
    library = open_scenes("generated:val:3")
    config = SimConfig(actuation_noise=0.2, goal_noise_m=0.05, depth_noise=0.1, max_steps=60)
    episodes = sample_episodes(library, 6, config=config)

    def results(chosen, seed=0):
        return play(PointNavEpisodes(library, chosen, config=config, seed=seed), "goal-follower")

    assert results(episodes) == results(episodes[:1]) + results(episodes[:0:-1])[::-1]
    assert results(episodes) != results(episodes, seed=1)


def test_sampling_is_even_and_depends_on_the_scene_alone(caplog):
    a, b, c = (room(name=name, walls=[(4, 0, 4, 4)]) for name in "abc")
    episodes = sample_episodes(open_scenes([a, b, room(2, 2, name="closet"), c]), 20, seed=3)
    assert [e.scene for e in episodes] == ["a"] * 7 + ["b"] * 7 + ["c"] * 6
    assert len(caplog.records) == 1 and "closet" in caplog.text
    assert episodes[7:14] == sample_episodes(open_scenes(b), 7, seed=3) != sample_episodes(open_scenes(b), 7)
    assert episodes[0].start != episodes[7].start


def test_sampling_touches_few_scenes_of_a_huge_library():
    assert list(Counter(e.scene for e in sample_episodes(open_scenes(None), 3)).values()) == [1, 1, 1]


def test_sampling_follows_habitats_rule():
    library = open_scenes(room(12, 6, walls=[(1.5, 0, 1.5, 1.5), (0, 1.5, 1.5, 1.5), (6, 0, 6, 4)]))
    episodes = sample_episodes(library, 500, config=SimConfig(min_episode_m=2, max_episode_m=9))
    starts, goals = np.array([e.start for e in episodes]), np.array([e.goal for e in episodes])
    lengths_m = np.array([e.geodesic_m for e in episodes])
    assert 2 <= lengths_m.min() < lengths_m.max() <= 9
    assert (starts.max(axis=1) > 1.5).all()  # none on the small island
    assert 0 < np.mean(lengths_m < 1.001 * np.linalg.norm(goals - starts, axis=1)) < 0.15
    assert abs(np.exp(1j * np.array([e.heading_rad for e in episodes])).mean()) < 0.1


def test_a_convex_room_has_episodes():
    assert len(sample_episodes(open_scenes(room(3, 3)), 50)) == 50


@pytest.mark.parametrize(
    ("scene", "settings", "cause"),
    [(room(2, 2), {}, "no room to walk"), (room(), {"min_episode_m": 20}, "min_episode_m")],
)
def test_no_episode_at_all_is_explained(scene, settings, cause):
    with pytest.raises(InputError, match=cause):
        sample_episodes(open_scenes(scene), 1, config=SimConfig(**settings))


def test_baselines_rank_as_expected():
    library = open_scenes("generated:val:10")
    run = PointNavEpisodes(library, sample_episodes(library, 60))
    random, follower, oracle = (
        mean(play(run, name), "spl") for name in ("random", "goal-follower", "oracle")
    )
    assert random < follower < 0.7
    assert oracle > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "scenes", "settings", "spl"),
    [
        ("houseexpo", 46, {}, 0.98),
        ("houseexpo", 46, {"sliding": False, "turn_deg": 30, "radius_m": 0.18}, 0.95),
        ("ros", 19, {}, 0.98),  # all but nav2_testmap, which is a metre across
    ],
)
def test_the_oracle_solves_every_real_building(public_data, source, scenes, settings, spl):
    library, config = open_scenes(public_data / source), SimConfig(**settings)
    episodes = sample_episodes(library, 3 * len(library), config=config)
    results = play(PointNavEpisodes(library, episodes, config=config), "oracle")
    assert len({result["scene"] for result in results}) == scenes
    assert mean(results, "success") == 1
    assert mean(results, "spl") > spl
