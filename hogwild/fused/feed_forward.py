"""The passes of the actor-critic without a memory. They are always in float32."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.fused.layers import gradient_of
from hogwild.fused.stack import (
    Dense,
    PassMemory,
    build_stack,
    dense,
    multiply,
    multiply_backward,
    run_stack,
    run_stack_backward,
)
from hogwild.networks.actor_critic import SCALE_PACE, FeedForwardActorCritic
from hogwild.processes.compiling import compile_aside
from hogwild_envs.sim.bundle import Bundle, Singles, lean_kernel


@dataclass(frozen=True, eq=False)
class FeedForward(Bundle):
    batch: int
    block_rows: int
    actor: Any  # these two are Stacks
    critic: Any
    policy: Dense
    value: Dense  # before its scale, for one block
    value_scale: Singles  # [1]


class FeedForwardPasses:
    """Between a `FusedNetwork`'s buffers."""

    state_size = 0

    def __init__(
        self,
        model: FeedForwardActorCritic,
        room: PassMemory,
        features: np.ndarray,
        learned_features: int,
        outputs: np.ndarray,
        d_outputs: np.ndarray,
    ) -> None:
        actor, of_actor = build_stack(model.actor, features, learned_features, room)
        critic, of_critic = build_stack(model.critic, features, learned_features, room)
        policy = room.packed(*model.heads.policy_parts())
        value = room.packed((model.heads.value.weight, model.heads.value.bias))
        self.linears, self._log_scale = [*of_actor, *of_critic, policy, value], model.log_value_scale
        self.states_before = self.states_after = np.zeros((len(features), 0), np.float32)
        self.hidden, self.forward = actor.y, forward
        self.buffers = FeedForward(
            batch=room.batch,
            block_rows=len(actor.dy),
            actor=actor,
            critic=critic,
            policy=dense(policy, actor.y, outputs, d_outputs),
            value=dense(value, critic.y, room.for_one_block(1), room.for_one_block(1)),
            value_scale=np.ones(1, np.float32),
        )
        compile_aside(_backward, self.buffers, 0, features)

    def load_weights(self) -> None:
        for layer in self.linears:
            layer.load_weights()
        self.buffers.value_scale[0] = math.exp(min(SCALE_PACE * self._log_scale.item(), 88))

    def backward(self, ended: np.ndarray, d_hidden: np.ndarray) -> np.ndarray:
        """Returns the gradient of the learned features."""
        d_log_scale = _backward(self.buffers, ended.size, d_hidden)
        for layer in self.linears:
            layer.store_gradients()
        if self._log_scale.requires_grad:
            gradient_of(self._log_scale)[...] = SCALE_PACE * d_log_scale
        return self.buffers.actor.d_input + self.buffers.critic.d_input


@lean_kernel
def forward(net: FeedForward, first: int, end: int, rows: int, ended: np.ndarray) -> None:
    """Steps `first` to `end`, from their features. The last has `rows` rows."""
    outputs, column, total = net.policy.y, net.policy.outputs, (end - 1) * net.batch + rows
    for start in range(first * net.batch, total, net.block_rows):
        stop = min(start + net.block_rows, total)
        run_stack(net.actor, start, stop, None)
        multiply(net.policy, net.actor.y[start:stop], outputs[start:], None)
        run_stack(net.critic, start, stop, None)
        multiply(net.value, net.critic.y[start:stop], net.value.y, None)
        for i in range(stop - start):
            outputs[start + i, column] = net.value_scale[0] * net.value.y[i, 0]


@lean_kernel
def _backward(net: FeedForward, total: int, d_extra: np.ndarray) -> float:
    """Returns the gradient of the scale's logarithm. `d_extra`, for the actor's result, may be empty."""
    outputs, d_outputs, column, d_log_scale = net.policy.y, net.policy.dy, net.policy.outputs, 0.0
    for start in range(0, total, net.block_rows):
        stop = min(start + net.block_rows, total)
        multiply_backward(net.policy, net.actor.y[start:stop], d_outputs[start:], net.actor.dy, None)
        for i in range(stop - start):
            for j in range(d_extra.shape[1]):
                net.actor.dy[i, j] += d_extra[start + i, j]
            net.value.dy[i, 0] = net.value_scale[0] * d_outputs[start + i, column]
            d_log_scale += outputs[start + i, column] * d_outputs[start + i, column]
        run_stack_backward(net.actor, start, stop, None)
        multiply_backward(net.value, net.critic.y[start:stop], net.value.dy, net.critic.dy, None)
        run_stack_backward(net.critic, start, stop, None)
    return d_log_scale
