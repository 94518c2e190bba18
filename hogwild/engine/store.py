"""The shared model, optimizer state and counters. The parent creates it; workers get a `Replica`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from hogwild.engine.protocols import Group
from hogwild.engine.soap import soap_size
from hogwild.engine.statistics import SharedStatistics, Statistic
from hogwild.processes.machine import check_shared_memory
from hogwild.processes.shared_memory import STRIDE, nameless_shared_memory
from hogwild_envs.errors import InputError

ALIGNMENT = 16  # elements; keeps every tensor, of any type, on its own boundary

# Counters of the whole run, a cache line each.
COUNTERS = ("env_steps", "updates", "gradients", "staleness")
ENV_STEPS, UPDATES, GRADIENTS, STALENESS = (i * STRIDE for i in range(len(COUNTERS)))
STEPS = 0  # then each group's count of optimizer steps, in a line of its own
# A gradient slot's header: how many gradients it holds, and the sum of the step counts at which their weights
# were pulled. The count is 0 when it is free, and -1 - w while worker w is emptying it.
GRADIENT_COUNT, PULLED_AT = 0, 1


class Store:
    """Flat shared buffers; the parent's model becomes a view of them.

    With `gradients_per_step` above 1 each worker also has a slot, where its gradients wait until
    some worker averages enough of them for one optimizer step. With `look_ahead`, workers pull the
    weights as they would be after so many repeats of the last step.
    """

    @nameless_shared_memory()
    def __init__(
        self,
        model: nn.Module,
        groups: Mapping[str, Group],
        *,
        workers: int = 1,
        gradients_per_step: int = 1,
        look_ahead: float = 0,
        replay: Any = None,
    ) -> None:
        self.layout = layout = FlatLayout.of(model, groups)
        self.optimizers = {name: group.optimizer for name, group in groups.items()}
        self.targets = {name: group.target for name, group in groups.items() if group.target}
        self.replay = replay
        # The group that is the whole model, if one is. Its metrics go without a prefix.
        self.main_group = next((name for name, group in groups.items() if not group.module), None)
        self.gradients_per_step, self.look_ahead = gradients_per_step, look_ahead
        slots = workers if gradients_per_step > 1 else 0
        self.soap_matrices = {
            name: layout.matrices(name, model) if optimizer.kind == "soap" else []
            for name, optimizer in self.optimizers.items()
        }
        soap_sizes = {name: soap_size(matrices) for name, matrices in self.soap_matrices.items()}
        copies = (
            3 + slots + bool(look_ahead)
        )  # of the model's size; the three are the weights and the moments
        check_shared_memory(4 * (copies * layout.size + 2 * sum(soap_sizes.values())) + layout.buffer_bytes)

        self.weights = _shared(layout.size)
        self.moments = _shared(2, layout.size)
        self.look_ahead_offset = _shared(layout.size if look_ahead else 0)  # added to the weights in a pull
        self.soap_state = {name: _shared(2, size) for name, size in soap_sizes.items()}
        self.buffers = _shared(layout.buffer_bytes, dtype=torch.uint8)
        self.buffer_version = _shared(1, dtype=torch.int64)  # how often the parent has rewritten them
        self.slots = _shared(slots, layout.size)
        self.slot_headers = _shared(len(groups), slots, STRIDE, dtype=torch.int64)
        self.counters = _shared((len(COUNTERS) + len(groups)) * STRIDE, dtype=torch.int64)
        self.worker_rows = _shared(workers, STRIDE, dtype=torch.int64)  # as `WorkerContext.shared_rows`
        self.time_progress = _shared(1, dtype=torch.float64)  # share of --minutes spent; the parent writes it
        self.pause_at = _shared(1, dtype=torch.int64)  # the steps at which workers wait for the parent, or 0
        self.statistics = SharedStatistics(model, workers)
        layout.bind(model, self.weights, self.buffers)
        model.share_memory()

    def group_counters(self, group: str) -> np.ndarray:
        start = (len(COUNTERS) + list(self.optimizers).index(group)) * STRIDE
        return self.counters.numpy()[start : start + STRIDE]

    def counts(self) -> dict[str, int]:
        return dict(zip(COUNTERS, self.counters.numpy()[::STRIDE].tolist(), strict=False))

    def is_paused(self) -> bool:
        return 0 < self.pause_at.numpy()[0] <= self.counters.numpy()[ENV_STEPS]

    def release(self, worker: int) -> None:
        """Free any slot that a dead worker was emptying."""
        counts = self.slot_headers.numpy()[..., GRADIENT_COUNT]
        counts[counts == -1 - worker] = 0

    def state_dict(self) -> dict[str, Any]:
        """Copies of the optimizer state, by parameter name, and of the counters."""
        optimizers = {
            group: {
                "steps": int(self.group_counters(group)[STEPS]),
                "rotation": self.soap_state[group].clone(),
                "moments": {
                    name: self.moments[:, part].clone() for name, part in self.layout.members(group).items()
                },
            }
            for group in self.optimizers
        }
        return {"optimizer": optimizers, "counters": self.counts()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for group in self.optimizers:
            saved = state["optimizer"][group]
            self.group_counters(group)[STEPS] = saved["steps"]
            self.soap_state[group][:] = saved["rotation"]
            for name, part in self.layout.members(group).items():
                self.moments[:, part] = saved["moments"][name]
        for index, name in enumerate(COUNTERS):
            self.counters[index * STRIDE] = state["counters"][name]


@dataclass(frozen=True)
class FlatLayout:
    """Where each tensor of a model lies in the flat buffers.

    Each group's parameters are contiguous. Then come each target's, in the same order, and then frozen ones.
    """

    parameters: dict[str, slice]  # in floats
    groups: dict[str, slice]
    targets: dict[str, slice]  # by the name of the group that each follows
    buffers: dict[str, slice]  # in bytes, as their types differ
    size: int
    buffer_bytes: int

    @classmethod
    def of(cls, model: nn.Module, groups: Mapping[str, Group]) -> FlatLayout:
        waiting = dict(model.named_parameters())
        for name, parameter in waiting.items():
            if parameter.dtype != torch.float32:
                raise InputError(f"Parameter {name} is {parameter.dtype}; the model must be float32.")
        parameters: dict[str, slice] = {}
        size = 0

        def place(names: list[str]) -> slice:
            nonlocal size
            start = size
            for name in names:
                count = waiting.pop(name).numel()
                parameters[name] = slice(size, size + count)
                size += _aligned(count)
            return slice(start, size)

        spans, names = {}, {}
        for label, group in groups.items():
            members = {id(p) for p in model.get_submodule(group.module).parameters() if p.requires_grad}
            names[label] = [name for name, p in waiting.items() if id(p) in members]
            spans[label] = place(names[label])
        targets = {
            label: place([group.target.module + name.removeprefix(group.module) for name in names[label]])
            for label, group in groups.items()
            if group.target
        }
        place(list(waiting))

        buffers, buffer_bytes = {}, 0
        saved = model.state_dict().keys()
        for name, buffer in model.named_buffers():
            if name in saved and not isinstance(model.get_submodule(name.rpartition(".")[0]), Statistic):
                buffers[name] = slice(buffer_bytes, buffer_bytes + buffer.nbytes)
                buffer_bytes += _aligned(buffer.nbytes)
        return cls(parameters, spans, targets, buffers, size, buffer_bytes)

    def members(self, group: str) -> dict[str, slice]:
        span = self.groups[group]
        return {name: part for name, part in self.parameters.items() if span.start <= part.start < span.stop}

    def matrices(self, group: str, model: nn.Module) -> list[tuple[int, int, int]]:
        """The offset within the group, rows and columns of each parameter with several dimensions."""
        start = self.groups[group].start
        found = [
            (part.start - start, model.get_parameter(name)) for name, part in self.members(group).items()
        ]
        return [(offset, len(weight), weight[0].numel()) for offset, weight in found if weight.ndim > 1]

    def bind(self, model: nn.Module, weights: torch.Tensor, buffers: torch.Tensor) -> None:
        """Move the model's values into the flat tensors and make its own tensors views of them."""
        for name, part in self.parameters.items():
            parameter = model.get_parameter(name)
            parameter.data = weights[part].view_as(parameter).copy_(parameter.detach())
        for name, part in self.buffers.items():
            buffer = model.get_buffer(name)
            buffer.data = buffers[part].view(buffer.dtype).view_as(buffer).copy_(buffer)


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _shared(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype).share_memory_()
