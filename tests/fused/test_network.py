import copy

import numpy as np
import pytest
import torch

from hogwild import TrainConfig, builders
from hogwild.algorithms.common.actors import AutogradActor, FusedActor
from hogwild.config.resolve import with_defaults
from hogwild.engine.protocols import WorkerContext
from hogwild.fused.network import FusedNetwork
from hogwild.metrics.telemetry import Telemetry
from hogwild_envs.profiles import load_profile


def build(**settings):
    config = with_defaults(TrainConfig(num_processes=0, **settings))
    task = builders.build_task(config)
    return builders.build_algorithm(config, task, task.find_spaces(), 1)


def gradients(algorithm, model, rollouts):
    telemetry = Telemetry()
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(1), telemetry=telemetry, heartbeat=lambda: None
    )
    source, learner = algorithm.build_worker(model, context)
    found, ends = [], np.zeros(2, int)
    for _ in range(rollouts):
        model.zero_grad()
        rollout = source.collect()
        ends += rollout.terminated.sum(), rollout.truncated.sum()
        list(learner.learn(rollout))
        found.append(
            {name: each.grad.clone() for name, each in model.named_parameters() if each.requires_grad}
        )
    losses = {name: total for name, (total, _) in telemetry.drain().means.items() if name.startswith("loss/")}
    return type(learner.actor), found, losses, ends


@pytest.mark.parametrize(
    "settings",
    [
        {"sim": {"max_steps": 11}},
        {
            "sim": {"max_steps": 3, "scan_rays": 7, "lidar_rays": 13},
            "sensors": ["scan", "lidar"],
            "envs_per_worker": 7,
            "network": {"widths": [32, 48], "memory": 16},
            "a3c": {"rollout_steps": 9, "entropy_weight": 0.7, "value_weight": 0.3},
        },
        {"task": "CartPole-v1", "model": "gru", "envs_per_worker": 5, "a3c": {"rollout_steps": 1}},
        {"model": "mlp", "network": {"widths": [24, 9, 17]}, "sim": {"max_steps": 11}},
        {"network": {"widths": [24]}, "sim": {"max_steps": 11, "control": "velocity"}, "envs_per_worker": 20},
        {"model": "mlp", "sim": {"max_steps": 11, "control": "velocity"}, "envs_per_worker": 70},
        {"task": "Pendulum-v1", "normalise": {"returns": False}},
        {"task": "fused.helpers:Dials"},
        {"task": "fused.helpers:Dials", "model": "gru", "env": {"kwargs": {"masked": True}}},
    ],
    ids=[
        "default",
        "odd sizes",
        "one step",
        "mlp",
        "gaussian gru",
        "gaussian mlp",
        "value scale",
        "parts",
        "masked parts",
    ],
)
def test_fused_gradients_match_autograd(settings):
    torch.manual_seed(0)
    fused, plain = build(**settings, bfloat16=False), build(**settings, fused=False)
    model = fused.build_model()
    with torch.no_grad():
        for parameter in model.parameters():  # far from the tame initial weights
            parameter += (0.1 if parameter.ndim else 0.01) * torch.randn_like(parameter)
    rollouts = 30 if "task" in settings else 2
    fused_kind, ours, our_losses, ends = gradients(fused, copy.deepcopy(model), rollouts)
    plain_kind, theirs, their_losses, _ = gradients(plain, model, rollouts)

    assert (fused_kind, plain_kind) == (FusedActor, AutogradActor)
    assert ends.any() if "task" in settings else ends.all()
    assert our_losses == pytest.approx(their_losses, rel=1e-3, abs=1e-5) and len(our_losses) == 4
    assert all(gradient.any() for gradient in theirs[-1].values())
    for mine, reference in zip(ours, theirs, strict=True):
        for name, gradient in reference.items():
            torch.testing.assert_close(mine[name], gradient, rtol=0, atol=2e-4 * gradient.abs().max() + 1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "lstm"},
        {"network": {"memory": 50}},
    ],
    ids=str,
)
def test_other_models_take_autograd(settings):
    algorithm = build(**settings)
    kind, [found], _, _ = gradients(algorithm, algorithm.build_model(), 1)
    assert kind is AutogradActor and all(gradient.any() for gradient in found.values())


def test_bfloat16_changes_the_gradients_by_little():
    torch.manual_seed(0)
    algorithm, random, found = build(), np.random.default_rng(0), []
    model, steps, batch = algorithm.build_model(), 6, 16
    shapes = {name: (steps, batch, *box.shape) for name, box in algorithm.spaces.observation.items()}
    seen = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    d_outputs, ended = random.normal(size=(steps, batch, 5)), np.zeros((steps, batch), bool)
    for rounds in (False, True):
        network = FusedNetwork(model, steps, batch, bfloat16=rounds)
        network.load_weights()
        for t in range(steps):
            network.carry_state((t - 1) % steps, t, ended[t])
            network.step(t, {name: values[t] for name, values in seen.items()}, batch)
        network.d_outputs[:steps, :, :5] = d_outputs
        network.backward(ended)
        found.append([parameter.grad.clone() for parameter in model.parameters()])
    errors = [float((ours - exact).norm() / exact.norm()) for exact, ours in zip(*found, strict=True)]
    assert 1e-4 < max(errors) < 0.1


@pytest.mark.parametrize(
    "settings",
    [
        {"envs_per_worker": 100, "sensors": ["scan"]},  # so that scenes change within a rollout
        {"sim": {"max_steps": 11}, "sensors": ["scan", "lidar", "gps", "compass"], "envs_per_worker": 7},
        {"algo": "ppo", "sensors": ["blind"]},
        {"sim": {"max_steps": 11, "control": "velocity"}},
        {"sim": {"max_steps": 11, "control": "velocity"}, "model": "mlp", "envs_per_worker": 40},
        {
            "task": "robot",
            **load_profile("jackal").values,
            "drive": {"slowness": 0.5, "spare_s": 2},
            "envs_per_worker": 5,
        },
    ],
    ids=["large", "time limits", "blind", "gaussian gru", "gaussian mlp", "robot"],
)
def test_the_fused_rollout_plays_exactly_the_steps_of_the_plain_loop(settings, monkeypatch):
    monkeypatch.setattr("hogwild_envs.scenes.window.KEPT_VISIT_STEPS", 100)
    monkeypatch.setattr("hogwild.algorithms.common.episode_log.LONGEST_WAIT_STEPS", 0)
    algorithm = build(**settings, scenes="generated:train:5")
    model, played = algorithm.build_model(), []
    for timed in (False, True):
        telemetry, calls = Telemetry(trace=timed), []
        context = WorkerContext(
            index=0,
            count=1,
            seeds=np.random.SeedSequence(1),
            telemetry=telemetry,
            heartbeat=lambda calls=calls: calls.append(1),
        )
        source, _ = algorithm.build_worker(model, context)
        rollouts = [copy.deepcopy(vars(source.collect())) for _ in range(4)]
        report = telemetry.drain()
        played.append((rollouts, report.counts, report.means["episode/spl"], len(calls)))
    (ours, our_counts, our_spl, few), (theirs, their_counts, their_spl, many) = played
    np.testing.assert_equal(ours, theirs)
    assert our_counts == their_counts and our_spl == pytest.approx(their_spl)
    assert few < many * 0.75  # each step of the plain loop beats once
