"""Sensors and bodies as objects: those of a user's own, and the settings that each reads."""

import dataclasses
import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from envs.plans import box, follow, one_episode, play, room
from hogwild_envs.config import SENSORS, SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.tasks import PointNavOnHabitat
from hogwild_envs.robot import ContinuousBody, RangeSensor, Sensor, drive, kernel, ray_fan, uniform
from hogwild_envs.tasks.eqa.rules import EqaRules
from hogwild_envs.tasks.explore.environments import ExploreVectorEnv
from hogwild_envs.tasks.objectnav.environments import ObjectNavVectorEnv
from hogwild_envs.tasks.objectnav.rules import ObjectNavRules
from hogwild_envs.tasks.pointnav import PointNavRules, PointNavVectorEnv


class RearRanges(RangeSensor):
    name = "rear"

    def fan(self, config):
        return ray_fan([math.pi, -math.pi / 2], config.max_depth_m)


class Bias(Sensor):
    """A number that is drawn once for each episode."""

    name = "bias"
    needs_scene = False

    def space(self, config):
        return spaces.Box(0, 1, (1,))

    def setup(self, config, size):
        return np.zeros(size)

    @staticmethod
    @kernel
    def read(biases, level, agent, out):
        if agent.steps == 0:
            biases[agent.row] = uniform(agent)
        out[0] = biases[agent.row]


class LateSlider(ContinuousBody):
    """Slides without turning, and carries out each command one step late."""

    action_names, units = ("ahead", "left"), ("m", "m")

    def limits(self, config):
        return [-0.5, -0.25], [0.25, 0.25]

    def setup(self, config, size):
        return np.zeros((size, 2))

    @staticmethod
    @kernel
    def move(waiting, chassis, level, agent, command):
        row = agent.row
        ahead_m, left_m = (waiting[row, 0], waiting[row, 1]) if agent.steps else (0.0, 0.0)
        waiting[row, 0], waiting[row, 1] = command[0], command[1]
        return drive(chassis, level, agent, ahead_m, left_m, 0.0), False


SLIDER = LateSlider()


def own_episode(**settings):
    sensors = (RearRanges(), f"{__name__}:Bias")
    return one_episode(room(), (3, 2), 0, (7, 5), sensors=sensors, control=f"{__name__}:SLIDER", **settings)


def test_a_body_and_sensors_keep_state_for_each_episode():
    run = own_episode()
    first = run.reset()
    assert first["rear"][0] == pytest.approx([3, 2], abs=1e-3)
    for _ in range(2):
        run.reset()
        seen = follow(run, [[-9.0, 0.125], [0.25, 0.25]])  # the first is clipped, and the second still waits
        assert run.poses()[0] == pytest.approx([2.5, 2.125, 0])
        assert seen["rear"] == pytest.approx([2.5, 2.125], abs=1e-3)
        assert seen["previous_action"].tolist() == [0.5, 1] and 0 < seen["bias"] == first["bias"][0]


def test_only_the_random_baseline_steers_a_body_of_ones_own():
    (result,) = play(own_episode(max_steps=20), "random")
    assert result["steps"] == 20 and result["path_m"] > 1
    with pytest.raises(InputError, match="oracle cannot steer"):
        play(own_episode(), "oracle")


def test_gymnasium_takes_the_objects_themselves():
    env = gymnasium.make(
        "hogwild_envs:PointNav-v0", scenes=room(), sensors=[RearRanges(), Bias()], control=SLIDER
    )
    assert env.action_space == spaces.Box(np.float32([-0.5, -0.25]), 0.25)
    first = env.reset(seed=0)[0]
    assert env.step([-0.5, 0.0])[0] in env.observation_space
    assert env.reset()[0]["bias"] != first["bias"]
    with pytest.raises(InputError, match=r"not finite; give \[ahead in m, left in m\]"):
        env.step([math.nan, 0.0])


