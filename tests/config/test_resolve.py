"""Defaults, presets, and the rule for settings that would have no effect."""

import dataclasses
import logging
import pickle
from pathlib import Path

import numpy as np
import pytest

from hogwild import (
    AlgorithmSpec,
    EvalConfig,
    InputError,
    Section,
    TrainConfig,
    builders,
    preset,
    registry,
    setting,
)
from hogwild.config import inherit
from hogwild.config.migration import migrated
from hogwild.config.request import Request
from hogwild.config.resolve import resolve, with_defaults, without_ignored
from hogwild.config.values import flatten, read_values, to_toml

STORED = Path(__file__).resolve().parents[1] / "release/stored/0.1.0/run/config.toml"
GAME = "ALE/Pong-v5"


def resolved(**settings):
    return resolve(flatten(settings))


@pytest.mark.parametrize(
    ("settings", "is_strict"),
    [
        ({}, True),
        ({"algo": "dqn", "sensors": "lidar"}, True),
        ({"sensors": "scan+map"}, True),
        ({"sensors": "depth"}, False),
        ({"sensors": "blind"}, False),
        ({"algo": "sac"}, False),
        ({"sim": {"control": "velocity"}}, False),
        ({"task": "objectnav", "sensors": "scan"}, False),
    ],
)
def test_agents_that_step_by_ranges_train_in_mixed_houses_without_sliding(settings, is_strict):
    values = resolved(**settings).values
    kind = "mixed-" * is_strict
    assert (values["scenes"], values["eval_scenes"]) == (f"generated:{kind}train", f"generated:{kind}val")
    assert values.get("network.clearance", False) == is_strict
    assert ("sketch" in values["sensors"]) == (settings == {})
    assert values["sim.path_cost"] == 0.3 * (settings in ({}, {"sensors": "scan+map"}))
    assert values["sim.sliding"] == (not is_strict and "task" not in settings)


def test_a_users_own_model_keeps_its_observations_and_its_loss():
    values = resolved(model="mine:Net").values
    assert (values["sensors"], values["sim.sliding"]) == (("scan",), False)
    assert (values["a3c.barrier_weight"], values["a3c.entropy_weight"]) == (0, 0.02)


def test_what_is_given_beats_the_algorithms_presets_which_beat_the_tasks():
    assert resolved(task="CartPole-v1", model="mine:Net").lr == 1e-3
    assert resolved(task="CartPole-v1", algo="ppo").lr == 2.5e-3
    assert resolved(task="CartPole-v1", algo="ppo", lr=0.5).lr == 0.5


def test_each_task_has_its_own_body():
    values = resolved(task="objectnav", algo="ppo", sim={"turn_deg": 15}, ppo={"epochs": 7}).values
    assert [values[f"sim.{name}"] for name in ("turn_deg", "radius_m", "sliding")] == [15, 0.18, False]
    assert values["ppo.epochs"] == 7
    assert resolved().values["sim.radius_m"] == 0.1


def test_a_preset_may_follow_other_settings():
    values = resolved(sensors=["depth"], sim={"image_width": 48}).values
    assert (values["sim.image_width"], values["sim.image_height"], values["steps"]) == (48, 32, 20_000_000)
    assert resolved(algo="efficientzero", steps=1000).values["efficientzero.correction_age"] == 300
    assert resolved(scenes="plans").eval_scenes == "plans"
    assert resolved(minutes=2).steps is None


def test_a_config_holds_only_the_sections_that_apply():
    sections = {
        name
        for name, value in resolved(task="CartPole-v1", algo="dqn").plain().items()
        if isinstance(value, dict)
    }
    assert sections == {"network", "optimizer", "replay", "dqn", "env", "normalise"}


