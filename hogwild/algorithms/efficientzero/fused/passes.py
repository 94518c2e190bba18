"""`Passes` through the kernels. A learned image encoder in front of them stays in torch."""

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.efficientzero.fused import kernels
from hogwild.algorithms.efficientzero.fused.stack import Stack
from hogwild.algorithms.efficientzero.networks import MlpNetworks
from hogwild.algorithms.efficientzero.passes import FEWEST_PAIRS, Course, Unrolled, as_tensors
from hogwild.engine.protocols import Observation
from hogwild.fused.lanes import LANES, aligned_zeros
from hogwild.networks.features import FixedFeatures


def can_fuse(networks: MlpNetworks) -> bool:
    return networks.prefix.size % LANES == 0 and networks.dynamics.norm.normalized_shape[0] % LANES == 0


class FusedPasses:
    def __init__(self, networks: MlpNetworks) -> None:
        self._features = networks.representation.features.eval()
        self._encoder = Stack(networks.representation.layers, self._features.size)
        self._latent = latent = self._encoder.outputs
        self._hidden = networks.prefix.size
        self._change = Stack(networks.dynamics.change, latent + networks.actions)
        self._norm = Stack([networks.dynamics.norm], latent)
        self._prediction = Stack(networks.prediction, latent)
        self._gates = Stack([networks.prefix.gates], latent + self._hidden)
        self._head = Stack(networks.prefix.head, self._hidden)
        self._projector = Stack(networks.consistency.projector, latent)
        self._predictor = Stack(networks.consistency.predictor, self._projector.outputs)
        self._stepping = (self._change, self._norm, self._gates, self._head)
        self.imagining = [layer for stack in (*self._stepping, self._prediction) for layer in stack.dense]
        self._dense = self._encoder.dense + self.imagining + self._projector.dense + self._predictor.dense
        self._one_hot = np.eye(networks.actions, dtype=np.float32)
        self._learned_features: Tensor | None = None
        self.load_weights()

    def load_weights(self) -> None:
        for layer in self._dense:
            layer.load_weights()

    def encode(self, observation: Observation, *, training: bool = False) -> np.ndarray:
        rows = self._encoder.rows(len(next(iter(observation.values()))))
        if isinstance(self._features, FixedFeatures):
            self._features.write(observation, self._encoder.input[rows])
        else:
            with torch.set_grad_enabled(training):
                self._learned_features = features = self._features(as_tensors(observation))
            self._encoder.input[rows, : self._features.size] = features.detach().numpy()
        return self._encoder.forward(rows)[:, : self._latent]

    def predict(self, latent: np.ndarray) -> np.ndarray:
        rows = self._prediction.rows(len(latent))
        self._prediction.input[rows, : self._latent] = latent
        return self._prediction.forward(rows)

    def unroll(self, course: Course, prefix_steps: int) -> Unrolled:
        steps, batch = course.actions.shape
        for stack in self._stepping:
            everything = stack.rows(steps * batch)
        self._course, self._prefix_steps = course, prefix_steps
        self._compares = np.count_nonzero(course.compared) >= FEWEST_PAIRS
        # First, since the backward pass needs the buffers as the imagined states leave them.
        real = self._project(self.encode(course.results)).copy() if self._compares else None

        latents = np.empty((steps + 1, batch, self._latent), np.float32)
        latents[0] = self.encode(course.observation, training=True)
        self._kept = []
        for step, actions in enumerate(course.actions):
            if step % prefix_steps == 0:
                hidden, cell = aligned_zeros(2, batch, self._hidden)
            rows, earlier_cell = slice(step * batch, (step + 1) * batch), cell.copy()
            latents[step + 1], hidden, gates = self._advance(rows, latents[step], actions, hidden, cell)
            self._kept.append((rows, gates, earlier_cell))

        cosines = np.zeros(np.count_nonzero(course.compared), np.float32)
        if real is not None:
            rows = self._predictor.rows(len(real))
            self._predictor.input[rows] = self._project(latents[1:][course.compared])
            guess = self._predictor.forward(rows)
            kernels.cosine(guess, real, cosines, self._predictor.d_output, self._predictor.outputs)
        return Unrolled(
            self.predict(latents.reshape(-1, self._latent)), self._head.forward(everything), cosines
        )

    def backward(self, gradients: Unrolled) -> None:
        (steps, batch), latent, size = self._course.actions.shape, self._latent, self._hidden
        d_latents = _back(self._prediction, gradients.predictions)[:, :latent].reshape(
            steps + 1, batch, latent
        )
        if self._compares:
            slopes = self._predictor.d_output[: len(gradients.cosines)] * gradients.cosines[:, None]
            d_latents[1:][self._course.compared] += _back(self._projector, _back(self._predictor, slopes))[
                :, :latent
            ]
        d_hidden = _back(self._head, gradients.prefixes)
        d_cell = aligned_zeros(batch, size)
        for step, (rows, gates, earlier_cell) in reversed(list(enumerate(self._kept))):
            kernels.lstm_backward(
                gates, earlier_cell, d_hidden[rows], d_cell, self._gates.d_output[rows], size
            )
            d_read = self._gates.backward(rows)
            if step % self._prefix_steps:
                d_hidden[rows.start - batch : rows.start, :size] += d_read[:, latent : latent + size]
            else:
                d_cell.fill(0)
            self._norm.d_output[rows, :latent] = (d_latents[step + 1] + d_read[:, :latent]) / 2
            self._change.d_output[rows] = d_sum = self._norm.backward(rows)
            d_latents[step] += d_sum[:, :latent] + self._change.backward(rows)[:, :latent]

        learned = self._learned_features
        trains_features = learned is not None and learned.requires_grad
        d_features = _back(self._encoder, d_latents[0], to_input=trains_features)
        if learned is not None and trains_features:
            learned.backward(torch.from_numpy(d_features[:, : self._features.size].copy()))
        for layer in self._dense:
            layer.store_gradients()

    def _advance(
        self, rows: slice, latent: np.ndarray, actions: np.ndarray, hidden: np.ndarray, cell: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The next state, the LSTM's next hidden state and its gates. `cell` is moved on in place."""
        width, size = self._latent, self._hidden
        given, read, shown = self._change.input[rows], self._gates.input[rows], self._head.input[rows]
        given[:, :width] = latent
        given[:, width : width + len(self._one_hot)] = self._one_hot[actions]
        np.add(self._change.forward(rows)[:, :width], latent, out=self._norm.input[rows, :width])
        read[:, :width] = latent = self._norm.forward(rows)[:, :width]
        read[:, width : width + size] = hidden
        gates = self._gates.forward(rows)
        kernels.lstm(gates, cell, shown, size)
        return latent, shown[:, :size], gates

    def _project(self, latent: np.ndarray) -> np.ndarray:
        rows = self._projector.rows(len(latent))
        self._projector.input[rows, : self._latent] = latent
        return self._projector.forward(rows)


def _back(stack: Stack, gradient: np.ndarray, *, to_input: bool = True) -> np.ndarray:
    rows, columns = gradient.shape
    stack.d_output[:rows, :columns] = gradient
    return stack.backward(slice(0, rows), to_input=to_input)
