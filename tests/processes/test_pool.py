import time

import pytest

from hogwild.processes.pool import Pool
from hogwild.processes.supervisor import Supervisor

pytestmark = pytest.mark.slow


def test_a_child_with_a_cpu_limit_pauses_until_it_is_allowed_more(tmp_path):
    used = tmp_path / "used"

    def burn(seconds, heartbeat):
        started = time.process_time()
        with used.open("w", buffering=1) as file:
            while (spent := time.process_time() - started) < seconds:
                print(spent, file=file)
                heartbeat()
        return "done"

    with Supervisor(1, hang_seconds=1) as supervisor:
        pool = Pool(supervisor, burn, ["evaluator"])
        pool.limit_cpu(0.05)
        pool.submit([0.3])
        while not used.exists():
            supervisor.poll(0.05)
        paused = time.monotonic()
        while time.monotonic() - paused < 2:  # longer than a hang
            supervisor.poll(0.05)
        assert pool.answers() is None and float(used.read_text().split()[-1]) < 0.1
        pool.limit_cpu(None)
        while pool.answers() is None:
            supervisor.poll(0.05)
    assert (pool.answers(), pool.restarts) == (["done"], 0)
