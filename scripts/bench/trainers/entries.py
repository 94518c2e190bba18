"""Who races, and the settings that each may choose from."""

import json
import sys
from dataclasses import dataclass, field
from typing import Any

from common import SLIDING_TASK, command

from hogwild.processes.machine import usable_cores
from trainers.shared import SNAPSHOT

Settings = dict[str, Any]
CORES = usable_cores()
OUR_SNAPSHOT_SECONDS = 0.25  # its times are a tenth of the others'
THREADS: list[Settings] = [{"threads": CORES}, {"threads": 1}]


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    model: str  # ours of the same shape, in which its weights are scored
    module: str | None = None  # None for our own trainer
    flags: tuple[str, ...] = ()  # for our own trainer
    base: Settings = field(default_factory=dict)
    layouts: list[Settings] = field(
        default_factory=lambda: [{}]
    )  # ways to use the cores; the fastest is taken
    sweep: list[Settings] = field(
        default_factory=lambda: [{}]
    )  # changes to `base`; the best learner is taken
    snapshots: str = SNAPSHOT  # a pattern
    renamed: dict[str, str] = field(default_factory=dict)  # its weights' prefixes, and ours
    seeds: tuple[int, ...] = (0,)
    packages: str = ""  # installed apart from ours, as they pin an older numpy and gymnasium

    def command(self, settings: Settings, seed: int) -> list[str]:
        if self.module is None:
            saving = ("--save-seconds", OUR_SNAPSHOT_SECONDS, "--save-steps", 10**12, "--hang-seconds", 600)
            run = ("--mode", "train", "--run-dir", "run", "--seed", seed)
            return command("train", *run, *SLIDING_TASK, *saving, *self.flags, *settings.get("flags", ()))
        given = {"threads": 1, "model": self.model, "seed": seed, "sizes": None, "gamma": 0.99}
        given |= self.base | settings
        return [sys.executable, "-m", f"trainers.{self.module}", json.dumps(given)]


OURS = "run/checkpoints/latest.pt"
PPO = {"envs": 256, "rollout": 32, "epochs": 2, "minibatch": 2048, "lr": 3e-3, "entropy": 0.01}
PPO_SWEEP: list[Settings] = [{}, {"lr": 1e-3}, {"epochs": 4}, {"epochs": 1, "minibatch": 1024}]
THREE_SEEDS = (0, 1, 2)
# What made our own agent learn soonest: a smaller network and a nearer horizon. The others may take them too.
QUICK: Settings = {"sizes": [64, 32, 32], "gamma": 0.975}
QUICK_FLAGS = (
    "--steps 30000000 --network.widths 64 32 --network.memory 32 --a3c.gamma 0.975 --a3c.rollout-steps 12 "
    "--a3c.entropy-weight 0.01 --optimizer.beta1 0.66"
)
# The best that a search on the validation houses found for each of the two that are first to learn.
SPRINT_FLAGS = (
    "--steps 800000 --lr 0.009 --network.widths 64 32 --network.memory 32 --a3c.gamma 0.975 "
    "--a3c.rollout-steps 12 --a3c.gae-lambda 0.7 --a3c.value-lambda 0.85 --a3c.entropy-weight 0 "
    "--a3c.barrier-weight 0.003 --optimizer.beta1 0.66 --optimizer.beta2 0.95 --optimizer.max-norm 5"
)
PUFFER_SPRINT: Settings = {
    "envs": 512,
    "rollout": 16,
    "minibatch": 4096,
    "lr": 0.025,
    "config": {"vf_coef": 4, "max_grad_norm": 5},
}
WIDE: Settings = {"envs": 512, "rollout": 64, "minibatch": 4096}
ENTRIES = [
    Entry(
        name="hogwild",
        model="gru",
        snapshots=OURS,
        sweep=[{}, {"flags": QUICK_FLAGS.split()}, {"flags": SPRINT_FLAGS.split()}],
        seeds=THREE_SEEDS,
    ),
    Entry(name="hogwild-autograd", model="gru", snapshots=OURS, flags=("--no-fused",)),
    Entry(
        name="textbook-a3c",
        model="gru",
        module="textbook",
        base={"workers": CORES, "rollout": 20, "lr": 3e-4, "entropy": 0.01},
        sweep=[{}, {"lr": 1e-3}, {"lr": 1e-4}, {"rollout": 50}],
    ),
    Entry(
        name="sb3-a2c",
        model="mlp",
        module="baselines3",
        base={"algorithm": "a2c", "envs": 256, "rollout": 16, "lr": 3e-3, "entropy": 0.01},
        layouts=THREADS,
        sweep=[{}, {"lr": 1e-3}, {"rollout": 8}, {"envs": 128, "lr": 2e-3}],
    ),
    Entry(
        name="sb3-ppo",
        model="mlp",
        module="baselines3",
        base=PPO | {"algorithm": "ppo"},
        layouts=THREADS,
        sweep=PPO_SWEEP,
    ),
    Entry(
        name="sb3-recurrent-ppo",
        model="lstm",
        module="baselines3",
        base=PPO | {"algorithm": "recurrent-ppo"},
        layouts=THREADS,
        sweep=PPO_SWEEP,
    ),
    Entry(
        name="sample-factory",
        model="gru",
        module="appo",
        base=PPO | {"epochs": 1},
        layouts=[{"serial": False}, {"serial": True, "threads": CORES}],
        sweep=[{}, {"gamma": 0.975}, QUICK, QUICK | {"epochs": 2, "minibatch": 1024}],
        seeds=THREE_SEEDS,
        snapshots="run/checkpoint_p0/checkpoint_*.pth",
        renamed={
            "encoder.encoders.obs.mlp_head.": "encoder.",
            "core.core.": "core.",
            "action_parameterization.distribution_linear.": "heads.policy.",
        },
        packages="sample-factory==2.1.1 signal-slot-mp faster-fifo colorlog",
    ),
    Entry(
        name="pufferlib",
        model="lstm",
        module="puffer",
        base=PPO | {"epochs": 1, "optimizer": "muon", "lr": 0.015, "config": {}},
        layouts=THREADS,
        sweep=[WIDE, WIDE | {"gamma": 0.975}, WIDE | QUICK, QUICK, QUICK | PUFFER_SPRINT],
        seeds=THREE_SEEDS,
        packages="pufferlib==3.0.0 heavyball==1.7.2 gym==0.26.2 gym-notices pyro-ppl pyro-api opt-einsum "
        "tqdm rich-argparse",
    ),
]