def like_bias(**members):
    sensor = Bias()
    vars(sensor).update(members)
    return sensor


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ("sonar", "no sensor 'sonar'.*MODULE:NAME"),
        ("no_such_module:SONAR", "cannot be found"),
        (f"{__name__}:SONAR", "cannot be found"),
        (f"{__name__}:SLIDER", "name a Sensor"),
        (["blind", Bias()], "give it alone"),
        ([Bias(), Bias()], "Two sensors are called 'bias'"),
        (like_bias(name="goal"), "Two sensors are called 'goal'"),
        (like_bias(name="scan"), "name of a built-in sensor"),
        (like_bias(read=lambda *_: None), "not compiled"),
        (like_bias(space=lambda config: spaces.Box(0, 1, (2, 2))), "float32 Box of one dimension"),
        (like_bias(setup=lambda config, size: {"gain": 2}), "setup of bias"),
        (like_bias(features=0.1), "use scaled"),
        ("hogwild_envs.robot:Sensor", "lacks the method `space`"),
        (RangeSensor.__module__ + ":RangeSensor", "lacks the method `fan`"),
        (like_bias(settings=("max_depth",)), "Did you mean 'max_depth_m'"),
    ],
)
def test_a_sensor_that_could_not_work_is_refused(sensors, message):
    with pytest.raises(InputError, match=message):
        PointNavRules(sensors=sensors)


def test_a_sensor_that_writes_past_its_reading_raises():
    @kernel
    def read(state, level, agent, out):
        out[len(out)] = 1.0

    with pytest.raises(IndexError):
        PointNavVectorEnv(1, sensors=[like_bias(read=read)]).reset(seed=0)


def test_a_body_without_its_members_is_refused():
    with pytest.raises(InputError, match=r"DiscreteBody has no `(move|action_names)`"):
        PointNavRules(config=SimConfig(control="hogwild_envs.robot:DiscreteBody"))


def test_tasks_and_back_ends_refuse_what_they_cannot_run():
    with pytest.raises(InputError, match="only for PointNav"):
        ObjectNavRules.embody(body=SLIDER)
    with pytest.raises(InputError, match="takes steps"):
        PointNavOnHabitat.embody(body=SLIDER)
    with pytest.raises(InputError, match="rear reads the built-in simulator's scenes"):
        PointNavOnHabitat.embody([RearRanges()])
    assert "bias" in PointNavOnHabitat.embody(["scan", Bias()]).shown


def test_each_built_in_sensor_is_listed_under_its_own_name():
    assert PointNavRules.embody(list(SENSORS)).chosen == tuple(SENSORS)


def test_an_unused_setting_comes_with_what_it_lacks():
    unused = PointNavRules.unused_settings(["rgb"], SimConfig())
    assert unused["sim.min_depth_m"] == "--sensors depth"
    assert unused["sim.depth_noise"] == "--sensors scan, lidar or depth"
    assert unused["sim.period_s"] == "--sim.control velocity"
    assert not {"sim.goal_noise_m", "sim.image_width", "sim.turn_deg", "sim.hfov_deg"} & set(unused)
    assert "sim.max_depth_m" not in PointNavRules.unused_settings([RearRanges()], SimConfig())
    assert "sim.goal_noise_m" in EqaRules.unused_settings(None, None)


@pytest.mark.parametrize(
    ("kind", "sensors"),
    [
        (PointNavVectorEnv, "scan"),
        (PointNavVectorEnv, "rgb"),
        (ObjectNavVectorEnv, "depth+semantic+gps+compass"),
        (ExploreVectorEnv, "scan+map"),
    ],
)
def test_changing_every_unused_setting_changes_nothing(kind, sensors):
    scene = room(objects=[dataclasses.replace(box(4, 3, 0.4), category="chair")])
    config = kind.rules.default_config.changed(max_steps=8)
    names = [name.removeprefix("sim.") for name in kind.rules.unused_settings(sensors, config)]
    # The environments refuse another body's settings. Noise that nothing shows still uses up random numbers.
    spared = ("max_speed_m_s", "max_turn_deg_s", "period_s", "stop_share", "odometry_noise")
    changes = {name: vars(config)[name] * 2 or 0.25 for name in names if name not in spared}

    def walk(config):
        envs, rng = kind(2, scene, sensors=sensors, config=config), np.random.default_rng(0)
        first = envs.reset(seed=0)
        return first, [envs.step(rng.integers(1, envs.single_action_space.n, size=2)) for _ in range(20)]

    assert changes
    np.testing.assert_equal(walk(config.changed(**changes)), walk(config))
