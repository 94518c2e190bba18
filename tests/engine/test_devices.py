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
    plain, twin = weights_after(tmp_path / "plain"), weights_after(tmp_path / "twin", device="cuda")
    torch.testing.assert_close(twin, plain, atol=5e-3, rtol=0)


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
