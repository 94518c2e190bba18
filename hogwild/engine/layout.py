"""Where each tensor of a model lies in the flat buffers."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from hogwild.engine.protocols import Group
from hogwild_envs.errors import InputError

ALIGNMENT = 16  # elements; keeps every tensor, of any type, on its own boundary


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Layout:
    """Each group's parameters are contiguous, then each target's, in the same order, then frozen ones."""

    parameters: dict[str, slice]  # in floats
    groups: dict[str, slice]
    targets: dict[str, slice]  # by the name of the group that each follows
    buffers: dict[str, slice]  # in bytes, as their types differ
    size: int
    buffer_bytes: int

    @classmethod
    def of(cls, model: nn.Module, groups: Mapping[str, Group]) -> "Layout":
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
            if name in saved:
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
