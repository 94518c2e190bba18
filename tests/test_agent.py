import math
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hogwild
from hogwild.export.onnx_file import write_onnx
from hogwild_envs.tasks.pointnav import PointNavEnv
from metrics.planted import Mixed

EXAMPLES = Path(__file__).parents[1] / "examples"
HOUSES = str(EXAMPLES.parent / "data/samples/houses.h5")
CLEAR = {"scan": np.full(32, 10.0), "goal": (3.0, -0.2)}


@pytest.fixture(scope="module")
def run(opinionated):
    return opinionated()


@pytest.fixture(scope="module")
def laser():
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / "laser_scan.py")))


def actions(agent, observation, count=200):
    return [agent.act(observation) for _ in range(count)]


def test_ranges_and_a_goal_are_enough(run):
    told, remembering = (hogwild.load_policy(run, seed=1) for _ in range(2))
    env, taken = PointNavEnv(HOUSES, max_steps=100), []
    for episode in range(4):
        observation, ended = env.reset(seed=episode)[0], False
        told.reset()
        remembering.reset()
        while not ended:
            taken.append(told.act(observation | {"collided": [0]}))
            assert (
                remembering.act({name: observation[name].tolist() for name in ("scan", "goal")}) == taken[-1]
            )
            observation, _, stopped, timed_out, _ = env.step(taken[-1])
            ended = stopped or timed_out
    assert len(taken) > 100 and len(set(taken)) > 1


def test_a_policy_with_a_map_builds_its_route_from_gps_and_compass(opinionated):
    run = opinionated(sensors="scan+map")
    told, mapping = (hogwild.load_policy(run, seed=1) for _ in range(2))
    env, taken = PointNavEnv(HOUSES, sensors="scan+map+gps+compass", max_steps=60), []
    for episode in range(3):
        observation, ended = env.reset(seed=episode)[0], False
        told.reset()
        mapping.reset()
        while not ended:
            taken.append(told.act(observation | {"collided": [0]}))
            assert mapping.act({n: observation[n] for n in ("scan", "goal", "gps", "compass")}) == taken[-1]
            observation, _, stopped, timed_out, _ = env.step(taken[-1])
            ended = stopped or timed_out
    assert len(taken) > 60 and len(set(taken)) > 1
    for pose in ({}, {"gps": (0, math.nan), "compass": 0}, {"gps": (0, 0, 0), "compass": 0}):
        with pytest.raises(hogwild.InputError, match=r"needs 'gps'.*'compass'"):
            mapping.act(CLEAR | pose)


def test_reset_forgets_the_past(run):
    used, fresh = (hogwild.load_policy(run, greedy=True) for _ in range(2))
    first = actions(fresh, CLEAR, 1)
    for seed in range(20):
        random = np.random.default_rng(seed)
        actions(used, {"scan": random.uniform(0, 3, 32), "goal": random.uniform(0, 3, 2)}, 10)
        used.reset()
        assert actions(used, CLEAR, 1) == first


def test_long_ranges_are_clipped_and_bearings_wrapped(run):
    def drive(**changes):
        return actions(hogwild.load_policy(run, seed=0), CLEAR | changes)

    assert drive() == drive(scan=[math.inf, 500] * 16) == drive(goal=(3.0, math.tau - 0.2))
    assert drive(scan=np.full(32, 5.0)) != drive() != drive(collided=True)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"goal": (1, 0)}, "needs 'scan'"),
        (CLEAR | {"scan": np.ones(360)}, r"give \(32,\)"),
        (CLEAR | {"scan": np.full(32, np.nan)}, "NaN"),
        (CLEAR | {"goal": (-1, 2)}, r"not \(x, y\)"),
        (np.ones(32), "needs"),
    ],
)
def test_a_bad_observation_is_explained(run, observation, message):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.load_policy(run).act(observation)


def test_other_tasks_take_observations_as_their_environments_give_them(opinionated):
    agent = hogwild.load_policy(opinionated(task="metrics.planted:PlantedMixed-v0", model="gru"))
    observation = Mixed.observation_space.sample()
    assert agent.act(observation) in Mixed.action_space
    with pytest.raises(hogwild.InputError, match="'action' is outside"):
        agent.act(observation | {"action": 0})


@pytest.mark.parametrize("clockwise", [False, True])
def test_a_laser_scan_becomes_the_simulators_own_readings(opinionated, laser, clockwise):
    inputs = hogwild.load_policy(opinionated(sensors=("scan", "lidar"))).description["inputs"]
    env = PointNavEnv(HOUSES, sensors=("scan", "lidar"), lidar_rays=4096, max_depth_m=100)
    step, errors = math.tau / 4096, []
    for seed in range(20):
        sensed, _ = env.reset(seed=seed)
        ranges = np.roll(sensed["lidar"], 2048)  # from behind, as most scanners begin
        ranges[1::7] = np.nan
        scan = SimpleNamespace(angle_min=-math.pi, angle_increment=step, ranges=ranges.tolist())
        if clockwise:
            scan = SimpleNamespace(angle_min=math.pi - step, angle_increment=-step, ranges=ranges[::-1])
        readings = laser.sensor_readings(scan, inputs)
        errors += [
            *abs(readings["scan"] / sensed["scan"] - 1),
            *abs(readings["lidar"] / sensed["lidar"][::64] - 1),
        ]
    assert np.percentile(errors, 97) < 0.02  # the others are rays that graze an edge


def test_the_laser_example_plays_an_episode(laser, capsys):
    laser.main("pretrained")
    *steps, ending = capsys.readouterr().out.splitlines()
    assert ending == f"Reached the goal in {len(steps)} steps" and len(steps) > 10


@pytest.mark.slow
def test_the_onnx_example_acts_as_load_policy_does(run):
    path, _ = write_onnx(run)
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "onnx_policy.py")))
    policy = example.OnnxPolicy(path, seed=3)
    assert [policy.act(**CLEAR) for _ in range(200)] == actions(hogwild.load_policy(run, seed=3), CLEAR)

    alone = (
        "import runpy, sys; sys.modules.update(torch=None, hogwild=None, hogwild_envs=None); "
        "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", alone, EXAMPLES / "onnx_policy.py", path], text=True
    )
    assert output.startswith("Ended ")


@pytest.mark.parametrize("settings", [{"sim": {"control": "velocity"}}, {"task": "CartPole-v1"}])
def test_the_examples_refuse_other_kinds_of_policy(opinionated, settings):
    run = opinionated(**settings)
    for example, path in (("laser_scan.py", run), ("onnx_policy.py", write_onnx(run)[0])):
        with pytest.raises(SystemExit, match="needs a PointNav policy of discrete moves"):
            runpy.run_path(str(EXAMPLES / example))["main"](str(path))
