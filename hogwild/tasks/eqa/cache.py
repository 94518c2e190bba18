"""Builds the questions, the encoder and the answerer when they are missing, and keeps them for next time.

A file is named by a hash of all that it is made from, so a change of settings never finds a stale one.
"""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from torch import nn

from hogwild.algorithms.common.fitting import repeatably, track
from hogwild.algorithms.imitation.loader import FEATURE_FILES
from hogwild.config.run import TrainConfig
from hogwild.networks.config import NetworkConfig
from hogwild.tasks.eqa.answerer import AnswerModels, train_answerer
from hogwild.tasks.eqa.config import EqaConfig
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.encoder import EncoderShape, FrameEncoder, pretrain_encoder
from hogwild.tasks.eqa.navigators import check_vocabulary
from hogwild.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.caching import HEX, evict, mark_used
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.eqa.demonstrations import QuestionSplit
from hogwild_envs.tasks.eqa.files import Companions, read_split, write_file, write_split
from hogwild_envs.tasks.eqa.generator import Quota, build_split
from hogwild_envs.tasks.eqa.questions import Vocabulary

log = logging.getLogger("hogwild")

VERSION = 1  # of the weight files, and of the way in which everything here is built
BODY = ("radius_m", "height_m", "forward_m", "turn_deg", "sliding")
WALKS = ("success_m", "min_episode_m", "max_episode_m")
CAMERA_SETTINGS = ("image_width", "image_height", "hfov_deg", "camera_height_m", "pitch_deg", "max_depth_m")
CACHE_BYTES = 4 * 2**30
CACHED = (
    f"questions-{HEX * 12}.h5",
    f"encoder-{HEX * 12}.pt",
    f"answerer-{HEX * 12}.pt",
    f"features-{HEX * 12}/{FEATURE_FILES}",
)

Network = TypeVar("Network", bound=nn.Module)


class EqaCache:
    """Holds only settings, so that it can be sent to a child."""

    def __init__(self, config: TrainConfig) -> None:
        self._scenes, self._sim, self._eqa = config.scenes, config.get(SimConfig), config.get(EqaConfig)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        self._folder = self._eqa.data or cache / "hogwild" / "eqa"
        channels = config.get(NetworkConfig).channels
        assert channels
        self.shape = EncoderShape(
            height=self._sim.image_height,
            width=self._sim.image_width,
            channels=channels,
            pooling=bool(self._eqa.pooling),
        )

    def read(self, path: Path) -> QuestionSplit:
        split = read_split(path, Companions(self._eqa.data_json, self._eqa.vocab_json))
        with errors_about(path):
            split.check_moves(self._sim)
        return split

    def questions(self, scenes: str | None, *key: str) -> QuestionSplit:
        """Another `key` gives other walks in the same houses."""
        library = open_scenes(scenes, split="test")
        indices = range(len(library))[: self._eqa.houses]
        quota = Quota(**{name: getattr(self._eqa, name) for name in Quota.__annotations__})
        houses = list(map(library.name, indices)), _stamps(library.paths())
        path = self._path(
            "questions", ".h5", houses, quota, self._values(BODY + WALKS + CAMERA_SETTINGS), *key
        )
        if path.exists():
            mark_used(path)
            try:
                return self.read(path)
            except InputError:
                log.warning("%s is damaged, and is built again", path)
        self._announce(f"questions about {len(indices):,} houses", path)
        write_split(path, build_split(library, indices, self._sim, quota, track, key))
        self._evict()
        return self.read(path)

    def training_split(self) -> QuestionSplit:
        split = self.read(self._eqa.train_file) if self._eqa.train_file else self.questions(self._scenes)
        check_vocabulary(split.vocabulary)
        return split

    def pretrained(self) -> tuple[FrameEncoder, Vocabulary]:
        split = self.training_split()
        return self._encoder(split), split.vocabulary

    def answerer(self) -> AnswerModels:
        split, steps = self.training_split(), self._eqa.answerer_steps
        assert steps

        def train() -> AnswerModels:
            return train_answerer(self._dataset(split), self._encoder(split), split.vocabulary, steps)

        key = self._encoder_key(split), split.vocabulary, steps
        return self._network(
            "answerer", key, lambda: AnswerModels(FrameEncoder(self.shape), split.vocabulary), train
        )

    def features_folder(self) -> Path:
        self._evict()
        return self._path(
            "features", "", _stamps(open_scenes(self._scenes).paths()), self._values(CAMERA_SETTINGS)
        )

    def _encoder(self, split: QuestionSplit) -> FrameEncoder:
        def train() -> FrameEncoder:
            assert self._eqa.encoder_steps
            return pretrain_encoder(self._dataset(split), self.shape, self._eqa.encoder_steps)

        return self._network("encoder", self._encoder_key(split), lambda: FrameEncoder(self.shape), train)

    def _encoder_key(self, split: QuestionSplit) -> object:
        walks = [
            (one.scene, one.question, one.answer, one.poses[-1].round(3).tolist())
            for one in split.demonstrations
        ]
        return walks, self.shape, self._values(CAMERA_SETTINGS), self._eqa.encoder_steps

    def _network(
        self, name: str, key: object, blank: Callable[[], Network], train: Callable[[], Network]
    ) -> Network:
        path = self._path(name, ".pt", key)
        if path.exists():
            mark_used(path)
            try:
                with repeatably():
                    network = blank()
                network.load_state_dict(read_tensors(path)["weights"])
                return network.eval()
            except (OSError, DamagedFile, RuntimeError, LookupError, TypeError):
                log.warning("%s is damaged, and is built again", path)
        self._announce(f"the {name}", path)
        network = train()
        write_file(path, tensor_bytes({"version": VERSION, "weights": network.state_dict()}))
        self._evict()
        return network.eval()

    def _dataset(self, split: QuestionSplit) -> EqaDataset:
        return EqaDataset(split.demonstrations, [self._scenes], self._sim)

    def _values(self, names: Sequence[str]) -> list[object]:
        return [getattr(self._sim, name) for name in names]

    def _path(self, name: str, suffix: str, *key: object) -> Path:
        return (
            self._folder / f"{name}-{hashlib.sha256(ascii((VERSION, key)).encode()).hexdigest()[:12]}{suffix}"
        )

    def _evict(self) -> None:
        """A folder that the user has named keeps everything."""
        if self._eqa.data is None:
            evict(self._folder, CACHED, limit_bytes=CACHE_BYTES)

    def _announce(self, what: str, path: Path) -> None:
        """Find out before minutes of work that it cannot be kept."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise InputError(
                f"Cannot write in {self._folder}: {error.strerror}. Give --eqa.data another folder."
            ) from None
        log.info("Building %s, once, as %s", what, path)


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    return sorted(
        (path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()
    )
