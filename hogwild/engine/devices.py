"""`--device`: any algorithm, with each worker's model on a GPU and the shared one still on the CPU."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hogwild.engine.protocols import (
    Algorithm,
    Experience,
    Group,
    Learner,
    Source,
    WorkerContext,
)
from hogwild.metrics.telemetry import Telemetry
from hogwild_envs.errors import InputError


def gpus_for(device: str) -> list[str]:
    """The GPUs that workers take in turn; none for the CPU."""
    if device == "cpu":
        return []
    count = torch.cuda.device_count()
    if not count:
        cause = "no CUDA GPU is visible" if torch.version.cuda else "this torch was built without CUDA"
        raise InputError(f"--device {device} needs a GPU, and {cause}. Leave out --device to use the CPU.")
    gpus = [f"cuda:{index}" for index in range(count)]
    if device != "cuda" and device not in gpus:
        raise InputError(f"There is no --device {device}; choose cuda or one of {', '.join(gpus)}.")
    return gpus if device == "cuda" else [device]


class OnDevices(Algorithm):
    """`algorithm` must give its model CPU tensors through calls of modules, and not use the fused path."""

    def __init__(self, algorithm: Algorithm, devices: list[str]) -> None:
        self.algorithm, self.devices = algorithm, devices
        self.steps_per_epoch = algorithm.steps_per_epoch

    def build_model(self) -> nn.Module:
        return self.algorithm.build_model()

    def groups(self) -> Mapping[str, Group]:
        return self.algorithm.groups()

    def build_replay(self, model: nn.Module, workers: int) -> Any:
        return self.algorithm.build_replay(model, workers)

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[Source, Learner]:
        device = torch.device(self.devices[context.index % len(self.devices)])
        if device.type == "cuda":
            torch.cuda.set_device(device)  # or it may open a context on the first GPU too
        device_model = copy.deepcopy(model).to(device)
        _ArgumentMover(device_model, device)
        source, learner = self.algorithm.build_worker(device_model, context)
        worker = _DeviceWorker(model, device_model, source, learner, self.groups(), context.telemetry)
        return worker, worker


class _ArgumentMover:
    """Moves the arguments of each outermost call of a module to the device, and its results back."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._device, self._depth = device, 0
        for module in model.modules():
            module.register_forward_pre_hook(self._enter, with_kwargs=True)
            module.register_forward_hook(self._leave, always_call=True)

    def _enter(self, module: nn.Module, arguments: Any, keywords: Any) -> Any:
        self._depth += 1
        return moved((arguments, keywords), self._device) if self._depth == 1 else None

    def _leave(self, module: nn.Module, arguments: Any, result: Any) -> Any:
        self._depth -= 1
        return None if self._depth else moved(result, torch.device("cpu"))


def moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, Mapping):
        return {name: moved(part, device) for name, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [moved(part, device) for part in value]
        return getattr(value, "_make", type(value))(parts)  # a named tuple takes its parts another way
    return value


@dataclass(frozen=True)
class _DeviceWorker:
    """Copies the weights to the device after each pull, and gradients and buffers back before each push."""

    model: nn.Module
    device_model: nn.Module
    source: Source
    learner: Learner
    groups: Mapping[str, Group]
    telemetry: Telemetry

    def collect(self) -> Experience:
        self._send_weights()
        return self.source.collect()

    def close(self) -> None:
        self.source.close()

    def learn(self, experience: Any) -> Iterator[str]:
        for group in self.learner.learn(experience):
            self._fetch_gradients(self.groups[group].module)
            yield group
            self._send_weights()

    def _send_weights(self) -> None:
        targets = tuple(f"{group.target.module}." for group in self.groups.values() if group.target)
        with self.telemetry.stage("device transfer"), torch.no_grad():
            for (name, parameter), on_device in zip(
                self.model.named_parameters(), self.device_model.parameters(), strict=True
            ):
                if parameter.requires_grad or name.startswith(targets):  # the rest went with the first copy
                    on_device.copy_(parameter)
            for buffer, device_buffer in zip(self.model.buffers(), self.device_model.buffers(), strict=True):
                device_buffer.copy_(buffer)

    def _fetch_gradients(self, module: str) -> None:
        ours, theirs = (model.get_submodule(module).parameters() for model in (self.model, self.device_model))
        with self.telemetry.stage("device transfer"), torch.no_grad():
            for parameter, on_device in zip(ours, theirs, strict=True):
                parameter.grad = None if on_device.grad is None else on_device.grad.cpu()
                on_device.grad = None
            for buffer, device_buffer in zip(self.model.buffers(), self.device_model.buffers(), strict=True):
                buffer.copy_(device_buffer)
