"""What all four algorithms share: what is stored, when they learn, and their targets."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch.nn.utils import parameters_to_vector

from algorithms.helpers import ALGORITHMS, TICKS, Clock, ManualRun, clock
from hogwild.engine.statistics import Moments
from hogwild_envs.errors import InputError


def batched_clock(mode, terminates):
    name = f"BatchedClock{mode.value}{terminates}-v0"

    def make(num_envs):
        return SyncVectorEnv([lambda: Clock(True, terminates)] * num_envs, autoreset_mode=mode)

    if name not in gymnasium.registry:
        gymnasium.register(name, vector_entry_point=make)
    return name


def flat(module):
    return parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize("terminates", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_time_limit_is_not_terminal(mode, terminates):
    sample = ManualRun("sac", task=batched_clock(mode, terminates)).work(38).sample()
    now, later = sample.observations["observation"]
    assert set(now[:, 0]) == set(range(TICKS)) and (sample.rewards == 1).all()
    assert (sample.terminal == (terminates & (now[:, 0] == TICKS - 1))).all()
    assert (later - now == [1, 0])[~sample.terminal].all()


@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_seed_steps_are_uniform_and_teach_nothing(algo):
    run = ManualRun(algo, steps=5000, envs_per_worker=20, replay={"seed_steps": 1000})
    before = run.store.weights.clone()
    actions = run.work(980).sample().actions.ravel()
    shares = np.histogram(actions, 3, (0, 3) if algo == "dqn" else (-1, 1))[0] / len(actions)
    assert shares == pytest.approx([1 / 3] * 3, abs=0.05)
    assert torch.equal(run.store.weights, before)
    assert not torch.equal(run.work(1000).store.weights, before)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("ratio", [0.125, 1.5])
def test_updates_keep_their_ratio_to_steps_with_any_workers(workers, ratio):
    run = ManualRun("dqn", workers, replay={"seed_steps": 42, "updates_per_step": ratio}).work(40 + 64)
    assert run.updates("online") == 64 * ratio


def test_the_target_is_copied_on_the_count_of_all_workers():
    run = ManualRun("dqn", 3, replay={"updates_per_step": 0.5}, dqn={"target_period": 4}).work(38)
    expected = flat(run.model.online)
    for update in range(1, 14):
        run.work(38 + 2 * update)
        assert run.updates("online") == update
        expected = expected if update % 4 else flat(run.model.online)
        assert torch.equal(flat(run.model.target), expected)
        assert torch.equal(flat(run.model.online), expected) == (update % 4 == 0)
    assert all(torch.equal(flat(worker._model.target), expected) for worker in run.work(68).workers)


def test_the_target_critics_move_a_share_of_the_way_at_each_update():
    run = ManualRun("sac", 2, lr=0.1, replay={"updates_per_step": 0.5}).work(38)
    expected = flat(run.model.critic)
    for update in range(1, 5):
        expected = 0.75 * expected + 0.25 * flat(run.work(38 + 2 * update).model.critic)
        torch.testing.assert_close(flat(run.model.target), expected)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize(
    ("faults", "ticks"),
    [
        ({("reward", 2): np.nan, ("reward", 4): -np.inf}, {0, 2, 4}),
        ({("observation", 2): np.nan, ("observation", 5): np.inf}, {0, 3}),
    ],
)
def test_what_is_not_finite_reaches_neither_the_replay_nor_the_weights(algo, faults, ticks):
    run = ManualRun(algo, task=clock(algo, faults=faults)).work(80)
    assert set(run.sample().observations["observation"][0, :, 0]) == ticks
    assert all(np.isfinite(array).all() for array in run.replay.arrays.values())
    assert all(tensor.isfinite().all() for tensor in run.model.state_dict().values())
    assert (
        run.store.counts()["updates"]
        and "non_finite/gradients" not in run.workers[0].telemetry.drain().counts
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_critic_that_cannot_learn_stops_the_run_though_the_actor_can():
    run = ManualRun("sac", task=clock("sac", faults={("reward", tick): 1e30 for tick in range(6)}))
    with pytest.raises(FloatingPointError, match="gradients of the critic in a row"):
        run.work(200)
    assert run.updates("actor") and not run.updates("critic") and run.store.weights.isfinite().all()


@pytest.mark.parametrize("normalise", [True, False])  # or else SAC's own, as in navigation
def test_the_normaliser_has_seen_what_every_worker_has(normalise):
    run = ManualRun(
        "sac",
        2,
        replay={"updates_per_step": 0.5},
        normalise={"observations": normalise},
        task=clock("sac", terminates=True),
    ).work(56)
    seen = np.concatenate(
        [
            run.replay.arrays["observation/observation"][ring * run.replay.layout.length :][:15]
            for ring in range(4)
        ]
    )
    (moments,) = (module for module in run.model.modules() if isinstance(module, Moments))
    assert moments.count == len(seen) == 60
    assert moments.mean.tolist() == pytest.approx(seen.mean(0))
    assert moments.variance.tolist() == pytest.approx(seen.var(0), rel=1e-5)


def test_sac_without_normalising_sees_raw_observations():
    run = ManualRun("sac", sac={"normalise": False}).work(60)
    assert run.learner()[1].state({"observation": torch.tensor([[3.0, 50.0]])}).tolist() == [[3, 50]]


def test_a_batched_environment_refuses_num_initial_states():
    with pytest.raises(InputError, match="num-initial-states seeds each episode"):
        ManualRun("sac", task=batched_clock(AutoresetMode.NEXT_STEP, False), sac={"num_initial_states": 2})


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_images_are_kept_as_bytes_and_train_their_encoder(algo):
    run = ManualRun(algo, task=clock(algo, image=True))
    encoder = run.model.critic.encoder if algo in ("sac", "svg") else run.model.online.features
    before = [parameter.clone() for parameter in encoder.parameters()]
    run.work(48)
    assert run.replay.arrays["observation/observation"].dtype == np.uint8
    assert not any(map(torch.equal, before, encoder.parameters()))
