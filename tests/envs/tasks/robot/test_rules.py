import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs.plans import box, mean, play, room
from envs.robots import hold, profile, trips
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.core.fixed import draw_episodes
from hogwild_envs.tasks.robot.config import RobotSettings, WorldConfig
from hogwild_envs.tasks.robot.dwa import DynamicWindow
from hogwild_envs.tasks.robot.environments import RobotEpisodes

DWA = {"dwa": DynamicWindow}
ENDINGS = ("success", "contact", "timeout")
DETOUR = room(walls=[(4, 0, 4, 4.5)])
NO_COSTS = {"nearness_cost": 0, "change_cost": 0, "step_cost": 0}


def ending(run):
    (row,) = run.results()
    assert sorted(row[name] for name in ENDINGS) == [0, 0, 1]
    return max(ENDINGS, key=row.get)


def test_arrival_is_by_distance_at_any_speed():
    run = trips(room(), (1, 3), 0.0, (5, 3), profile("jackal", base={"acceleration_m_s2": 2}))
    hold(run, (2, 0))
    (row,) = run.results()
    assert ending(run) == "success"
    assert (row["time_s"], row["spl"], row["least_clearance_m"]) == pytest.approx((2.4, 1, 0.5))


def test_standing_still_runs_out_a_time_limit_that_follows_the_route_and_the_top_speed():
    for robot, top in ("turtlebot3", 0.22), ("jackal", 2):
        run = trips(DETOUR, (3, 1), 0.0, (5, 1), profile(robot))
        hold(run, (0, 0))
        (row,) = run.results()
        assert ending(run) == "timeout" and run.batch.truncated[0] and not run.batch.terminated[0]
        assert row["geodesic_m"] > 2 * math.hypot(1, 3.5)
        assert row["time_s"] == pytest.approx(20.1 + 3 * row["geodesic_m"] / top, abs=0.1)


def test_a_goal_behind_a_thin_wall_is_not_reached_through_it():
    run = trips(DETOUR, (3, 1), 0.0, (4.2, 1), success_m=0.6)
    hold(run, (0.2, 0))
    assert ending(run) == "contact" and run.results()[0]["spl"] == 0 and run.batch.terminated[0]


def test_a_robot_that_squeezes_through_a_gap_narrower_than_the_routes_still_arrives():
    run = trips(room(walls=[(4, 0, 4, 0.87), (4, 1.13, 4, 4.5)]), (3, 1), 0.0, (5, 1))
    hold(run, (0.2, 0))
    (row,) = run.results()
    assert ending(run) == "success" and row["geodesic_m"] > 7 and row["spl"] == 1
    assert row["least_clearance_m"] == pytest.approx(0.025, abs=0.003)


def test_reversals_are_counted_only_beyond_a_tenth_of_a_radian_a_second():
    run = trips(room(), (4, 3), 0.0, (7, 3), drive={"slowness": 0, "spare_s": 2})
    for turn in (0.5, 0, 0.09, -0.09, 0.5, -0.11, -1, 0, 0.2, 0.2):
        hold(run, (0, turn), 1)
    assert run.results()[0]["reversals_per_s"] == 2 / 2


def rewards(commands, start=(1, 3), **drive):
    run, earned = trips(room(), start, 0.0, (7, start[1]), drive=NO_COSTS | drive), []
    for command in commands:
        hold(run, command, 1)
        earned.append(run.batch.rewards[0])
    return np.array(earned)


def test_the_reward_pays_for_progress_clearance_and_smoothness():
    straight, weaving = [(0.22, 0)] * 6, [(0, 0), (0, 2), (0, -2), (0, -2)]
    assert rewards(straight, own_route=0)[1:].mean() == pytest.approx(0.05, abs=0.005)
    assert rewards(straight, own_route=1)[1:].mean() == pytest.approx(0.05, abs=0.005)
    assert rewards(straight, step_cost=0.5) - rewards(straight) == pytest.approx([-0.5] * 6)
    by_wall = rewards(straight, (1, 0.205), nearness_cost=1) - rewards(straight, (1, 0.205))
    assert by_wall == pytest.approx([-0.25] * 6, abs=0.001)
    assert rewards(straight, nearness_cost=1) == pytest.approx(rewards(straight))
    assert rewards(weaving, change_cost=1) - rewards(weaving) == pytest.approx([0, -1, -3, 0])


