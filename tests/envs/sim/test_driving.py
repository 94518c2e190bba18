import math

import gymnasium
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.plans import follow, mean, one_episode, play, room
from envs.reference import blocking_segments
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes, PointNavVectorEnv, sample_episodes

ID = "hogwild_envs:PointNavContinuous-v0"
TURN = math.radians(10)
FAST = {"max_speed_m_s": 2.0, "max_turn_deg_s": 180.0}
EDGE_M = 0.101  # how near a wall the body's centre comes


def driven(start=(2, 2), heading=0.0, goal=(6, 3), **options):
    return one_episode(room(), start, heading, goal, control="velocity", **options)


@pytest.mark.parametrize("side", [1, -1])
def test_a_quarter_circle_of_known_radius(side):
    run, radius_m = driven((2, 3), sensors=("gps", "compass")), 0.25 / TURN
    assert run.reset()["previous_action"].tolist() == [[0, 0]]
    seen = follow(run, [(0.25, side * TURN)] * 9)
    assert run.poses()[0] == pytest.approx([2 + radius_m, 3 + side * radius_m, side * math.pi / 2], abs=1e-9)
    assert [*seen["gps"], *seen["compass"]] == pytest.approx([radius_m, -side * radius_m, side * math.pi / 2])
    assert (seen["previous_action"].tolist(), seen["collided"]) == ([1, side], 0)
    follow(run, [(0, 0)])
    assert run.results()[0]["path_m"] == pytest.approx(2.25, abs=1e-9)


def test_a_whole_circle_in_one_period_has_its_length():
    run = driven((4, 2), period_s=2.0, **FAST)
    follow(run, [(2, math.pi), (0, 0)])
    assert run.poses()[0] == pytest.approx([4, 2, 0], abs=1e-9)
    assert run.results()[0]["path_m"] == pytest.approx(4)


def test_commands_saturate():
    run = driven()
    assert follow(run, [(9, 0), (-9, 9)])["previous_action"].tolist() == [0, 1]
    assert run.poses()[0] == pytest.approx([2.25, 2, TURN])


@pytest.mark.parametrize(
    ("shares", "stops"), [((0.09, -0.09), True), ((-1, 0), True), ((0.11, 0), False), ((0, -0.11), False)]
)
def test_only_two_low_speeds_stop(shares, stops):
    run = driven()
    _, done = run.step([np.multiply(shares, (0.25, TURN))])
    assert done[0] == stops == (run.poses()[0].tolist() == [2, 2, 0])


def test_rewards_and_metrics_by_hand():
    run = driven(goal=(3, 2))
    follow(run, [(0.2, 0)] * 4 + [(0.1, 0), (0, 0)])
    (result,) = run.results()
    assert (result["success"], result["spl"], result["steps"], result["stopped"]) == (1, 1, 6, True)
    assert result["return"] == pytest.approx(0.9 - 6 * 0.01 + 2.5)
    run = driven(goal=(2.3, 2), max_steps=1)
    follow(run, [(0.25, 0)])
    assert (run.results()[0]["success"], run.results()[0]["stopped"]) == (0, False)


@pytest.mark.parametrize(("sliding", "x"), [(True, 2 + 0.25 / math.sqrt(2)), (False, 2.05)])
def test_meeting_a_wall_at_45_degrees(sliding, x):
    run = driven((2, 0.15), -math.pi / 4, sliding=sliding)
    assert follow(run, [(0.25, 0)])["collided"] == 1
    assert run.poses()[0, :2] == pytest.approx([x, 0.1], abs=1.5e-3)
    assert follow(run, [(0, TURN)])["collided"] == 0


def test_an_arc_meets_a_wall_that_its_chord_misses():
    """A half circle of radius 0.5 m, from 0.25 m off the wall, touches it after 30 degrees."""
    run = driven((2, EDGE_M + 0.25), -math.pi / 2, sliding=False, **FAST)
    assert follow(run, [(math.pi / 2, math.pi)])["collided"] == 1
    assert run.poses()[0] == pytest.approx([2.5 - 0.5 * math.cos(math.pi / 6), EDGE_M, math.pi / 2], abs=1e-3)


