"""The passes of the actor-critic with a GRU. Only the state's own product has to go a step at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild.fused.elementwise import gru, gru_backward
from hogwild.fused.layers import add_weight_gradient, linear
from hogwild.fused.matmul import LANES, load, padded, store
from hogwild.fused.rounded import ROWS_MULTIPLE, room_for_factors
from hogwild.fused.stack import (
    ONE_STEP,
    Dense,
    PassMemory,
    build_stack,
    dense,
    multiply,
    multiply_backward,
    run_stack,
    run_stack_backward,
)
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.processes.compiling import compile_aside
from hogwild_envs.sim.bundle import Bundle, SingleRows, lean_kernel


@dataclass(frozen=True, eq=False)
class Recurrent(Bundle):
    batch: int
    block_steps: int
    encoder: Any  # a Stack
    from_input: Dense  # these two are the GRU's products, whose results are kept for one block only
    from_state: Dense
    heads: Dense
    gates: SingleRows
    d_hidden: SingleRows  # for one block
    direct: SingleRows  # for one step: the state's gradient, by each of its two routes
    through_gates: SingleRows
    pairs: Any  # None unless products are rounded


class RecurrentPasses:
    """Between a `FusedNetwork`'s buffers."""

    def __init__(
        self,
        model: RecurrentActorCritic,
        room: PassMemory,
        features: np.ndarray,
        learned_features: int,
        outputs: np.ndarray,
        d_outputs: np.ndarray,
        *,
        bfloat16: bool,
    ) -> None:
        core, heads, memory = model.core, model.heads, model.state_size
        bfloat16 = bfloat16 and room.batch % ROWS_MULTIPLE == 0
        encoder, self.linears = build_stack(model.encoder, features, learned_features, room, rounds=bfloat16)
        self.linears += [
            from_input := room.packed((core.weight_ih, core.bias_ih), rounds=bfloat16),
            from_state := room.packed((core.weight_hh, core.bias_hh), rounds=bfloat16),
            both_heads := room.packed(*heads.policy_parts(), (heads.value.weight, heads.value.bias)),
        ]
        self.states_before, self.states_after = room.for_all_rows(memory), room.for_all_rows(memory)
        self.hidden, self.state_size = self.states_after, memory
        sums = [room.for_one_block(3 * memory) for _ in range(4)]
        widest = max(max(layer.inputs, layer.outputs) for layer in self.linears)
        self.forward = forward
        pairs = room_for_factors(len(sums[0]), widest) if bfloat16 else None
        self.buffers = Recurrent(
            batch=room.batch,
            block_steps=room.block_steps,
            encoder=encoder,
            from_input=dense(from_input, encoder.y, *sums[:2]),
            from_state=dense(from_state, self.states_before, *sums[2:]),
            heads=dense(both_heads, self.states_after, outputs, d_outputs),
            gates=room.for_all_rows(4 * memory),
            d_hidden=room.for_one_block(memory),
            direct=room.zeros(room.batch, padded(memory)),
            through_gates=room.zeros(room.batch, padded(memory)),
            pairs=pairs if pairs and len(pairs[0]) else None,
        )
        compile_aside(_backward, self.buffers, ONE_STEP, features)

    def load_weights(self) -> None:
        for layer in self.linears:
            layer.load_weights()

    def backward(self, ended: np.ndarray, d_hidden: np.ndarray) -> np.ndarray:
        """Returns the gradient of the learned features."""
        self.buffers.direct.fill(0)
        self.buffers.through_gates.fill(0)
        _backward(self.buffers, ended, d_hidden)
        for layer in self.linears:
            layer.store_gradients()
        return self.buffers.encoder.d_input


@lean_kernel
def carry(hidden: np.ndarray, state: np.ndarray, ended: np.ndarray) -> None:
    """Copy `hidden` to `state`, with zeros in the rows that `ended`."""
    for i in range(len(ended)):
        for j in range(0, state.shape[1], LANES):
            if ended[i]:
                store(state, i, j, 0.0)
            else:
                store(state, i, j, load(hidden, i, j))


@lean_kernel
def forward(net: Recurrent, first: int, end: int, rows: int, ended: np.ndarray) -> None:
    """Steps `first` to `end`, from their features and the state before the first. The last has `rows` rows.

    The state is cleared after the steps that `ended`.
    """
    batch, memory, pairs = net.batch, net.from_state.inputs, net.pairs
    states, hidden, from_state = net.from_state.x, net.heads.x, net.from_state.y
    for block in range(first, end, net.block_steps):
        start, stop = block * batch, min((block + net.block_steps) * batch, (end - 1) * batch + rows)
        run_stack(net.encoder, start, stop, pairs)
        multiply(net.from_input, net.encoder.y[start:stop], net.from_input.y, pairs)
        for low in range(start, stop, batch):
            high = min(low + batch, stop)
            state, from_input = states[low:high], net.from_input.y[low - start : high - start]
            if low > first * batch:
                carry(hidden[low - batch :], state, ended[low // batch - 1])
            multiply(net.from_state, state, from_state, pairs)
            gru(from_input, from_state, state, net.gates[low:], hidden[low:], memory)
        multiply(net.heads, hidden[start:stop], net.heads.y[start:], pairs)


@lean_kernel
def _backward(net: Recurrent, ended: np.ndarray, d_extra: np.ndarray) -> None:
    """No gradient flows from a step into one that `ended`. `d_extra`, for the hidden rows, may be empty."""
    batch, memory, pairs = net.batch, net.from_state.inputs, net.pairs
    from_input, from_state, d_hidden = net.from_input, net.from_state, net.d_hidden
    for end in range(len(ended), 0, -net.block_steps):
        first = max(0, end - net.block_steps)
        start, stop = first * batch, end * batch
        multiply_backward(net.heads, net.heads.x[start:stop], net.heads.dy[start:], d_hidden, pairs)
        for i in range(stop - start if len(d_extra) else 0):
            for j in range(0, memory, LANES):
                store(d_hidden, i, j, load(d_hidden, i, j) + load(d_extra, start + i, j))
        for t in range(end - 1, first - 1, -1):
            low, place = t * batch, (t - first) * batch
            d_step, d_sums = d_hidden[place:], from_state.dy[place : place + batch]
            for i in range(batch):
                carried = 0.0 if ended[t, i] else 1.0
                for j in range(0, memory, LANES):
                    from_later = load(net.direct, i, j) + load(net.through_gates, i, j)
                    store(d_step, i, j, load(d_step, i, j) + carried * from_later)
            gates, state = net.gates[low : low + batch], from_state.x[low:]
            gru_backward(gates, state, d_step, from_input.dy[place:], d_sums, net.direct, memory)
            linear(d_sums, from_state.transposed, net.through_gates, 3 * memory, memory, pairs)
        states = from_state.x[start:stop]
        add_weight_gradient(states, from_state.dy, from_state.gradients, memory, 3 * memory, pairs)
        multiply_backward(from_input, net.encoder.y[start:stop], from_input.dy, net.encoder.dy, pairs)
        run_stack_backward(net.encoder, start, stop, pairs)