NO_EFFECT = [
    ({}, "explore.pixels", 32, "--task explore"),
    ({}, "objectnav.categories", "chair", "--task objectnav"),
    ({"task": "explore"}, "eqa.houses", 5, "--task eqa"),
    ({"task": "CartPole-v1"}, "atari.frames", 2, "Atari"),
    ({"task": "CartPole-v1"}, "sim.sliding", True, "--task pointnav"),
    ({"task": "CartPole-v1"}, "scenes", "plans", "navigation"),
    ({}, "ppo.clip", 0.1, "--algo ppo"),
    ({"algo": "dqn"}, "reward", "area", "--algo a3c or ppo"),
    ({"algo": "imitation"}, "a3c.rollout_steps", 8, "--imitation.rollout-steps"),
    ({"algo": "imitation"}, "imitation.batch_size", 8, "demonstrations"),
    ({"task": "eqa", "algo": "imitation"}, "a3c.gamma", 0.5, "expert"),
    ({"task": "eqa", "algo": "a3c"}, "imitation.dagger", 0.5, "--algo imitation"),
    ({}, "optimizer.momentum", 0.9, "sgd"),
    ({"optimizer.kind": "sgd"}, "optimizer.beta2", 0.9, "adam"),
    ({"task": GAME}, "network.encoder", "resnet", "navigator"),
    ({}, "network.channels", 8, "images"),
    ({"model": "mlp"}, "network.memory", 32, "recurrent"),
    ({"algo": "dqn"}, "network.memory", 32, "recurrent"),
    ({"model": "mine:Net"}, "network.widths", 32, "built-in"),
    ({"task": "explore"}, "sim.goal_noise_m", 0.1, "goal"),
    ({"task": "objectnav"}, "sim.goal_noise_m", 0.1, "goal"),
    ({}, "sim.min_depth_m", 0.5, "depth"),
    ({}, "sim.period_s", 0.5, "velocity"),
    ({}, "sync.updates", 4, "--nodes"),
    ({"nodes": 1}, "sync.interface", "lo", "--nodes"),
    ({}, "habitat.train_episodes", "train.json.gz", "--backend habitat"),
    ({"reward": "area"}, "curiosity.width", 8, "--reward curiosity"),
    ({}, "eval_max_steps", 5, "Gymnasium"),
    ({"algo": "ppo"}, "bfloat16", False, "a3c"),
    ({"task": "CartPole-v1"}, "stage_scenes", True, "navigation"),
    ({}, "reward_scale", 0.5, "--reward"),
    ({"algo": "dqn"}, "dqn.atoms", 11, "--dqn.distributional"),
    ({"algo": "rainbow"}, "dqn.epsilon", 0.1, "--dqn.no-noisy"),
]


@pytest.mark.parametrize(("others", "name", "value", "cure"), NO_EFFECT, ids=[case[1] for case in NO_EFFECT])
def test_a_setting_with_no_effect_is_refused_unless_it_was_stored(others, name, value, cure, tmp_path):
    with pytest.raises(InputError, match=f"--{name.replace('_', '-')} has no effect .*{cure}"):
        resolve(others | {name: value})

    stored = TrainConfig.of(others | {name: value})
    assert with_defaults(stored).values | {name: None} == resolve(others).values | {name: None}
    (tmp_path / "config.toml").write_text(to_toml(stored.plain()))
    assert resolve(without_ignored(Request.of(tmp_path / "config.toml")).values) == resolve(others)


@pytest.mark.parametrize(
    ("others", "name", "value"),
    [
        ({"optimizer.kind": "sgd"}, "optimizer.momentum", 0.9),
        ({"algo": "efficientzero"}, "network.memory", 32),
        ({"algo": "imitation"}, "a3c.gamma", 0.5),
        ({"task": "eqa", "algo": "ppo"}, "imitation.overfit", 3),
        ({"task": "explore"}, "network.encoder", "resnet"),
        ({"sensors": "scan+depth"}, "sim.min_depth_m", 0.5),
        ({}, "sim.goal_noise_m", 0.1),
        ({"nodes": 2}, "sync.updates", 8),
        ({"reward": "area, curiosity=2"}, "curiosity.width", 8),
    ],
)
def test_a_setting_with_an_effect_is_kept(others, name, value):
    assert resolve(others | {name: value}).values[name] == value


def test_the_first_releases_config_serves_another_algorithm_and_says_what_is_left_out(caplog):
    request = Request.of(STORED).overridden({"algo": "ppo"})
    with caplog.at_level(logging.INFO, "hogwild"):
        config = resolve(without_ignored(request).values)
    assert config.algo == "ppo" and config.seed == read_values(STORED)["seed"]
    assert "--replay.capacity" in caplog.text and "--sync" not in caplog.text
    with pytest.raises(InputError, match="momentum has no effect"):
        resolve(without_ignored(request.overridden({"optimizer.momentum": 0.5})).values)


@pytest.mark.parametrize("task", ["pointnav", "objectnav", "explore", "eqa", "CartPole-v1", GAME])
def test_a_resolved_config_can_be_given_again(task):
    for algo in registry.ALGORITHMS:
        if not registry.algorithm_spec(algo).unmet_need(registry.task_spec(task)):
            config = resolved(task=task, algo=algo)
            assert resolved(**config.plain()) == config


