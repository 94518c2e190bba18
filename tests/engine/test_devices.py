"""Without a GPU, the CPU plays the device: the twin is still a separate model, with the same traffic."""

import pytest
import torch
from torch import nn

import hogwild
from hogwild import builders
from hogwild.engine import devices
from hogwild.runs.trained import load_trained
from hogwild_envs.errors import InputError

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def weights_after(run, **settings):
    short = {"task": "CartPole-v1", "model": "gru", "steps": 1024, "num_processes": 0, "mode": "train"}
    hogwild.train(run_dir=run, fused=False, **short, **settings)
    return load_trained(run).model.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_a_copy_on_a_device_learns_exactly_what_the_local_model_would(tmp_path, monkeypatch, algo):
    plain = weights_after(tmp_path / "plain", algo=algo)
    monkeypatch.setattr(builders, "gpus_for", lambda device: ["cpu"])
    torch.testing.assert_close(weights_after(tmp_path / "twin", algo=algo, device="cuda"), plain)


@pytest.mark.slow
@needs_gpu
def test_a_gpu_learns_what_the_cpu_would(tmp_path):
    sgd = {"optimizer": {"kind": "sgd"}, "lr": 1e-2}  # the adaptive ones magnify differences in rounding
    plain = weights_after(tmp_path / "plain", **sgd)
    torch.testing.assert_close(
        weights_after(tmp_path / "twin", device="cuda", **sgd), plain, atol=1e-4, rtol=0
    )


EXPLORE = {"task": "explore", "sim": {"max_steps": 16}}
UNUSUAL_RUNS = {
    "worker processes": {"num_processes": 2},
    "cnn": {"sensors": ("rgb", "depth", "semantic")},
    "resnet": {"sensors": ("rgb", "depth"), "network": {"encoder": "resnet"}},
    "velocity": {"sim": {"control": "velocity"}},
    "curiosity": EXPLORE | {"reward": "curiosity"},
    "novelty": EXPLORE | {"reward": "novelty", "algo": "ppo"},
    "gaussian": {"task": "Pendulum-v1", "algo": "ppo"},
    "masks": {"task": "Taxi-v4"},
    "atari": {"task": "ALE/Pong-v5"},
}


@pytest.mark.slow
@needs_gpu
@pytest.mark.parametrize("name", UNUSUAL_RUNS)
def test_each_kind_of_network_trains_on_a_gpu(tmp_path, name):
    short = {"steps": 1024, "envs_per_worker": 4, "num_processes": 0, "mode": "train", "device": "cuda"}
    summary = hogwild.train(short | UNUSUAL_RUNS[name], run_dir=tmp_path)
    assert summary["updates"] > 0
    assert all(weights.isfinite().all() for weights in load_trained(tmp_path).model.parameters())


def test_only_outermost_calls_move_their_arguments(monkeypatch):
    model, crossings = nn.Sequential(nn.Linear(2, 3), nn.ReLU()), []
    monkeypatch.setattr(devices, "moved", lambda value, device: crossings.append(device.type) or value)
    devices._ArgumentMover(model, torch.device("cuda"))
    with pytest.raises(RuntimeError):
        model(torch.zeros(5))
    crossings.clear()
    model(torch.zeros(2))
    model[0](torch.zeros(2))
    assert crossings == ["cuda", "cpu"] * 2


def test_nested_arguments_are_moved():
    parts, number = devices.moved([{"a": (torch.zeros(1),)}, 3], torch.device("meta"))
    assert parts["a"][0].is_meta and number == 3


def test_gpus_are_listed_for_workers_to_take_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices.gpus_for("cuda") == ["cuda:0", "cuda:1"] and devices.gpus_for("cuda:1") == ["cuda:1"]
    with pytest.raises(InputError, match="one of cuda:0, cuda:1"):
        devices.gpus_for("cuda:2")


@pytest.mark.slow
def test_cuda_without_a_gpu_is_refused_before_a_run_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match=r"needs a GPU.*Leave out --device"):
        hogwild.train(device="cuda", num_processes=0, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
