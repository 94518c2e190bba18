import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hogwild import TrainConfig, builders
from hogwild.algorithms.common.actors import AutogradActor, FusedActor
from hogwild.config.resolve import with_defaults
from hogwild.config.typed import updated
from hogwild.engine.protocols import WorkerContext
from hogwild.fused import bfloat16
from hogwild.fused.elementwise import tanh
from hogwild.fused.matmul import LANES, add_outer_products, load, padded, product, store, transpose
from hogwild.fused.network import FusedNetwork
from hogwild.metrics.telemetry import Telemetry
from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import aligned_zeros


def build(**settings):
    config = with_defaults(updated(TrainConfig(num_processes=0), settings))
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
        found.append({name: parameter.grad.clone() for name, parameter in model.named_parameters()})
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
    ],
    ids=["default", "odd sizes", "one step"],
)
def test_fused_gradients_match_autograd(settings):
    torch.manual_seed(0)
    fused, plain = build(**settings, bfloat16=False), build(**settings, fused=False)
    model = fused.build_model()
    with torch.no_grad():
        for parameter in model.parameters():  # far from the tame initial weights
            parameter += 0.1 * torch.randn_like(parameter)
    rollouts = 30 if "task" in settings else 2
    fused_kind, ours, our_losses, ends = gradients(fused, copy.deepcopy(model), rollouts)
    plain_kind, theirs, their_losses, _ = gradients(plain, model, rollouts)

    assert (fused_kind, plain_kind) == (FusedActor, AutogradActor)
    assert ends[0] > 0 and (ends[1] > 0 or "task" in settings)
    assert our_losses == pytest.approx(their_losses, rel=1e-3, abs=1e-5) and len(our_losses) == 4
    assert all(gradient.any() for gradient in theirs[-1].values())
    for mine, reference in zip(ours, theirs, strict=True):
        for name, gradient in reference.items():
            torch.testing.assert_close(mine[name], gradient, rtol=0, atol=2e-4 * gradient.abs().max() + 1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "lstm"},
        {"model": "mlp"},
        {"network": {"memory": 50}},
        {"network": {"widths": [24]}},
        {"task": "Pendulum-v1", "model": "gru"},
    ],
    ids=str,
)
def test_other_models_take_autograd(settings):
    algorithm = build(**settings)
    kind, [found], _, _ = gradients(algorithm, algorithm.build_model(), 1)
    assert kind is AutogradActor and all(gradient.any() for gradient in found.values())


def matrix(random, rows, columns, spare_rows=0):
    result = aligned_zeros(rows + spare_rows, padded(columns))
    result[:rows, :columns] = random.normal(size=(rows, columns))
    return result


@given(st.integers(1, 21), st.integers(1, 40), st.integers(1, 50))
def test_products_match_numpy(rows, inner, columns):
    random = np.random.default_rng([rows, inner, columns])
    a, d = matrix(random, rows, inner), matrix(random, rows, columns)
    b = matrix(random, -(-inner // 4) * 4 + 1, columns)
    out = matrix(random, rows, columns, spare_rows=1)
    product(a, b, out, rows, inner, columns)
    np.testing.assert_allclose(out[:rows], a[:, :inner] @ b[:inner] + b[-1], atol=1e-4)
    assert not out[rows].any()

    total = b.copy()
    add_outer_products(a, d, total, rows, inner, columns)
    np.testing.assert_allclose(total[:inner], b[:inner] + a[:, :inner].T @ d, atol=1e-4)
    np.testing.assert_allclose(total[-1], b[-1] + d.sum(0), atol=1e-4)

    turned = aligned_zeros(inner, rows)
    transpose(a, turned, rows, inner)
    np.testing.assert_array_equal(turned, a[:, :inner].T)


def rounded(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


@given(st.sampled_from([8, 24]), st.integers(1, 100), st.integers(1, 50))
def test_bfloat16_products_match_those_of_rounded_factors(rows, inner, columns):
    pairs = aligned_zeros(rows, padded(inner)), aligned_zeros(max(rows, inner), LANES)
    check_rounded(bfloat16.dot_product, bfloat16.add_dot_outer_products, rows, inner, columns, pairs)


@pytest.mark.skipif(not bfloat16.request_amx(), reason="needs Intel's AMX")
@given(st.sampled_from([16, 48, 64]), st.integers(1, 100), st.integers(1, 150))
def test_so_do_those_of_the_matrix_unit(rows, inner, columns):
    pairs = bfloat16.room_for_factors(rows, max(inner, columns))
    for room in pairs:
        room.fill(np.nan)  # what an earlier product left there must not count
    check_rounded(bfloat16.tiled_product, bfloat16.add_tiled_outer_products, rows, inner, columns, pairs)


def test_products_stay_in_float32_if_the_system_refuses_the_matrix_unit(monkeypatch):
    monkeypatch.setattr(bfloat16, "HAS_AMX", True)
    monkeypatch.setattr(bfloat16, "request_amx", lambda: False)
    assert len(bfloat16.room_for_factors(64, 192)[0]) == 0


def check_rounded(rounded_product, add_rounded_outer_products, rows, inner, columns, pairs):
    random = np.random.default_rng([rows, inner, columns])
    a, d = matrix(random, rows, inner), matrix(random, rows, columns)
    b = matrix(random, -(-inner // LANES) * LANES + 1, columns)
    for factor in (a, b, d):
        factor.view(np.uint32)[factor != 0] |= 1  # torch breaks ties another way
    out = matrix(random, rows, columns, spare_rows=1)
    rounded_product(a, b, out, rows, inner, columns, pairs)
    np.testing.assert_allclose(out[:rows], rounded(a[:, :inner]) @ rounded(b[:inner]) + b[-1], atol=1e-4)
    assert not out[rows].any()

    total = b.copy()
    add_rounded_outer_products(a, d, total, rows, inner, columns, pairs)
    np.testing.assert_allclose(total[:inner], b[:inner] + rounded(a[:, :inner]).T @ rounded(d), atol=1e-4)
    np.testing.assert_allclose(total[-1], b[-1] + d.sum(0), atol=1e-4)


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


def test_the_fast_tanh_is_close_everywhere_and_keeps_nan():
    @kernel
    def apply(values):
        for row in range(len(values)):
            store(values, row, 0, tanh(load(values, row, 0)))

    x = np.concatenate([np.linspace(-12, 12, 16 * 999), [np.nan, np.inf, -np.inf, 1e30] * 4]).astype(
        np.float32
    )
    y = x.reshape(-1, 16).copy()
    apply(y)
    np.testing.assert_allclose(y.ravel(), np.tanh(x), atol=1e-5)
    assert np.nanmax(np.abs(y)) <= 1


@pytest.mark.parametrize(
    "settings",
    [
        {"envs_per_worker": 100},  # so that scenes change within a rollout
        {"sim": {"max_steps": 11}, "sensors": ["scan", "lidar", "gps", "compass"], "envs_per_worker": 7},
        {"algo": "ppo", "sensors": ["blind"]},
    ],
    ids=["large", "time limits", "blind"],
)
def test_compiled_stretches_play_exactly_the_steps_of_the_plain_loop(settings, monkeypatch):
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
