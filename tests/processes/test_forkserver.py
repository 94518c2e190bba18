"""Children start from scripts, notebooks, sweeps and terminals, and leave nothing behind."""

import functools
import os
import pty
import select
import signal
import sys
from pathlib import Path

import pytest

from hogwild.processes import forkserver
from hogwild.processes.forkserver import ForkedProcess
from hogwild.processes.pool import Pool, run_requests
from hogwild.processes.supervisor import Supervisor
from processes.live import CALM, PATIENCE_SECONDS, summary, wait_until
from processes.troubled import run_program

pytestmark = pytest.mark.slow

OWN_CLASSES = """
import gymnasium, numpy, torch
import hogwild

class Own(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return numpy.ones(1, "float32"), {}

    def step(self, action):
        return numpy.ones(1, "float32"), float(action), True, False, {}

class Net(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(1, 3)

    def forward(self, observation, state):
        torch.ones(200, 200) @ torch.ones(200, 200)  # would hang after a plain fork
        outputs = self.layer(*observation.values())
        return outputs[:, :2], outputs[:, 2], state

def train(steps):
    hogwild.train(task="Own-v0", model="__main__:Net", steps=steps, lr=0.2, num_processes=2, run_dir="run")

print("the top level ran")
"""
SCRIPT = """
gymnasium.register("Own-v0", entry_point="__main__:Own")
torch.set_num_threads(4)
torch.ones(500, 500) @ torch.ones(500, 500)
train(2000)
assert torch.get_num_threads() == 4
"""
NOTEBOOK = """
from concurrent.futures import ThreadPoolExecutor
gymnasium.register("Own-v0", entry_point=lambda: Own())
for steps in (1000, 2000):  # each from a thread that then ends
    with ThreadPoolExecutor() as threads:
        threads.submit(train, steps).result()
"""
SWEEP = f"""
import multiprocessing
import hogwild

with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(hogwild.train, kwds=dict(task="{CALM}", steps=500, num_processes=1, run_dir="run"))
"""


@pytest.mark.parametrize(
    ("code", "status"), [("pass", 0), ("os._exit(3)", 3), ("os.kill(os.getpid(), 9)", -9)]
)
def test_a_child_gets_its_descriptors_and_the_parent_its_exit_status(code, status):
    ours, theirs = os.pipe()
    program = f"import os; os.write(descriptors[0], b'%d' % os.getpid()); {code}"
    process = ForkedProcess(functools.partial(run_program, program), [theirs])
    os.close(theirs)
    assert process.wait(PATIENCE_SECONDS) == status
    with os.fdopen(ours) as pipe:  # its end shows that the server has kept no copy
        assert int(pipe.read()) == process.pid
    process.close()


def test_a_child_has_the_folder_and_variables_of_the_moment_and_not_the_servers(tmp_path, monkeypatch):
    def look(*_):
        return Path.cwd(), os.environ["LATE"], sys.path[0], os.environ["OMP_NUM_THREADS"]

    forkserver.start_server()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATE", "set")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.syspath_prepend("late")
    assert run_requests(look, [None], ["worker 0"], hang_seconds=60) == [(tmp_path, "set", "late", "1")]


def test_a_child_starts_with_the_built_in_tasks_and_algorithms_imported():
    (modules,) = run_requests(lambda *_: set(sys.modules), [None], ["worker 0"], hang_seconds=60)
    assert {"torch", "hogwild.tasks.pointnav.task", "hogwild.algorithms.a3c.algorithm"} <= modules


def test_a_server_that_dies_of_its_imports_is_not_started_for_ever(tmp_path, monkeypatch):
    (tmp_path / "psutil.py").write_text("raise ImportError('a broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(forkserver, "_server", forkserver._Server())  # the other tests keep theirs
    with Supervisor(1, hang_seconds=60) as supervisor:
        pool = Pool(supervisor, print, ["evaluator"])
        wait_until(lambda: supervisor.poll(0) or pool.error)
    forkserver.kill_server()
    assert "evaluator keeps failing" in str(pool.error)


def test_a_script_with_no_main_guard_that_has_used_torchs_threads(launch, tmp_path, folder):
    (tmp_path / "script.py").write_text(OWN_CLASSES + SCRIPT)
    script = launch(sys.executable, "script.py")
    assert script.status() == 0
    assert script.output.count("the top level ran") == 1
    assert summary(folder)["eval"]["return"] == 1


def test_code_with_no_file_that_trains_twice_from_threads(launch, tmp_path, folder):
    (tmp_path / "cell").write_text(OWN_CLASSES + NOTEBOOK)
    with (tmp_path / "cell").open() as cell:
        assert launch(sys.executable, "-", stdin=cell).status() == 0
    assert summary(folder)["resumed_from_step"] >= 1000
    assert (summary(folder)["eval"]["return"], summary(folder)["worker_restarts"]) == (1, 0)


def test_a_member_of_a_process_pool(launch, folder):
    assert launch(sys.executable, "-c", SWEEP).status() == 0
    assert summary(folder)["status"] == "finished"


def test_a_terminal_gets_a_live_bar_and_closing_it_saves_the_run(start, folder):
    ours, theirs = pty.openpty()
    screen = bytearray()

    def shows_progress():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 1 << 16))
        return all(text.encode() in screen for text in ("━", "steps/s", "left", "train return", "2 workers"))

    with os.fdopen(ours, "rb"), os.fdopen(theirs, "wb") as terminal:
        variables = {"TERM": "xterm", "COLUMNS": 120, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": None}
        hears_hangups = ("env", "--default-signal=HUP")  # even if the tests run under nohup
        run = start(
            "--steps", 10**7, prefix=hears_hangups, stdout=terminal, stderr=terminal, variables=variables
        )
        run.until(shows_progress)
    run.advance()
    os.killpg(run.parent.pid, signal.SIGHUP)
    assert run.status() == 128 + signal.SIGHUP
    assert summary(folder)["status"] == "interrupted"