def creep(x, y, heading, speed, turn, sliding, ticks=2000):
    """One second in an empty room, in tiny straight steps: the last place, and the length."""
    length_m = 0.0
    for tick in range(ticks):
        angle = heading + turn * (tick + 0.5) / ticks
        wanted = x + speed * math.cos(angle) / ticks, y + speed * math.sin(angle) / ticks
        allowed = min(max(wanted[0], EDGE_M), 8 - EDGE_M), min(max(wanted[1], EDGE_M), 6 - EDGE_M)
        if allowed != wanted and not sliding:
            break
        length_m += math.dist((x, y), allowed)
        x, y = allowed
    return x, y, length_m


@pytest.mark.parametrize("sliding", [True, False])
def test_arcs_match_creeping_along_them(sliding):
    low, high = (0.2, 0.2, -math.pi, 0.3, -math.pi), (1, 1, math.pi, 2, math.pi)
    collisions = 0
    for x, y, heading, *command in np.random.default_rng(0).uniform(low, high, (40, 5)).tolist():
        run = driven((x, y), heading, sliding=sliding, max_steps=1, **FAST)
        collisions += follow(run, [command])["collided"]
        *place, length_m = creep(x, y, heading, *command, sliding)
        assert run.poses()[0, :2] == pytest.approx(place, abs=0.01)
        # Like a step, a chord that slides counts only its displacement.
        assert run.results()[0]["path_m"] == pytest.approx(length_m, abs=0.01, rel=0.05 * sliding)
    assert 10 < collisions < 35


@pytest.mark.slow
@settings(max_examples=20)
@given(low=st.floats(3, 9), high=st.floats(3, 9), period_s=st.floats(0.1, 5), sliding=st.booleans())
def test_no_arc_passes_a_wall(low, high, period_s, sliding):
    config = SimConfig(control="velocity", period_s=period_s, sliding=sliding, actuation_noise=0.1, **FAST)
    scene, rng = room(12, 6, walls=[(low, 0, high, 6)]), np.random.default_rng(0)
    library = open_scenes(scene)
    run = PointNavEpisodes(library, sample_episodes(library, 8, config=config), config=config)
    poses = [run.poses()]
    for commands in rng.uniform((0.3, -2), (2, 2), (60, 8, 2)):
        run.step(commands)
        poses.append(run.poses())
    places = np.array(poses)[..., :2]
    is_left = places[..., 0] < low + (high - low) * places[..., 1] / 6
    assert (is_left == is_left[0]).all()
    walls = shapely.multilinestrings(blocking_segments(scene).reshape(-1, 2, 2))
    assert shapely.distance(walls, shapely.points(places)).min() >= 0.1


def test_actuation_noise_has_the_size_asked_for():
    run = one_episode(room(200, 200), (2, 100), 0, (4, 100), control="velocity", actuation_noise=0.2)
    poses = []
    for command in [(0.1, 0)] * 250 + [(0, 0.1)] * 250:
        run.step([command])
        poses.append(run.poses()[0])
    changes = np.diff(np.unwrap(poses, axis=0), axis=0)
    spread = [*changes[:249, :2].std(axis=0), changes[249:, 2].std()]
    assert spread == pytest.approx([0.02] * 3, rel=0.15)


def test_the_baselines_on_the_discrete_tasks_episodes():
    library, config = open_scenes("generated:val:4"), SimConfig(control="velocity")
    episodes = sample_episodes(library, 16, config=config)
    assert episodes == sample_episodes(library, 16)
    run = PointNavEpisodes(library, episodes, config=config)
    random, follower, oracle = (play(run, name) for name in ("random", "goal-follower", "oracle"))
    assert mean(oracle, "success") == 1 and mean(oracle, "spl") > 0.97
    assert mean(random, "soft_spl") < mean(follower, "soft_spl") < 0.9
    assert all(result["distance_to_goal"] < 1 for result in random + follower if result["stopped"])


