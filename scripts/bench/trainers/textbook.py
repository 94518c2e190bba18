"""The stated baseline: A3C as Mnih et al. (2016) give it, with one environment a worker and eager torch."""

import os
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, multiprocessing

from trainers.shared import FeatureEnvs, Snapshots, new_model, read_settings

GAMMA, VALUE_WEIGHT, MAX_NORM = 0.99, 0.5, 0.5


def shared_adam(model: Any, lr: float) -> torch.optim.Adam:
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    for parameter in model.parameters():
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        state = moments | {"step": torch.zeros(())}
        optimizer.state[parameter] = {name: tensor.share_memory_() for name, tensor in state.items()}
    return optimizer


def work(index: int, settings: SimpleNamespace, shared: Any, optimizer: Any, steps: Tensor) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(settings.seed * settings.workers + index)
    model, envs = new_model("gru"), FeatureEnvs(1, (index, settings.workers))
    model.features = torch.nn.Identity()
    snapshots = Snapshots(shared.state_dict)
    observation, state = envs.reset(seed=settings.seed)[0], torch.zeros(1, model.state_size)
    while os.getppid() == settings.parent:
        model.load_state_dict(shared.state_dict())
        state, taken = state.detach(), []
        for _ in range(settings.rollout):
            logits, value, state = model(torch.from_numpy(observation), state)
            logs = logits[0].log_softmax(0)
            chances = logs.exp()
            action = chances.detach().multinomial(1)
            observation, reward, terminated, truncated, info = envs.step(action.numpy())
            taken.append((logs[action], -(chances * logs).sum(), value, float(reward[0])))
            if ended := terminated[0] or truncated[0]:
                break
        with torch.no_grad():
            last = info["final_obs"][0][None] if truncated[0] else observation
            target = model(torch.from_numpy(last), state)[1] * (not terminated[0])
        loss = torch.zeros(1)
        for log_chance, entropy, value, reward in reversed(taken):
            target = reward + GAMMA * target
            error = target - value
            loss = (
                loss - log_chance * error.detach() + VALUE_WEIGHT * error**2 / 2 - settings.entropy * entropy
            )
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM)
        for theirs, ours in zip(shared.parameters(), model.parameters(), strict=True):
            theirs.grad = ours.grad
        optimizer.step()
        state = torch.zeros_like(state) if ended else state
        steps[index] += len(taken)
        if index == 0:
            snapshots.offer(int(steps.sum()))


if __name__ == "__main__":
    chosen = read_settings()
    chosen.parent, common = os.getpid(), new_model("gru").share_memory()
    counts = torch.zeros(chosen.workers, dtype=torch.int64).share_memory_()
    multiprocessing.spawn(work, (chosen, common, shared_adam(common, chosen.lr), counts), chosen.workers)
