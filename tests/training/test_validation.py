"""The evaluator's share is of the CPU time that the run gets, however much time passes meanwhile."""

import itertools
import time

import pytest

from hogwild.processes import supervisor as supervisor_module
from hogwild.processes.pool import Pool
from hogwild.processes.supervisor import Supervisor
from hogwild.training.validation import GREATEST_SHARE, EvaluationSchedule

pytestmark = pytest.mark.slow

REQUEST_SECONDS = 0.01


def burn(seconds, heartbeat):
    started = time.process_time()
    while time.process_time() - started < seconds:
        heartbeat()


@pytest.mark.parametrize("children", [1, 0])
def test_a_run_that_gets_little_of_the_machine_gives_the_evaluator_little(monkeypatch, children):
    monkeypatch.setattr(supervisor_module, "INSPECTION_SECONDS", 0)
    hours = itertools.count(0, 3600)  # as if other jobs had the cores nearly all of the time
    with Supervisor(2, hang_seconds=60) as supervisor:
        workers = Pool(supervisor, burn, ["worker 0"] * children)
        scorer = Pool(supervisor, burn, ["evaluator"] * children)
        for pool in (workers, scorer):  # to be done with starting up
            pool.submit([0.0])
            while pool.answers() is None:
                supervisor.poll(0.02)
        evaluator = EvaluationSchedule(scorer, lambda _: [REQUEST_SECONDS] * 100, least_seconds=0, now=0)
        workers.submit([REQUEST_SECONDS] * 80)
        started = time.thread_time()
        while workers.answers() is None:
            supervisor.poll(0.02 * children)
            if evaluator.due(now := next(hours)):
                evaluator.start("weights", now)
            evaluator.finished()
        run = time.thread_time() - started + children * (workers.cpu_seconds + scorer.cpu_seconds)
        assert 0.03 * run < scorer.cpu_seconds < GREATEST_SHARE * run + 3 * REQUEST_SECONDS
