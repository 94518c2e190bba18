"""Environments and models that raise, crash, hang, never end, or give NaN."""

import threading

import psutil
import pytest

import hogwild
from hogwild.processes.failures import HEALTHY_SECONDS, MAX_FAULTS, Failure, FailureCounts
from hogwild.processes.pool import Pool
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.checkpoint import read_checkpoint
from processes import troubled
from processes.live import is_alive, summary, wait_until


def latest(folder):
    """Reading it also checks that its weights and moments are finite."""
    return read_checkpoint(folder / "checkpoints/latest.pt")


@pytest.mark.slow
def test_a_fault_that_repeats_stops_the_run_with_its_traceback_after_saving(train, folder):
    with pytest.raises(hogwild.RunError) as stop:
        train(task=troubled.register(fault="explode", every=40), num_processes=1)
    for words in ("worker 0 keeps failing", "Traceback", "in explode", "ValueError: the gearbox fell out"):
        assert words in str(stop.value)
    assert latest(folder).env_steps == summary(folder)["env_steps"] == 3 * 2 * 128
    assert summary(folder)["status"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("explode", "raised ValueError"),
        ("segfault", "was killed by SIGSEGV"),
        ("leave", "exited with status 0"),
    ],
)
def test_a_fault_that_happens_once_is_survived(train, tmp_path, caplog, fault, words):
    result = train(task=troubled.register(fault=fault, once=tmp_path / "struck"))
    assert (result["status"], result["worker_restarts"]) == ("finished", 1)
    assert any(f"worker {index} {words}" in caplog.text for index in (0, 1))


@pytest.mark.slow
def test_a_native_crash_that_repeats_stops_the_run(train):
    with pytest.raises(hogwild.RunError, match="keeps failing; it was killed by SIGSEGV"):
        train(task=troubled.register(fault="segfault"))


def test_faults_of_varying_kinds_run_out_too_unless_there_is_health_between():
    hasty, rested = FailureCounts(), FailureCounts()
    for kind in map(str, range(MAX_FAULTS)):
        assert not hasty.too_many
        hasty.add(Failure("", kind), busy=True, productive=True, seconds=1)
        rested.add(Failure("", "the same"), busy=True, productive=True, seconds=HEALTHY_SECONDS)
    assert hasty.too_many and not rested.too_many


@pytest.mark.slow
def test_a_hung_worker_is_replaced_along_with_its_own_processes(train, tmp_path, caplog):
    task = troubled.register(fault="hang_with_a_simulator", once=tmp_path / "struck", notes=tmp_path)
    assert train(task=task, hang_seconds=3, num_processes=1, mode="train")["status"] == "finished"
    assert "worker 0 hung for 3 seconds" in caplog.text
    pid = int((tmp_path / "simulator").read_text())
    wait_until(
        lambda: not any(is_alive(process) for process in psutil.process_iter() if process.pid == pid), 10
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"), [("explode", "the gearbox fell out"), ("hang", "hung for 1 sec")]
)
def test_evaluation_ends_when_its_environment_keeps_failing(fault, words):
    task, patience = troubled.register(fault=fault), 1 if fault == "hang" else 60
    with pytest.raises(hogwild.RunError, match=words):
        hogwild.evaluate(task=task, policy="random", episodes=2, num_processes=1, hang_seconds=patience)


@pytest.mark.slow
def test_episodes_that_never_end_hang_neither_training_nor_evaluation(train):
    assert train(task=troubled.register(length=None), eval_max_steps=50)["eval"]["steps"] == 50


@pytest.mark.slow
def test_the_final_weights_are_scored_even_if_the_evaluator_dies_on_them(train, tmp_path, folder):
    task = troubled.register(fault="run_out_of_memory", where="evaluator", once=tmp_path / "struck")
    result = train(task=task, eval_seconds=1000)
    assert result["evaluator_restarts"] == 1
    assert result["best"]["env_steps"] == result["env_steps"]
    assert result["eval"] == hogwild.evaluate(checkpoint=folder, episodes=2, num_processes=1)
    titles = [" ".join(child.cmdline()) for child in psutil.Process().children(True) if is_alive(child)]
    assert not [title for title in titles if "evaluator" in title or "hogwild: worker" in title]


@pytest.mark.slow
def test_an_evaluator_that_was_given_up_can_have_another_chance(tmp_path):
    with Supervisor(1, hang_seconds=60) as supervisor:
        pool = Pool(supervisor, lambda path, _: path.read_text(), ["evaluator"])
        pool.submit([tmp_path / "late"])
        wait_until(lambda: supervisor.poll(0) or pool.error)
        (tmp_path / "late").write_text("scores")
        pool.revive()
        assert wait_until(lambda: supervisor.poll(0) or pool.answers()) == ["scores"]


@pytest.mark.slow
def test_training_and_saving_do_not_depend_on_the_evaluator(train, folder):
    task = troubled.register(fault="explode", where="evaluator")
    with pytest.raises(hogwild.RunError, match="evaluator keeps failing"):
        train(task=task, steps=10_000, eval_seconds=0.01)
    assert latest(folder).env_steps >= 10_000
    assert summary(folder)["eval"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("nan_observation", "observations"),
        ("infinite_observation", "observations"),
        ("nan_reward", "rewards"),
        ("infinite_reward", "rewards"),
    ],
)
def test_occasional_non_finite_values_are_counted_and_not_learned_from(train, folder, caplog, fault, kind):
    result = train(task=troubled.register(fault=fault, every=7), steps=3000)
    assert result["non_finite"][kind] > 100 and result["non_finite"]["gradients"] == 0
    assert f"NaN or infinite {kind}" in caplog.text
    assert result["eval"]["return"] == 5
    assert latest(folder).env_steps >= 3000


@pytest.mark.slow
@pytest.mark.parametrize("gradients_per_step", [1, 2])
def test_occasional_non_finite_gradients_are_counted_and_dropped(train, folder, gradients_per_step):
    result = train(model="processes.troubled:SometimesSpoiled", gradients_per_step=gradients_per_step)
    assert result["non_finite"]["gradients"] >= 4 and result["updates"] >= 3
    assert latest(folder).env_steps >= 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "model", "cause"),
    [
        ({"fault": "nan_observation"}, "mlp", "observations.* were NaN or infinite"),
        ({"fault": "infinite_reward"}, "mlp", "rewards were NaN or infinite"),
        ({}, "processes.troubled:AlwaysSpoiled", "gradients in a row were NaN or infinite"),
    ],
)
def test_persistent_non_finite_values_stop_the_run_with_the_cause(train, folder, trouble, model, cause):
    with pytest.raises(hogwild.RunError, match=cause):
        train(task=troubled.register(**trouble), model=model, steps=10**9, num_processes=1, mode="train")
    assert latest(folder).env_steps > 0
    assert sum(summary(folder)["non_finite"].values()) > 0


@pytest.mark.slow
def test_an_environment_that_cannot_be_sent_to_a_child_is_explained(train):
    with pytest.raises(hogwild.InputError, match=r"cannot be sent.*--num-processes 0"):
        train(task=troubled.register(once=threading.Lock()))