@pytest.mark.parametrize("baseline", ["goal-follower", "oracle"])
def test_baselines_drive_other_bases(baseline):
    (result,) = play(driven(heading=2.0, max_speed_m_s=1.0, max_turn_deg_s=90.0, period_s=0.2), baseline)
    assert result["spl"] > 0.97 and result["steps"] < 40


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 500),
        ({"period_s": 0.2}, 2500),
        ({"period_s": 0.1, "max_speed_m_s": 0.5, "max_turn_deg_s": 90}, 2500),
        ({"max_speed_m_s": 0.125}, 1000),
        ({"max_turn_deg_s": 2.5}, 2000),
        (FAST, 500),
        ({"period_s": 0.2, "max_steps": 500}, 500),
        ({"period_s": 0.2, "max_episode_steps": 70}, 70),
        ({"period_s": 0.2, "config": SimConfig(max_steps=70)}, 70),
        ({"period_s": 0.5, "config": SimConfig(control="velocity", period_s=0.1)}, 1000),
        ({"control": "steps", "forward_m": 0.05}, 500),
    ],
)
def test_the_default_step_limit_follows_the_period_and_the_speeds(options, limit):
    assert gymnasium.make_vec(ID, 1, scenes=room(), **options).config.max_steps == limit


def test_an_episode_at_5_hz_lasts_as_many_seconds_as_one_at_1_hz():
    env = gymnasium.make(ID, scenes=room(), period_s=0.2)
    env.reset(seed=0)
    assert [env.step((0, TURN))[3] for _ in range(2500)].index(True) == 2499


@pytest.mark.parametrize(
    "options",
    [
        {"period_s": 0.2},
        {"period_s": 0.1, "sliding": False},
        {"period_s": 0.05},
        {"max_speed_m_s": 0.02},
        {"max_turn_deg_s": 0.5},
        FAST,
        {"control": "steps", "turn_deg": 2},
    ],
    ids=str,
)
def test_the_oracle_finds_the_way_at_any_pace(options):
    library, config = open_scenes("generated:val:3"), SimConfig(**{"control": "velocity"} | options)
    results = play(PointNavEpisodes(library, sample_episodes(library, 6), config=config), "oracle")
    assert mean(results, "success") == 1 and mean(results, "spl") > 0.94


@pytest.mark.parametrize("period_s", [1, 0.2, 0.05, 0.01])
def test_the_slowest_push_on_a_wall_is_a_collision_at_any_period(period_s):
    run = driven((2, 0.11), -math.pi / 2, period_s=period_s)
    assert follow(run, [(0.25, 0)] * 5 + [(0.026, 0)])["collided"] == 1
    assert follow(driven(period_s=period_s), [(0.026, 0), (0.25, TURN)])["collided"] == 0


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # it is in a robot's units
@pytest.mark.filterwarnings("error")
def test_passes_the_checker():
    env = gymnasium.make(ID, scenes=room(), render_mode="rgb_array").unwrapped
    check_env(env)
    assert [*env.action_space.low, *env.action_space.high] == pytest.approx([0, -TURN, 0.25, TURN])


def test_one_random_command_in_a_hundred_stops_the_native_batch():
    envs = gymnasium.make_vec(ID, 64, scenes=room(), autoreset_mode="SameStep")
    assert isinstance(envs, PointNavVectorEnv)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    stops = 0
    for _ in range(300):
        seen, _, terminated, _, _ = envs.step(envs.action_space.sample())
        assert seen in envs.observation_space and not seen["previous_action"][terminated].any()
        stops += terminated.sum()
    assert stops / (300 * 64) == pytest.approx(0.01, rel=0.25)


@pytest.mark.parametrize(
    ("command", "message"),
    [((math.nan, 0), "not finite"), ((0, math.inf), "not finite"), (1, "shape"), (("a", "b"), "numbers")],
)
def test_a_bad_command_is_refused_and_changes_nothing(command, message):
    env, twin = (gymnasium.make(ID, scenes=room()).unwrapped for _ in range(2))
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(InputError, match=f"{message}.*m/s"):
        env.step(command)
    assert (env.step((0.2, 0.1))[0]["goal"] == twin.step((0.2, 0.1))[0]["goal"]).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("PointNav", {"period_s": 0.5}, "period_s has no effect while control is steps"),
        ("PointNav", {"control": "wheels"}, "no control 'wheels'"),
        ("PointNavContinuous", {"turn_deg": 30}, "turn_deg has no effect.*max_turn_deg_s"),
        ("PointNavContinuous", {"stop_share": 0}, "stop_share is 0"),
        ("ObjectNav", {"control": "velocity"}, "only for PointNav"),
        ("Explore", {"control": "velocity"}, "only for PointNav"),
    ],
)
def test_bad_settings_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make_vec(f"hogwild_envs:{name}-v0", 1, scenes=room(), **options)