def test_a_config_is_a_frozen_dataclass_that_takes_sections_as_dicts():
    config = TrainConfig(task="explore", steps=np.int64(5), sim={"turn-deg": 15})
    changed = dataclasses.replace(config, algo="a3c", sim={"sliding": False})
    asked = {"task": "explore", "algo": "a3c", "steps": 5, "sim.turn_deg": 15.0, "sim.sliding": False}
    assert Request.of(changed).values == asked
    assert (changed.sim.sliding, changed.sim.radius_m, changed.reward) == (False, None, None)
    assert hash(config) == hash(pickle.loads(pickle.dumps(config)))
    with pytest.raises(InputError, match=r"sim\.radius_m is -1"):
        TrainConfig(sim={"radius_m": -1})
    with pytest.raises(InputError, match=r"Did you mean 'sim\.sliding'"):
        resolved(simm={"sliding": False})


def test_every_setting_has_a_line_of_help():
    fields = {**TrainConfig.fields(), **EvalConfig.fields()}
    assert [name for name, field in fields.items() if not field.facts.help.endswith(".")] == []


def test_fine_tuning_inherits_what_shapes_the_weights_and_not_how_they_were_trained():
    trained = resolved(algo="rainbow", lr=0.5, dqn={"atoms": 7, "gamma": 0.5}, sim={"turn_deg": 30})
    values = inherit.fine_tuning(Request(), trained).values
    assert (values["algo"], values["dqn.atoms"], values["sim.turn_deg"]) == ("rainbow", 7, 30)
    assert (values["lr"], values["dqn.gamma"]) == (2e-3, 0.98)


def test_scoring_keeps_the_checkpoints_settings_but_for_those_that_are_given():
    trained = resolved(algo="ppo", sensors="lidar", sim={"turn_deg": 30, "sliding": False})
    assert inherit.for_scoring(EvalConfig(), trained) == trained
    changed = inherit.for_scoring(EvalConfig(sim={"sliding": True}), trained)
    assert changed.values == trained.values | {"sim.sliding": True}


def test_a_stored_run_keeps_a_chosen_value_that_is_ignored_and_its_command_may_be_repeated():
    stored = TrainConfig(
        algo="a3c", nodes=2, sync={"updates": 7}, sim={"odometry_noise": 0.1, "look_deg": 30}
    )
    repeated = inherit.resumed(Request.of({"sim": {"odometry_noise": 0.1}}), stored, lambda *_: False)
    scored = inherit.for_scoring(EvalConfig(sim={"odometry_noise": 0.1}), stored)
    for values in (repeated.values, scored.values):
        assert (values["sim.odometry_noise"], values["sync.updates"]) == (0.1, 7)
        assert "sim.look_deg" not in values


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mine(Section):
    section = "mine"

    hidden: int = setting(4, "Units.", shapes_weights=True)
    gamma: float = setting(0.99, "The discount.")


SPEC = AlgorithmSpec(
    build_model=print, build=print, sections=(Mine,), presets=(preset("Pendulum-v1", mine={"gamma": 0.5}),)
)


def test_a_users_spec_has_presets_by_id_and_passes_on_its_shapes():
    trained = resolved(task="Pendulum-v1", algo=f"{__name__}:SPEC", mine={"hidden": 8})
    assert trained.get(Mine) == Mine(hidden=8, gamma=0.5)
    assert inherit.fine_tuning(Request({"task": "CartPole-v1"}), trained).get(Mine) == Mine(hidden=8)


def test_a_resume_refuses_just_what_is_not_declared_resumable():
    stored = resolved(algo="dqn")

    def resume(**settings):
        return inherit.resumed(Request.of(settings), stored, lambda *_: False)

    assert resume(replay={"capacity": 99}).values == stored.values | {"replay.capacity": 99}
    with pytest.raises(InputError, match=r"--replay\.batch-size was 256 and is now 8"):
        resume(replay={"batch_size": 8})
    with pytest.raises(InputError, match="momentum has no effect"):
        resume(optimizer={"momentum": 0.5})


@pytest.mark.parametrize(
    ("settings", "active", "looks"),
    [
        ({}, 4, False),
        ({}, 64, True),
        ({"gradients_per_step": 1}, 64, False),
        ({"look_ahead": 0}, 64, False),
        ({"algo": "dqn"}, 64, False),
        ({"algo": "dqn", "look_ahead": 1}, 1, True),
    ],
)
def test_only_many_workers_of_the_main_job_look_ahead_unasked(settings, active, looks):
    assert bool(builders.look_ahead(resolved(**settings), active)) == looks


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_gymnasium_run_stays_raw_and_unmasked(version):
    stored = {"task": "Taxi-v4", "algo": "rainbow", "dqn": {"return_range": [-100.0, 100.0]}}
    for algo in ("rainbow", "ppo"):
        values = with_defaults(TrainConfig(**migrated(stored | {"algo": algo}, version))).values
        new = ("normalise.observations", "normalise.returns", "env.action_masks", "env.infinity")
        assert [values[name] for name in new] == [False] * 4
