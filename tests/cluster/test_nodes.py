"""Whole runs on several nodes, with no Slurm."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import hogwild
from cluster.metered import METERED, SMALL, STEPS_PER_UPDATE
from hogwild.cluster.launch import restart_after_lost_nodes
from hogwild.cluster.staging import staged
from hogwild.config.request import Request
from hogwild.metrics.collector import read_metrics
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import prepare
from hogwild_envs.errors import InputError
from processes.live import HOGWILD, logged_steps, summary

TRAIN = ("train", "--task", METERED, *SMALL, "--num-processes", 0, "--mode", "train", "--run-dir", "run")
HOUSES = Path(__file__).resolve().parents[2] / "data" / "samples" / "houses.h5"


@pytest.mark.slow
def test_a_frozen_node_stalls_nobody_and_ends_in_a_restart(launch, meter):
    meter.brake.touch()
    live = launch(*HOGWILD, *TRAIN, "--nodes", 2, "--steps", 3000, "--sync.timeout-seconds", 12)
    live.until(lambda: len(meter.pids()) == 2 and live.steps)
    leader, follower = sorted(map(psutil.Process, meter.pids()), key=lambda p: p.environ()["HOGWILD_RANK"])
    listening = [c.laddr.ip for node in (leader, follower) for c in node.net_connections() if not c.raddr]
    assert set(listening) == {"127.0.0.1"}

    follower.suspend()
    live.advance(3 * STEPS_PER_UPDATE)
    assert leader.is_running()
    live.until(lambda: len(meter.pids()) == 4)
    meter.brake.unlink()
    assert live.status() == 0
    assert "A node was lost; starting again" in live.output

    final, steps = summary(live.folder), logged_steps(live.folder)
    assert final["nodes"] == 2 and final["merges"]["count"] > 0
    assert final["resumed_from_step"] >= meter.steps_of(leader.pid) - STEPS_PER_UPDATE
    assert steps == sorted(set(steps)) and steps[-1] == final["env_steps"] >= 3000
    second_start = meter.pids() - {leader.pid, follower.pid}
    assert final["env_steps"] - final["resumed_from_step"] == sum(map(meter.steps_of, second_start))
    assert len(set(meter.seeds())) == len(meter.seeds()) == 8
    assert not list(live.folder.glob(".meeting-*"))

    more = final["env_steps"] + 80
    alone = hogwild.train(live.folder / "config.toml", run_dir=live.folder, nodes=1, steps=more)
    assert (alone["nodes"], alone["resumed_from_step"], alone["env_steps"]) == (1, final["env_steps"], more)


@pytest.mark.slow
def test_nodes_that_resume_keep_the_settings_that_are_not_given(launch, meter):
    first = launch(*HOGWILD, *TRAIN, "--nodes", 2, "--steps", 200, "--max-active", 7, "--seed", 3)
    assert first.status() == 0
    before = (first.folder / "config.toml").read_text()
    assert launch(*HOGWILD, "train", "--run-dir", "run", "--nodes", 2, "--steps", 900).status() == 0
    assert (first.folder / "config.toml").read_text() == before.replace("\nsteps = 200", "\nsteps = 900")
    assert summary(first.folder)["env_steps"] >= 900


@pytest.mark.slow
def test_torchrun_starts_the_nodes(launch, meter, tmp_path):
    """In a network namespace with only loopback, since torchrun's store listens on every interface."""
    isolated = ("unshare", "-rn", "sh", "-ec", 'PATH=$PATH:/usr/sbin; ip link set lo up; exec "$@"', "sh")
    try:
        subprocess.run([*isolated, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("`unshare -rn` and `ip` cannot make a private network namespace here")
    torchrun = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    )
    meter.brake.touch()
    live = launch(*isolated, *torchrun, "-m", "hogwild", *TRAIN, "--steps", 800, "--sync.interface", "lo")
    live.until(lambda: len(meter.pids()) == 2)
    meter.brake.unlink()
    assert live.status() == 0
    assert (summary(live.folder)["nodes"], summary(live.folder)["env_steps"]) == (2, meter.steps())
    episodes = sum(2 * (meter.steps_of(pid) // 2 // 5) for pid in meter.pids())  # of two environments each
    assert read_metrics(live.folder / "metrics.jsonl")[-1]["episodes"] == episodes


@pytest.mark.parametrize(
    ("endings", "received", "final"),
    [([75, 137, 0], [], 0), ([1], [], 1), ([143], [], 143), ([75], [15], 143), ([75, 75, 137], [], 1)],
)
def test_only_a_lost_node_brings_a_restart_and_not_for_ever(tmp_path, endings, received, final):
    assert restart_after_lost_nodes(lambda: endings.pop(0), RunFolder(tmp_path), received) == final
    assert not endings


def test_staged_scenes_are_read_from_a_copy_that_then_goes(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_TMPDIR", str(disk := tmp_path / "disk"))
    disk.mkdir()
    pack = tmp_path / "houses.h5"
    pack.write_bytes(HOUSES.read_bytes())
    config = hogwild.TrainConfig(scenes=str(pack), stage_scenes=True, mode="train")

    def stage_and_lose_the_original(scenes):
        local = staged(stack, scenes)
        pack.unlink()
        return local

    with ExitStack() as stack:
        assert prepare(Request.of(config), None, stage_and_lose_the_original).config.scenes == str(pack)
        assert [copy.read_bytes() for copy in disk.glob("*/*.h5")] == [HOUSES.read_bytes()]
    assert not list(disk.iterdir())
    with pytest.raises(InputError, match="Make a pack of it"):
        staged(ExitStack(), str(HOUSES.with_name("map.yaml")))
