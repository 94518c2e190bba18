"""A worker's share of the demonstrations, a window of houses at a time, with a cache of frame features."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hogwild.algorithms.common.demonstrations import DemonstrationDataset, RecordedWalk
from hogwild.algorithms.imitation.batches import FEATURE_TYPE, EncodedWalk
from hogwild.engine.protocols import WorkerContext
from hogwild_envs.caching import HEX, mark_used
from hogwild_envs.files import write_atomically

FEATURES_VERSION = 1
FEATURE_FILES = f"v*-{HEX * 20}/{HEX * 20}.npy"  # as a glob, within the folder of a `FeatureFiles`


def share_of(demonstrations: Sequence[RecordedWalk], worker: int, workers: int) -> Sequence[RecordedWalk]:
    """The shares never change, so each worker's cache stays of use, and together they cover all once."""
    count = len(demonstrations)
    return demonstrations[worker * count // workers : (worker + 1) * count // workers]


class FeatureFiles:
    """Frame features on disk, a file for each walk, for later runs with the same encoder.

    A file that cannot be read or written is computed again.
    """

    def __init__(self, folder: Path, encoder: nn.Module) -> None:
        weights = b"".join(weight.cpu().numpy().tobytes() for weight in encoder.state_dict().values())
        self._folder = folder / f"v{FEATURES_VERSION}-{_digest(weights)}"

    def read(self, demo: RecordedWalk) -> np.ndarray | None:
        mark_used(path := self._path(demo))
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        return None

    def write(self, demo: RecordedWalk, features: np.ndarray) -> None:
        content = io.BytesIO()
        np.save(content, features)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path(demo), content.getvalue())

    def _path(self, demo: RecordedWalk) -> Path:
        return self._folder / f"{_digest(ascii(demo.scene).encode() + demo.poses.tobytes())}.npy"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class DemonstrationLoader:
    """Encodes a worker's share of the demonstrations, and serves them in batches.

    The cache fills once and evicts nothing: every epoch reads everything, so no entry is worth less. The
    order of the batches depends on the seed alone, and a house is loaded only for a walk that is not cached.
    """

    def __init__(
        self,
        dataset: DemonstrationDataset,
        encoder: nn.Module,
        context: WorkerContext,
        *,
        window: int,
        cache_bytes: float,
        disk: FeatureFiles | None = None,
    ) -> None:
        self._dataset, self._encoder, self._context = dataset, encoder, context
        self._window, self._limit_bytes, self._disk = window, cache_bytes, disk
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self.demonstrations = share_of(dataset.demonstrations, context.index, context.count)
        by_house: dict[str, list[RecordedWalk]] = {}
        for demo in self.demonstrations:
            by_house.setdefault(demo.scene, []).append(demo)
        self._by_house = list(by_house.values())
        self._cache: dict[RecordedWalk, np.ndarray] = {}
        self._bytes = 0
        context.telemetry.before_report(self._record)

    def epoch(self, batch_size: int) -> Iterator[list[EncodedWalk]]:
        order = self._random.permutation(len(self._by_house))
        for start in range(0, len(order), self._window):
            houses: dict[str, Any] = {}
            waiting = [
                demo for house in order[start : start + self._window] for demo in self._by_house[house]
            ]
            for batch in self._in_batches(waiting, batch_size):
                yield [self._encoded(demo, houses) for demo in batch]

    def _in_batches(self, waiting: list[RecordedWalk], size: int) -> list[list[RecordedWalk]]:
        """Walks of roughly one length go together, which saves most of the padding."""
        lengths = np.array([len(demo.actions) for demo in waiting]) * self._random.uniform(
            0.8, 1.2, len(waiting)
        )
        batches = np.array_split(lengths.argsort(), -(-len(waiting) // size))
        return [[waiting[i] for i in batches[number]] for number in self._random.permutation(len(batches))]

    def _encoded(self, demo: RecordedWalk, houses: dict[str, Any]) -> EncodedWalk:
        if (features := self._cache.get(demo)) is None:
            features = self._fetch(demo, houses)
            if self._bytes + features.nbytes <= self._limit_bytes:
                self._cache[demo] = features
                self._bytes += features.nbytes
        else:
            self._context.telemetry.count("cache/hits")
        return EncodedWalk(demo.question, features, demo.actions, demo.actions)

    def _fetch(self, demo: RecordedWalk, houses: dict[str, Any]) -> np.ndarray:
        if self._disk is None:
            return self._encode(demo, houses)
        if (features := self._disk.read(demo)) is None:
            features = self._encode(demo, houses)
            self._disk.write(demo, features)
        return features

    def _encode(self, demo: RecordedWalk, houses: dict[str, Any]) -> np.ndarray:
        """One walk at a time, since rounding may depend on what else is in a batch."""
        telemetry = self._context.telemetry
        self._context.heartbeat()
        if demo.scene not in houses:
            with telemetry.stage("scene load"):
                houses[demo.scene] = self._dataset.load_house(demo.scene)
            telemetry.count("cache/loads")
        with telemetry.stage("simulation"):
            frames = self._dataset.frames(houses[demo.scene], demo.poses)
        with telemetry.stage("encoding"), torch.no_grad():
            return self._encoder(torch.from_numpy(frames)).numpy().astype(FEATURE_TYPE)

    def _record(self) -> None:
        level = self._context.telemetry.level
        level("cache/cached_episodes", len(self._cache))
        level("cache/total_episodes", len(self.demonstrations))
        level("cache/bytes", self._bytes)
