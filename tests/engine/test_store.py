import math

import numpy as np
import pytest
import torch
from torch import nn

from hogwild.engine import store as shared
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group
from hogwild.engine.replica import Replica
from hogwild.engine.store import Store
from hogwild.metrics.telemetry import Telemetry
from hogwild_envs.errors import InputError

SGD = Optimizer(kind="sgd", lr=1.0)


def one_weight():
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    return model


def build(make_model=one_weight, optimizer=SGD, workers=1, **options):
    parent = make_model()
    store = Store(parent, {"all": Group(optimizer=optimizer)}, workers=workers, **options)
    models = [make_model() for _ in range(workers)]
    return parent, store, [(model, Replica(store, model, i, Telemetry())) for i, model in enumerate(models)]


def push(worker, gradient, progress=0.0):
    model, replica = worker
    (model.weight * gradient).sum().backward()
    return replica.push("all", progress)


@pytest.mark.parametrize("clears", [None, "local", "shared"])
def test_gradients_1_2_3_4_arrive_as_1_2_3_4(clears):
    parent, _, [worker] = build()
    arrived = []
    for gradient in (1, 2, 3, 4):
        if clears:
            (worker[0] if clears == "local" else parent).zero_grad()
        before = parent.weight.item()
        worker[1].pull()
        push(worker, gradient)
        arrived.append(before - parent.weight.item())
    assert arrived == [1, 2, 3, 4]


def test_looking_ahead_moves_what_workers_pull_and_not_the_shared_weights():
    parent, _, [first, (model, replica)] = build(workers=2, look_ahead=3)
    seen = []
    for gradient in (1, -2):
        push(first, gradient)
        for _ in range(2):
            replica.pull()
        seen.append((parent.weight.item(), model.weight.item()))
    assert seen == [(-1, -4), (1, 7)]


def test_the_rate_warms_up_and_drops_to_a_tenth_for_the_last_sixth():
    optimizer = Optimizer(kind="sgd", lr=1.0, schedule="step", warmup_updates=4)
    parent, _, [worker] = build(optimizer=optimizer)
    weights = [0.0]
    for progress in (0, 0, 0, 0, 0.83, 0.84):
        push(worker, -1, progress)
        weights.append(parent.weight.item())
    assert np.diff(weights) == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.1], abs=1e-6)


def test_the_parent_owns_shared_weights_and_moments_and_workers_keep_private_ones():
    parent, store, [(model, _)] = build()
    assert parent.weight.is_shared() and store.moments.is_shared() and store.counters.is_shared()
    assert not model.weight.is_shared() and not model.weight.grad.is_shared()


@pytest.mark.parametrize(
    ("kind", "theirs", "settings"),
    [
        ("adam", torch.optim.Adam, {"eps": 1e-12}),
        ("adam", torch.optim.AdamW, {"eps": 1e-12, "weight_decay": 0.3}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.3}),
    ],
)
def test_two_workers_step_as_one_torch_optimizer(kind, theirs, settings):
    optimizer = Optimizer(kind=kind, lr=0.01, beta2=0.999, max_norm=2.0, **settings)
    parent, _, workers = build(lambda: nn.Linear(7, 5, bias=False), optimizer, workers=2)
    twin = nn.Parameter(parent.weight.detach().clone())
    reference = theirs([twin], lr=0.01, **settings)
    generator = torch.Generator().manual_seed(0)
    for step in range(30):
        twin.grad = torch.randn(5, 7, generator=generator) * (step % 3 + 0.1)
        push(workers[step % 2], twin.grad)
        nn.utils.clip_grad_norm_([twin], 2.0)
        reference.step()
    torch.testing.assert_close(parent.weight, twin, atol=1e-5, rtol=0)


def test_soap_from_two_workers_matches_a_plain_twin():
    """The twin keeps its momentum unturned, and has one block of 64 rows and one of 6."""
    optimizer = Optimizer(kind="soap", lr=0.01, eps=1e-3)
    parent, _, workers = build(lambda: nn.Linear(70, 70, bias=False), optimizer, workers=2)
    twin = parent.weight.detach().double().numpy().copy()
    random = np.random.default_rng(0)
    # The averages start with well-separated eigenvalues, so that both find the same bases.
    blocks = [{"rows": rows, "m": 0, "v": 0} for rows in (slice(0, 64), slice(64, 70))]
    for block, ours in zip(blocks, workers[0][1]._groups["all"]._soap._blocks, strict=True):
        block["averages"] = [np.diag(np.arange(1.0, side + 1)) for side in ours.shape]
        for average, start in zip(ours.averages, block["averages"], strict=True):
            average[:] = start
    for count in range(1, 46):
        gradient = random.normal(size=(70, 70)) * 0.3
        push(workers[count % 2], torch.tensor(gradient, dtype=torch.float32))
        for block in blocks:
            g = gradient[block["rows"]]
            if count == 1 or count % 2 == 0:
                products = zip(block["averages"], (g @ g.T, g.T @ g), strict=True)
                block["averages"] = [0.98 * average + 0.02 * product for average, product in products]
            if count in (1, 2, 4, 8, 16, 32, 40):
                block["bases"] = [np.linalg.eigh(average)[1] for average in block["averages"]]
            left, right = block["bases"]
            block["m"] = 0.9 * block["m"] + 0.1 * g
            block["v"] = 0.99 * block["v"] + 0.01 * (left.T @ g @ right) ** 2
            step = (left.T @ block["m"] @ right / (np.sqrt(block["v"]) + 1e-3)).clip(-10, 10)
            twin[block["rows"]] -= (
                0.01 * math.sqrt(1 - 0.99**count) / (1 - 0.9**count) * left @ step @ right.T
            )
    np.testing.assert_allclose(parent.weight.detach(), twin, atol=2e-4)


