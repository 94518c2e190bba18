import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from envs.plans import FORWARD, LEFT, RIGHT, STOP, room
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.tasks.pointnav import PointNavEnv, PointNavVectorEnv

ID = "hogwild_envs:PointNav-v0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sensors", [("scan",), ("scan", "lidar"), ()])
def test_passes_the_checker(sensors):
    env = gymnasium.make(ID, scenes=room(), sensors=sensors, render_mode="rgb_array").unwrapped
    check_env(env)
    assert set(env.observation_space) == {*sensors, "goal", "previous_action", "collided"}


@pytest.mark.filterwarnings("error")
def test_make_vec_is_native_and_stays_in_its_spaces():
    envs = gymnasium.make_vec(ID, 8, scenes="generated:val:4", depth_noise=0.5, render_mode="rgb_array")
    assert isinstance(envs, PointNavVectorEnv)
    envs.reset(seed=0)
    first_frames = envs.render()
    for _ in range(100):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space
    assert len(first_frames) == 8 and (first_frames[0] != envs.render()[0]).any()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_autoreset_modes_give_the_hand_worked_returns(mode):
    """Row 0 turns once and stops; row 1 turns until the limit of three steps. Each step costs 0.01."""
    envs = PointNavVectorEnv(2, room(), autoreset_mode=mode, max_steps=3)
    start, _ = envs.reset(seed=0)
    assert envs.step([LEFT, RIGHT])[4] == {}
    seen, rewards, terminated, truncated, infos = envs.step([STOP, RIGHT])
    assert (rewards.tolist(), terminated.tolist(), truncated.tolist()) == ([-0.01] * 2, [1, 0], [0, 0])
    if mode == AutoresetMode.SAME_STEP:
        assert infos["_final_obs"].tolist() == [True, False] and infos["final_obs"][1] is None
        final, infos = infos["final_obs"][0], infos["final_info"]
    else:
        final = {name: values[0] for name, values in seen.items()}
    assert final["previous_action"].tolist() == [1, 0, 0, 0]
    assert infos["_spl"].tolist() == [True, False]
    assert infos["distance_to_goal"] == pytest.approx([start["goal"][0, 0], 0])
    assert final["goal"][0] == start["goal"][0, 0]

    if mode == AutoresetMode.DISABLED:
        with pytest.raises(ResetNeeded):
            envs.step([LEFT, RIGHT])
        seen, _ = envs.reset(options={"reset_mask": terminated})
    after, rewards, terminated, truncated, _ = envs.step([LEFT, RIGHT])
    is_late = mode == AutoresetMode.NEXT_STEP
    assert rewards.tolist() == [0 if is_late else -0.01, -0.01]
    assert (terminated.tolist(), truncated.tolist()) == ([0, 0], [0, 1])
    fresh = after if is_late else seen
    assert fresh["previous_action"].tolist() == [[0, 0, 0, 0], [0, 0, 0, 1]]
    assert (fresh["goal"][:, 0] == start["goal"][:, 0]).tolist() == [False, True]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_infos_have_the_layout_that_gymnasium_gives(mode):
    def layout(value):
        return (
            {k: layout(v) for k, v in value.items()}
            if isinstance(value, dict)
            else (value.dtype, value.shape)
        )

    theirs = gymnasium.vector.SyncVectorEnv([lambda: PointNavEnv(room())] * 2, autoreset_mode=mode)
    ours = PointNavVectorEnv(2, room(), autoreset_mode=mode)
    theirs.reset(seed=0), ours.reset(seed=[0, 1])
    assert list(map(layout, ours.step([STOP, LEFT]))) == list(map(layout, theirs.step([STOP, LEFT])))


def test_stopping_on_the_last_step_is_not_truncation():
    env = PointNavEnv(room(), max_steps=1)
    env.reset(seed=0)
    assert env.step(STOP)[2:4] == (True, False)