def test_the_endings_have_their_rewards():
    for heading, reward in (0.0, 30), (math.pi, -70):
        run = trips(room(), (1, 3), heading, (2, 3), drive={"arrival_reward": 30, "contact_cost": 70})
        hold(run, (0.2, 0))
        assert run.batch.rewards[0] == pytest.approx(reward, abs=0.3)


def test_a_start_that_touches_is_invalid():
    long = profile("jackal", base={"footprint_m": ((0.9, 0.1), (-0.9, 0.1), (-0.9, -0.1), (0.9, -0.1))})
    assert trips(room(), (0.7, 3), 0.0, (5, 3), long).results()[0]["invalid"] == "start touches an obstacle"


@pytest.mark.parametrize("actions", [[31], [-1], [[math.nan, 0]], [[1, 2, 3]]])
def test_a_bad_action_is_refused(actions):
    with pytest.raises(InputError):
        trips(room(), (1, 3), 0.0, (5, 3)).step(actions)


def test_a_scene_too_narrow_for_the_robot_says_so():
    with pytest.raises(InputError, match=r"0\.65 m wide, as this robot needs"):
        gymnasium.make("hogwild_envs:RobotNav-v0", robot="jackal", scenes=room(9, 0.6)).reset()


def test_the_environment_keeps_gymnasiums_contract():
    env = gymnasium.make(
        "hogwild_envs:RobotNav-v0", robot="turtlebot4", scenes=DETOUR, world=WorldConfig(people=2)
    )
    check_env(env.unwrapped)


def test_only_training_episodes_get_people_unasked():
    envs = gymnasium.make_vec("hogwild_envs:RobotNav-v0", 200, scenes=room(12, 12, objects=[box(6, 6, 3)]))
    envs.reset(seed=0)
    counts = envs.task.world.bases.crowds.counts
    assert (counts > 0).mean() == pytest.approx(WorldConfig.crowded_share, abs=0.1) and counts.max() == 4
    assert not trips(room(), (1, 3), 0.0, (5, 3), count=50).task.world.bases.crowds.counts.any()


@pytest.mark.parametrize("robot", ["turtlebot3", "turtlebot4", "jackal"])
def test_dwa_finds_its_way_out_of_a_pocket_that_it_could_not_see_into(robot):
    pocket = room(10, 8, walls=[(6, 2.5, 6, 5.5), (4.5, 2.5, 6, 2.5), (4.5, 5.5, 6, 5.5)])
    rows = play(trips(pocket, (1, 4), 0.0, (8, 4), profile(robot, ideal=False), count=4), "dwa", DWA)
    assert mean(rows, "success") == 1 and mean(rows, "spl") > 0.7


def test_an_episode_is_the_same_alone_in_a_batch_and_played_again():
    library = open_scenes("generated:robot-val:4")
    settings = RobotSettings(profile=profile("jackal", ideal=False), world=WorldConfig(people=3))
    episodes = draw_episodes(RobotEpisodes.rules, library, 6, settings=settings)
    batch = RobotEpisodes(library, episodes, settings=settings)
    together = play(batch, "dwa", DWA)
    assert play(batch, "dwa", DWA) == together
    assert [
        play(RobotEpisodes(library, [one], settings=settings), "dwa", DWA)[0] for one in episodes
    ] == together


def test_contact_costs_a_novice_less_and_a_seed_makes_a_novice_again():
    envs = gymnasium.make_vec("hogwild_envs:RobotNav-v0", 8, robot="jackal", scenes=DETOUR)

    def cost_of_contact():
        while True:
            _, rewards, terminated, _, infos = envs.step(np.tile([-1.0, 0], (8, 1)))
            if terminated.any() and infos["contact"].any():
                return -rewards[infos["contact"] > 0][0]

    envs.reset(seed=0)
    envs.task.world.skill[0] = 1
    assert cost_of_contact() == pytest.approx(12, abs=0.6)
    envs.reset(seed=0)
    assert cost_of_contact() == pytest.approx(0.15 * 12, abs=0.6)


@pytest.mark.parametrize("given", [{"radius_m": 0.3}, {"max_episode_steps": 5}, {"control": "velocity"}])
def test_the_environment_refuses_what_a_profile_decides(given):
    with pytest.raises(InputError, match="no effect"):
        gymnasium.make_vec("hogwild_envs:RobotNav-v0", 2, world={"people": 1}, **given)