def test_rmsprop_keeps_epsilon_inside_the_root():
    parent, _, [worker] = build(optimizer=Optimizer(kind="rmsprop", lr=0.5, beta2=0.99, eps=0.1))
    push(worker, 2)
    push(worker, 3)
    expected = -0.5 * (2 / math.sqrt(0.04 + 0.1) + 3 / math.sqrt(0.0396 + 0.09 + 0.1))
    assert parent.weight.item() == pytest.approx(expected, rel=1e-5)


def test_a_linear_schedule_follows_progress():
    parent, _, [worker] = build(optimizer=Optimizer(kind="sgd", lr=1.0, schedule="linear"))
    push(worker, 4, progress=0.75)
    push(worker, 4, progress=1.5)
    assert parent.weight.item() == -1


@pytest.mark.parametrize("per_step", [1, 2])
@pytest.mark.parametrize("poison", [math.nan, math.inf, 1e30])
def test_a_gradient_that_is_not_finite_changes_nothing(poison, per_step):
    parent, store, [worker] = build(optimizer=Optimizer(kind="adam", lr=0.1), gradients_per_step=per_step)
    assert not push(worker, poison)
    assert not store.weights.any() and not store.moments.any() and not store.slots.any()
    for _ in range(per_step):
        assert push(worker, 1.0)
    assert parent.weight.item() == pytest.approx(-0.1, rel=1e-4)


def test_staleness_counts_the_updates_since_the_pull():
    _, store, workers = build(workers=4)
    for worker in workers:
        push(worker, 1)
    assert store.counts() == {"env_steps": 0, "updates": 4, "gradients": 4, "staleness": 0 + 1 + 2 + 3}


def test_slots_average_each_gradient_exactly_once():
    parent, store, workers = build(workers=3, gradients_per_step=4)
    moves = []
    for index, gradient in zip([0, 1, 0, 2, 2, 2, 2, 1], range(1, 9), strict=True):
        push(workers[index], gradient)
        moves.append(parent.weight.item())
    assert moves == [0, 0, 0, -2.5, -2.5, -2.5, -2.5, -2.5 - 6.5]
    assert store.counts()["gradients"] == 8 and not store.slot_headers[0, :, shared.GRADIENT_COUNT].any()


def test_other_workers_go_on_stepping_while_one_is_held_up_in_its_step(monkeypatch):
    parent, store, workers = build(workers=4, gradients_per_step=2)
    step = Optimizer.step

    def held_up(*arguments, **keywords):
        monkeypatch.setattr(Optimizer, "step", step)
        for gradient in (10, 30, 100, 300):
            push(workers[2 + (gradient % 3 == 0)], gradient)
        assert parent.weight.item() == -20 - 200
        step(*arguments, **keywords)

    monkeypatch.setattr(Optimizer, "step", held_up)
    push(workers[0], 1)
    push(workers[1], 3)
    assert parent.weight.item() == -222 and store.counts()["updates"] == 3


def test_a_slot_that_a_dead_worker_was_emptying_is_released():
    parent, store, workers = build(workers=3, gradients_per_step=3)
    counts = store.slot_headers[0, :, shared.GRADIENT_COUNT]
    counts[0] = -1 - 2
    push(workers[0], 1)
    store.release(1)
    assert counts.tolist() == [-3, 0, 0]
    store.release(2)
    push(workers[0], 3)
    push(workers[1], 5)
    assert parent.weight.item() == -3


def test_groups_have_their_own_optimizers_and_frozen_weights_stay():
    def make():
        return nn.ModuleDict({"actor": one_weight(), "critic": one_weight(), "target": one_weight()})

    groups = {
        "actor": Group(module="actor", optimizer=SGD),
        "critic": Group(module="critic", optimizer=Optimizer(kind="sgd", lr=10.0)),
    }
    parent, local = make(), make()
    replica = Replica(Store(parent, groups), local, 0, Telemetry())
    sum(part.weight.sum() for part in local.values()).backward()
    replica.push("critic", 0)
    assert [part.weight.item() for part in parent.values()] == [0, -10, 0]
    replica.push("actor", 0)
    assert [part.weight.item() for part in parent.values()] == [-1, -10, 0]


class Normalised(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.norm = nn.BatchNorm1d(1, momentum=0.5)
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        self.calls = self.calls + 1  # a new tensor, not an update in place
        return super().forward(self.norm(x))


def test_buffers_are_shared_unless_they_are_not_finite():
    parent, _, workers = build(Normalised, workers=2)
    for (model, replica), middle in zip([*workers, workers[0]], (4.0, 4.0, math.nan), strict=True):
        replica.pull()
        model(torch.tensor([[middle - 1], [middle + 1]])).sum().backward()
        assert replica.push("all", 0) == math.isfinite(middle)
    assert (parent.norm.running_mean.item(), parent.calls.item()) == (3.0, 2)


@pytest.mark.parametrize("kind", ["adam", "soap"])
def test_a_restored_store_continues_identically(kind):
    adam = Optimizer(kind=kind, lr=0.1)
    first, store, [worker] = build(optimizer=adam)
    for gradient in (1, -5, 2):
        push(worker, gradient)
    second, other, [other_worker] = build(optimizer=adam)
    second.load_state_dict(first.state_dict())
    other.load_state_dict(store.state_dict())
    push(worker, 3)
    push(other_worker, 3)
    assert first.weight.item() == second.weight.item()
    np.testing.assert_array_equal(store.moments, other.moments)
    np.testing.assert_array_equal(store.soap_state["all"], other.soap_state["all"])


def test_other_float_types_are_refused():
    with pytest.raises(InputError, match="float32"):
        build(lambda: one_weight().double())
