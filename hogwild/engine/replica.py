"""A worker's private copy of the model, and its lock-free traffic with the store."""

import math

import numpy as np
import torch
from torch import nn

from hogwild.engine.optimizers import gradient_norm
from hogwild.engine.protocols import WORKER_STEPS
from hogwild.engine.soap import SoapBases
from hogwild.engine.store import (
    ENV_STEPS,
    GRADIENT_COUNT,
    GRADIENTS,
    PULLED_AT,
    STALENESS,
    STEPS,
    UPDATES,
    Store,
)
from hogwild.metrics.telemetry import Telemetry
from hogwild.processes.shared_memory import atomic_add, fence, swap_if_equal
from hogwild_envs.jit import FAST_MATH, kernel


class Replica:
    """Makes `model`'s parameters, gradients and buffers views of private flat copies of the store's."""

    def __init__(self, store: Store, model: nn.Module, worker: int, telemetry: Telemetry) -> None:
        layout = store.layout
        weights, buffers = torch.zeros_like(store.weights), torch.zeros_like(store.buffers)
        layout.bind(model, weights, buffers)
        self._model, self._telemetry = model, telemetry
        self._private, self._shared = weights.numpy(), store.weights.numpy()
        self._private_buffers, self._shared_buffers = buffers.numpy(), store.buffers.numpy()
        self._buffers = {name: model.get_buffer(name) for name in layout.buffers}
        self._buffer_version = store.buffer_version.numpy()
        self._counters, self._own_row = store.counters.numpy(), store.worker_rows.numpy()[worker]
        self._groups = {name: _GroupReplica(store, name, model, worker, telemetry) for name in layout.groups}
        for group in self._groups.values():
            group.pulled_at = group.steps
        np.copyto(self._private, self._shared)
        self._pull_buffers()

    @property
    def env_steps(self) -> int:
        return int(self._counters[ENV_STEPS])

    def add_env_steps(self, count: int) -> None:
        atomic_add(self._counters, ENV_STEPS, count)
        self._own_row[WORKER_STEPS] += count

    def pull(self) -> None:
        """Copy the groups that have taken a step since the last pull, their targets, and the buffers."""
        with self._telemetry.stage("weight pull"):
            for group in self._groups.values():
                if group.pulled_at != group.steps:
                    group.pulled_at = group.steps
                    for span in group.spans:
                        self._private[span] = self._shared[span]
                    if group.look_ahead_offset.size:
                        self._private[group.spans[0]] += group.look_ahead_offset
            if self._buffers:
                self._pull_buffers()

    def _pull_buffers(self) -> None:
        """The version is read first, so that `push` can tell if the parent has rewritten them since."""
        self._pulled_version = int(self._buffer_version[0])
        fence()
        np.copyto(self._private_buffers, self._shared_buffers)

    def push(self, group: str, progress: float) -> bool:
        """Hand over the group's gradient and clear it. Returns False if it was refused as not finite."""
        if self._buffers_are_finite() and self._groups[group].push(progress):
            # The last writer wins, as summed changes could make a variance negative; but it must not
            # undo a merge with other nodes that it has not seen.
            if self._buffers and self._pulled_version == self._buffer_version[0]:
                np.copyto(self._shared_buffers, self._private_buffers)
            return True
        self._groups[group].clear()
        self._telemetry.count("non_finite/gradients")
        return False

    def _buffers_are_finite(self) -> bool:
        finite = True
        for name, view in self._buffers.items():
            current = self._model.get_buffer(name)
            if current is not view:  # the module assigned a new tensor in place of updating this one
                owner, _, attribute = name.rpartition(".")
                setattr(self._model.get_submodule(owner), attribute, view.copy_(current.detach()))
            finite &= bool(np.isfinite(view.detach().numpy()).all())
        return finite