@pytest.mark.slow
def test_a_seed_replays_a_run_whatever_came_before():
    envs = PointNavVectorEnv(64, "generated:val:20", autoreset_mode="SameStep", actuation_noise=0.1)
    actions = np.random.default_rng(0).choice(4, (4000, 64), p=[0.04, 0.56, 0.2, 0.2])

    def rewards(seed):
        envs.reset(seed=seed)
        return np.array([envs.step(chosen)[1] for chosen in actions])

    first = rewards(5)
    assert (first != rewards(6)).any() and (first == rewards(5)).all()
    assert np.abs(first[actions != STOP]).max() < 0.5  # the distance never jumps


@pytest.mark.parametrize("name", ["PointNav", "PointNavContinuous", "ObjectNav", "Explore"])
def test_reset_refuses_options_that_it_would_ignore(name):
    one, many = gymnasium.make(f"hogwild_envs:{name}-v0"), gymnasium.make_vec(f"hogwild_envs:{name}-v0", 2)
    mask = np.ones(2, bool)
    for env, options, message in [
        (one, {"goal": (1, 1)}, "no option 'goal'"),
        (one, {"reset_mask": mask[:1]}, "no option 'reset_mask'"),
        (many, {"reset_mask": mask, "scene": "hall"}, "no option 'scene'; it takes reset_mask"),
        (many, [{}, {}], "give a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            env.reset(options=options)


@pytest.mark.parametrize("name", ["PointNav", "ObjectNav", "Explore"])
def test_different_seeds_draw_different_episodes(name):
    furnished = generate_house("val", 1)
    envs = gymnasium.make_vec(f"hogwild_envs:{name}-v0", 2, scenes=furnished, sensors=["scan"])
    seeds = [0, 1, 2048, 2**31, 2**32, 2**64, [5, None], [None, 5], [5, 0], [0, 1], [2**32, None]]
    starts = [envs.reset(seed=seed)[0]["scan"].tobytes() for seed in seeds]
    assert len(set(starts)) == len(seeds)
    assert envs.reset(seed=(np.int64(0), 1))[0]["scan"].tobytes() == starts[-2]


@pytest.mark.parametrize("seeds", [[1], [1, 2, 3], [1, -1], [1, 0.5], "12"])
def test_a_list_of_seeds_has_one_for_each_row(seeds):
    with pytest.raises(InputError, match="a list of 2"):
        PointNavVectorEnv(2, room()).reset(seed=seeds)


def test_a_deep_copy_has_its_own_state():
    env = PointNavEnv("generated:val:2")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    actions = [FORWARD] * 5 + [STOP, LEFT, FORWARD]
    assert data_equivalence([env.step(a) for a in actions], [twin.step(a) for a in actions], exact=True)


@pytest.mark.parametrize("actions", [[1, 4], [-1, 1], [1.0, 1.0], [1], 1])
def test_bad_actions_are_refused_and_change_nothing(actions):
    envs = PointNavVectorEnv(2, room(), max_steps=2)
    envs.reset(seed=0)
    with pytest.raises(InputError, match="action"):
        envs.step(actions)
    assert not envs.step([LEFT, LEFT])[3].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radius": 0.2}, "radius_m"),
        ({"radius_m": float("nan")}, "radius_m"),
        ({"scan_rays": 2.5}, "whole number"),
        ({"min_episode_m": 40}, "max_episode_m"),
        ({"sensors": ["lider"]}, "lidar"),
        ({"shard": (2, 2)}, "shard"),
        ({"cache_mb": 0}, "cache_mb"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        PointNavVectorEnv(1, room(), **settings)


@pytest.mark.slow
def test_imports_are_light():
    script = """
import sys, hogwild_envs.config
assert "numba" not in sys.modules
import hogwild_envs.tasks.pointnav, hogwild_envs.jit
assert not any(kernel.signatures for kernel in hogwild_envs.jit._kernels)
assert not {"torch", "hogwild"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
