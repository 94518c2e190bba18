"""The bases in which SOAP (Vyas et al., 2024) runs Adam.

Each weight matrix's gradient G is rotated into the eigenvectors of running averages of G Gᵀ and Gᵀ G.
Neighbouring depths and hidden units are strongly correlated, which Adam's scaling of single weights
cannot undo. The averages and bases are shared like the moments, with the same harmless races.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

BLOCK_ROWS = 64  # taller matrices are cut into blocks, since the cost grows with the cube of a side
# Other matrices are left to plain Adam: wider ones cost too much, and output heads learn worse when rotated.
FEWEST_ROWS, MOST_COLUMNS = 16, 512
AVERAGE_EVERY, AVERAGE_RATE = 2, 0.02
REFRESH_EVERY = 40
SETTLED_STEPS, SETTLED_STRIDE = 320, 4  # from then on the bases change slowly, and both come this much rarer
SAMPLE_STRIDE = 251  # so few of the shared numbers show whether another worker has found new bases

Matrices = Sequence[tuple[int, int, int]]  # offset in the group, rows, columns


def _blocks(matrices: Matrices) -> Iterator[tuple[int, int, int]]:
    for offset, rows, columns in matrices:
        if rows >= FEWEST_ROWS and columns <= MOST_COLUMNS:
            for first in range(0, rows, BLOCK_ROWS):
                yield offset + first * columns, min(BLOCK_ROWS, rows - first), columns


def soap_size(matrices: Matrices) -> int:
    return sum(rows**2 + columns**2 for _, rows, columns in _blocks(matrices))


@dataclass(frozen=True)
class _Block:
    span: slice
    shape: tuple[int, int]
    averages: tuple[np.ndarray, ...]  # these two are (left, right)
    bases: tuple[np.ndarray, ...]


class SoapBases:
    """`state` is [2, soap_size], shared, and starts as zeros: the averages, then the bases."""

    def __init__(self, matrices: Matrices, state: np.ndarray) -> None:
        # A private copy, so that a step is rotated back by the same bases that rotated it.
        self._shared_bases, self._bases = state[1], state[1].copy()
        self._blocks = []
        end = 0
        for offset, *shape in _blocks(matrices):
            averages, bases = [], []
            for side in shape:
                part = slice(end, end := end + side**2)
                averages.append(state[0, part].reshape(side, side))
                bases.append(self._bases[part].reshape(side, side))
            rows, columns = shape
            span = slice(offset, offset + rows * columns)
            self._blocks.append(_Block(span, (rows, columns), tuple(averages), tuple(bases)))

    def update(self, gradient: np.ndarray, momentum: np.ndarray, count: int) -> None:
        """Take in step `count`'s gradient. Now and then find new bases, and rotate `momentum` into them."""
        sample = self._shared_bases[::SAMPLE_STRIDE]
        if (sample != self._bases[::SAMPLE_STRIDE]).any():
            np.copyto(self._bases, self._shared_bases)
        # Often at first, while the averages still change quickly.
        stride = SETTLED_STRIDE if count > SETTLED_STEPS else 1
        refresh = (
            count % (stride * REFRESH_EVERY) == 0
            or count & (count - 1) == 0
            or not self._bases[:BLOCK_ROWS].any()
        )
        if refresh or count % (stride * AVERAGE_EVERY) == 0:
            for block in self._blocks:
                matrix = gradient[block.span].reshape(block.shape)
                for average, product in zip(
                    block.averages, (matrix @ matrix.T, matrix.T @ matrix), strict=True
                ):
                    average += AVERAGE_RATE * (product - average)
        if refresh:
            # Slow, so it comes before the shared momentum is read.
            found = [[np.linalg.eigh(average)[1] for average in block.averages] for block in self._blocks]
            rotated = momentum.copy()
            self.rotate_back(rotated)
            for block, vectors in zip(self._blocks, found, strict=True):
                for basis, new in zip(block.bases, vectors, strict=True):
                    # An eigenvector's sign is arbitrary. Keeping it spares a worker that has the old bases.
                    basis[:] = np.where((basis * new).sum(0) < 0, -new, new)
            self.rotate(rotated)
            np.copyto(momentum, rotated)
            np.copyto(self._shared_bases, self._bases)

    def rotate(self, flat: np.ndarray) -> None:
        for block in self._blocks:
            matrix, (left, right) = flat[block.span].reshape(block.shape), block.bases
            np.dot(left.T.dot(matrix), right, out=matrix)

    def rotate_back(self, flat: np.ndarray) -> None:
        for block in self._blocks:
            matrix, (left, right) = flat[block.span].reshape(block.shape), block.bases
            np.dot(left.dot(matrix), right.T, out=matrix)