class _GroupReplica:
    """One group's private gradient, and the two ways in which it reaches the shared weights.

    In plain Hogwild, each gradient is one optimizer step. With `gradients_per_step` above 1, it is posted
    in this worker's slot, and whichever worker finds enough of them waiting takes a step on their average.
    Nothing is held during that step, so a worker that loses its core then keeps no other waiting.
    """

    def __init__(self, store: Store, name: str, model: nn.Module, worker: int, telemetry: Telemetry) -> None:
        span = store.layout.groups[name]
        self._optimizer = store.optimizers[name]
        self._weights = store.weights.numpy()[span]
        self.look_ahead_offset = store.look_ahead_offset.numpy()[span]  # empty without --look-ahead
        self._look_ahead = np.float32(store.look_ahead)
        self._target = store.targets.get(name)
        # What a pull copies: the group's weights, and then its target's.
        self.spans = [span, store.layout.targets[name]] if self._target else [span]
        self._target_weights = store.weights.numpy()[self.spans[-1]]
        self._moments = (store.moments.numpy()[0, span], store.moments.numpy()[1, span])
        self._soap = SoapBases(store.soap_matrices[name], store.soap_state[name].numpy())
        self._run_counters, self._counters = store.counters.numpy(), store.group_counters(name)
        self._worker, self._telemetry = worker, telemetry
        self._metric_prefix = "" if len(store.optimizers) == 1 or name == store.main_group else f"{name}/"
        self.pulled_at = 0  # the group's step count at the last pull

        gradient = torch.zeros(span.stop - span.start)
        self._gradient = gradient.numpy()
        self._optimizer.compile_aside(self._gradient)
        self._views = []
        for member, part in store.layout.members(name).items():
            parameter = model.get_parameter(member)
            parameter.grad = gradient[part.start - span.start : part.stop - span.start].view_as(parameter)
            self._views.append((parameter, parameter.grad))

        self._gradients_per_step = store.gradients_per_step
        if self._gradients_per_step > 1:
            self._slots = store.slots.numpy()[:, span]
            self._headers = store.slot_headers.numpy()[list(store.optimizers).index(name)]
            self._backlog = np.zeros_like(self._gradient)  # the sum of those that this worker holds
            self._backlog_count = self._backlog_pulled_at = 0

    @property
    def steps(self) -> int:
        return int(self._counters[STEPS])

    def clear(self) -> None:
        self._restore_gradient_views()
        self._gradient.fill(0)

    def push(self, progress: float) -> bool:
        """Returns False, and changes nothing, if the gradient is not finite."""
        averages = self._gradients_per_step > 1
        with self._telemetry.stage("gradient push"):
            self._restore_gradient_views()
            norm = gradient_norm(self._gradient)
            if not math.isfinite(norm):
                return False
            count, pulled_at = self._average() if averages else (1, self.pulled_at)
        with self._telemetry.stage("optimizer step"):
            if count:
                self._step(gradient_norm(self._gradient) if averages else norm, count, pulled_at, progress)
            self._gradient.fill(0)
        return True

    def _restore_gradient_views(self) -> None:
        """`zero_grad()` drops the views, and the next backward pass then makes tensors of its own."""
        for parameter, view in self._views:
            if parameter.grad is not view:
                if parameter.grad is None:
                    view.zero_()
                else:
                    view.copy_(parameter.grad.to_dense())
                parameter.grad = view

    def _average(self) -> tuple[int, int]:
        """If enough gradients are waiting, replace this one with their mean. Otherwise post it.

        Returns how many that mean has, or 0, and the sum of the step counts at their pulls.
        """
        self._backlog += self._gradient
        self._backlog_count += 1
        self._backlog_pulled_at += self.pulled_at
        self._take(self._worker)
        waiting = self._headers[:, GRADIENT_COUNT].clip(0)
        if waiting.sum() + self._backlog_count >= self._gradients_per_step:
            posted = np.flatnonzero(waiting)
            for worker in posted[
                np.argsort(self._headers[posted, PULLED_AT] / waiting[posted])
            ]:  # oldest first
                if self._backlog_count < self._gradients_per_step:
                    self._take(worker)
        count, pulled_at, header = self._backlog_count, self._backlog_pulled_at, self._headers[self._worker]
        if count >= self._gradients_per_step:
            np.divide(self._backlog, count, out=self._gradient)
        elif atomic_add(header, GRADIENT_COUNT, 0) == 0:  # adding 0 is an atomic read
            np.copyto(self._slots[self._worker], self._backlog)
            header[PULLED_AT] = pulled_at
            atomic_add(header, GRADIENT_COUNT, count)
            count = 0
        else:  # another worker is still emptying the slot
            return 0, 0
        self._backlog.fill(0)
        self._backlog_count = self._backlog_pulled_at = 0
        return count, pulled_at

    def _take(self, worker: int) -> None:
        """Move a slot's gradients to the backlog, unless another worker gets them first."""
        header, mark = self._headers[worker], -1 - self._worker
        count = int(header[GRADIENT_COUNT])
        if count > 0 and swap_if_equal(header, GRADIENT_COUNT, count, mark):
            self._backlog += self._slots[worker]
            self._backlog_count += count
            self._backlog_pulled_at += int(header[PULLED_AT])
            swap_if_equal(header, GRADIENT_COUNT, mark, 0)

    def _step(self, norm: float, gradients: int, pulled_at: int, progress: float) -> None:
        """One optimizer step on the shared weights, with the mean of so many `gradients`.

        `pulled_at` is the sum of the step counts at which their weights were pulled, for the staleness.
        """
        count = atomic_add(self._counters, STEPS, 1)
        # Looking ahead needs this step's own move, without those that others make in the meantime.
        before = self._weights.copy() if self.look_ahead_offset.size else None
        weights = self._weights if before is None else before.copy()
        self._optimizer.step(
            weights,
            self._moments,
            self._gradient,
            norm=norm,
            count=count,
            progress=progress,
            soap=self._soap,
        )
        if before is not None:
            weights -= before
            self._weights += weights
            np.multiply(weights, self._look_ahead, out=self.look_ahead_offset)
        if self._target and count % self._target.every == 0:
            with self._telemetry.stage("target update"):
                _blend(self._target_weights, self._weights, self._target.rate)
        staleness = (count - 1) * gradients - pulled_at
        atomic_add(self._run_counters, UPDATES, 1)
        atomic_add(self._run_counters, GRADIENTS, gradients)
        atomic_add(self._run_counters, STALENESS, staleness)
        self._telemetry.mean(f"{self._metric_prefix}staleness", staleness / gradients)
        self._telemetry.mean(f"{self._metric_prefix}gradient_norm", norm)
        self._telemetry.mean(f"{self._metric_prefix}lr", self._optimizer.lr_at(progress, count))


@kernel(fastmath=FAST_MATH)
def _blend(target: np.ndarray, weights: np.ndarray, rate: float) -> None:
    for i in range(target.size):
        target[i] = np.float32(1 - rate) * target[i] + np.float32(rate) * weights[i]
