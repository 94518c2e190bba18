"""Extra terms of A3C's and PPO's loss."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import hogwild
from cli.commands import command
from hogwild.config.request import Request
from hogwild.engine.worker import WorkerLoop, WorkerPlan
from hogwild.metrics.collector import read_metrics
from hogwild.training.preparation import new_store, prepare


@dataclass(frozen=True, kw_only=True)
class EchoConfig(hogwild.Section):
    """Of a test's loss."""

    section = "echo"

    weight: float = hogwild.setting(1.0, "Its weight.", ge=0)


class Echo(hogwild.Loss):
    """Reads the observation back from the hidden state, and touches the outputs and values too."""

    Config = EchoConfig

    def __init__(self, context):
        super().__init__(context)
        self.head = nn.Linear(context.hidden_size, 4)

    def forward(self, batch):
        error = (
            (self.head(batch.hidden) - 3 * (10 * batch.observations["observation"][:-1]).tanh())
            .square()
            .mean()
        )
        return self.settings.weight * (error + 1e-2 * (batch.outputs[..., 0] + batch.values).square().mean())


class Unreduced(hogwild.Loss):
    def forward(self, batch):
        return batch.values


SMALL = {"task": "CartPole-v1", "num_processes": 0, "envs_per_worker": 4, "eval_episodes": 2}
ECHO = f"{__name__}:Echo"


def first_gradient(**settings):
    settings |= {"bfloat16": False} if settings["algo"] == "a3c" else {}
    setup = prepare(Request.of(SMALL | {"model": "gru", "mode": "train"} | settings), None)
    worker = WorkerLoop(
        WorkerPlan(algorithm=setup.algorithm, workers=1, seed=0, steps=1), new_store(setup), 0, 0, int
    )
    next(worker._learner.learn(worker._source.collect()))
    return {name: part.grad.clone() for name, part in worker._model.named_parameters()}


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_the_fused_path_gives_autograds_gradient_and_a_weight_of_zero_changes_nothing(algo):
    fused, slow = (first_gradient(algo=algo, losses=[Echo], fused=fused) for fused in (True, False))
    torch.testing.assert_close(fused, slow, atol=1e-4, rtol=1e-3)
    plain, off = first_gradient(algo=algo), first_gradient(algo=algo, losses=[Echo], echo={"weight": 0})
    torch.testing.assert_close(plain, {name: off[name] for name in plain})
    assert not torch.allclose(plain["core.weight_hh"], fused["core.weight_hh"], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "model"), [("a3c", "mlp"), ("ppo", "lstm")])
def test_a_loss_is_learned_saved_and_resumed_but_not_needed_for_scoring(tmp_path, algo, model):
    settings = SMALL | {
        "algo": algo,
        "model": model,
        "losses": [Echo],
        "echo": {"weight": 2.0},
        "eval_steps": 1000,
    }
    hogwild.train(settings, steps=8000, num_processes=1, run_dir=tmp_path)
    losses = [row["loss/echo"] for row in read_metrics(tmp_path / "metrics.jsonl") if "loss/echo" in row]
    assert losses[-1] < losses[0] / 2
    before = hogwild.load_model(tmp_path, losses=True).losses.echo
    assert before.settings.weight == 2 and not hasattr(hogwild.load_model(tmp_path), "losses")
    hogwild.train(run_dir=tmp_path, steps=8400)
    after = hogwild.load_model(tmp_path, losses=True).losses.echo
    assert 0 < (after.head.weight - before.head.weight).abs().max() < 0.02
    with pytest.raises(hogwild.InputError, match=r"--echo\.weight was 2"):
        hogwild.train(run_dir=tmp_path, echo={"weight": 3})
    code = "import hogwild, sys; hogwild.evaluate(sys.argv[1], episodes=1, num_processes=0)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, cwd="/")


@pytest.mark.slow
def test_a_checkpoint_goes_on_with_a_loss_or_without(tmp_path):
    for number, losses in enumerate([None, [Echo], None]):
        start = tmp_path / str(number - 1) if number else None
        summary = hogwild.train(
            SMALL, losses=losses, checkpoint=start, steps=64, run_dir=tmp_path / str(number)
        )
        assert summary["status"] == "finished"


@pytest.mark.slow
def test_a_losss_settings_are_flags_and_can_be_swept(capfd, tmp_path):
    flags = ["train", "--task", "CartPole-v1", "--losses", ECHO]
    assert "[echo]\nweight = 0.25" in command(capfd, *flags, "--echo.weight", 0.25, "--print-config")[1]
    assert "--echo.weight" in command(capfd, *flags, "--help", "echo")[1]
    sweep = [
        "submit",
        "--dry-run",
        "--sweep",
        "echo.weight=0.1,0.2",
        "--",
        *flags,
        "--run-dir",
        tmp_path / "a",
    ]
    status, out, _ = command(capfd, *sweep)
    assert status == 0 and "--echo.weight 0.2" in out


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"losses": [Unreduced]}, "returned a tensor of shape"),
        ({"losses": ["torch.nn:Linear"]}, "no subclass of hogwild.Loss"),
        ({"losses": [Echo], "algo": "dqn"}, "--losses has no effect"),
        ({"echo": {"weight": 1}}, "no setting 'echo.weight'"),
    ],
)
def test_slips_are_explained(tmp_path, settings, words):
    with pytest.raises(hogwild.InputError, match=words):
        hogwild.train(SMALL | settings, run_dir=tmp_path)
