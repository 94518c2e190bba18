"""Builds the questions, the encoder and the answerer when they are missing, and keeps them for next time.

A file is named by a hash of all that it is made from, so a change of settings never finds a stale one.
The hash is of the `repr` of those things, so renaming a class or a field in a key makes users build again.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch import nn

from hogwild.algorithms.common.fitting import fixed_seed_and_one_thread, track
from hogwild.algorithms.imitation.loader import FEATURE_FILES
from hogwild.tasks.eqa.answerer import AnswerModels, QuestionOnlyAnswerer, train_answerer, train_guesser
from hogwild.tasks.eqa.config import EqaConfig
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.encoder import EncoderShape, FrameEncoder, pretrain_encoder
from hogwild.tasks.eqa.grounded.agent import Pretrained
from hogwild.tasks.eqa.grounded.pretraining import Recogniser, pretrain_recogniser
from hogwild.tasks.eqa.grounded.segmenter import Lens
from hogwild.tasks.eqa.grounded.words import Words, check_answers
from hogwild.tasks.eqa.navigators import check_vocabulary
from hogwild.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.caching import HEX, evict, mark_used, user_cache_folder
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.eqa.config import QuestionsConfig
from hogwild_envs.tasks.eqa.demonstrations import QuestionSplit
from hogwild_envs.tasks.eqa.generator import build_questions
from hogwild_envs.tasks.eqa.question_files import CompanionFiles, read_questions, write_file, write_questions
from hogwild_envs.tasks.eqa.questions import Vocabulary

log = logging.getLogger("hogwild")

VERSION = 1  # of the weight files, and of the way in which everything here is built
CACHE_BYTES = 4 * 2**30
CACHED = (
    f"questions-{HEX * 12}.h5",
    f"encoder-{HEX * 12}.pt",
    f"answerer-{HEX * 12}.pt",
    f"segmenter-{HEX * 12}.pt",
    f"guesser-{HEX * 12}.pt",
    f"features-{HEX * 12}/{FEATURE_FILES}",
)

_Module = TypeVar("_Module", bound=nn.Module)


class QuestionCache:
    """Holds only settings, so that it can be sent to a child."""

    def __init__(self, eqa: EqaConfig, sim: SimConfig) -> None:
        self._eqa, self._sim = eqa, sim
        self._folder = eqa.data or user_cache_folder() / "eqa"

    def read(self, path: Path) -> QuestionSplit:
        split = read_questions(path, CompanionFiles(self._eqa.data_json, self._eqa.vocab_json))
        with errors_about(path):
            split.check_moves(self._sim)
        return split

    def questions(self, scenes: str | None, *key: str) -> QuestionSplit:
        """Another `key` gives other walks in the same houses."""
        library = open_scenes(scenes, split="test")
        names = [library.name(index) for index in range(len(library))[: self._eqa.houses]]
        houses, sim = (names, _stamps(library.paths())), _walking_key(self._sim) + _camera_key(self._sim)
        path = self._path("questions", ".h5", houses, _QuestionsKey(self._eqa), sim, *key)
        if path.exists():
            mark_used(path)
            try:
                return self.read(path)
            except InputError:
                log.warning("%s is damaged, and is built again", path)
        self._announce(f"questions about {len(names):,} houses", path)
        write_questions(path, build_questions(library, self._sim, self._eqa, track, key))
        self._evict()
        return self.read(path)

    def _path(self, name: str, suffix: str, *key: object) -> Path:
        digest = hashlib.sha256(ascii((VERSION, key)).encode()).hexdigest()
        return self._folder / f"{name}-{digest[:12]}{suffix}"

    def _evict(self) -> None:
        """A folder that the user has named keeps everything."""
        if self._eqa.data is None:
            evict(self._folder, CACHED, limit_bytes=CACHE_BYTES)

    def _announce(self, what: str, path: Path) -> None:
        """Also finds out, before minutes of work, if the result cannot be kept."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise InputError(
                f"Cannot write in {self._folder}: {error.strerror}. Give --eqa.data another folder."
            ) from None
        log.info("Building %s, once, as %s", what, path)


class EqaCache(QuestionCache):
    """Adds what is made from the training questions in `scenes`: the frozen networks, and frame features."""

    def __init__(self, eqa: EqaConfig, sim: SimConfig, scenes: str | None, channels: tuple[int, ...]) -> None:
        super().__init__(eqa, sim)
        self._scenes = scenes
        self.shape = EncoderShape(
            height=sim.image_height, width=sim.image_width, channels=channels, pooling=eqa.pooling
        )

    def training_split(self) -> QuestionSplit:
        split = self.read(self._eqa.train_file) if self._eqa.train_file else self.questions(self._scenes)
        check_vocabulary(split.vocabulary)
        return split

    def pretrained(self) -> tuple[FrameEncoder, Vocabulary]:
        split = self.training_split()
        return self._encoder(split), split.vocabulary

    def answerer(self) -> AnswerModels:
        split, steps = self.training_split(), self._eqa.answerer_steps
        return self._network(
            "answerer",
            key=(self._encoder_key(split), split.vocabulary, steps),
            blank=lambda: AnswerModels(FrameEncoder(self.shape), split.vocabulary),
            train=lambda: train_answerer(self._dataset(split), self._encoder(split), split.vocabulary, steps),
        )

    def grounding(self) -> Pretrained:
        """The frozen parts of the grounded agent."""
        split, lens, eqa = self.training_split(), Lens(self._sim), self._eqa
        check_answers(split.vocabulary)
        recogniser = self._network(
            "segmenter",
            key=(_walks_key(split), _camera_key(self._sim), self._sim.min_depth_m, eqa.segmenter_steps),
            blank=lambda: Recogniser(lens),
            train=lambda: pretrain_recogniser(self._dataset(split), lens, eqa.segmenter_steps),
        )
        guesser = self._network(
            "guesser",
            key=(_walks_key(split), split.vocabulary, eqa.answerer_steps),
            blank=lambda: QuestionOnlyAnswerer(len(split.vocabulary.answers)),
            train=lambda: train_guesser(split, eqa.answerer_steps),
        )
        words = Words(split.vocabulary, recogniser.words.read().names)
        return Pretrained(recogniser.segmenter, recogniser.habitats, guesser, words)

    def features_folder(self) -> Path:
        self._evict()
        return self._path("features", "", _stamps(open_scenes(self._scenes).paths()), _camera_key(self._sim))

    def _encoder(self, split: QuestionSplit) -> FrameEncoder:
        return self._network(
            "encoder",
            key=self._encoder_key(split),
            blank=lambda: FrameEncoder(self.shape),
            train=lambda: pretrain_encoder(self._dataset(split), self.shape, self._eqa.encoder_steps),
        )

    def _encoder_key(self, split: QuestionSplit) -> object:
        return _walks_key(split), self.shape, _camera_key(self._sim), self._eqa.encoder_steps

    def _network(
        self, name: str, *, key: object, blank: Callable[[], _Module], train: Callable[[], _Module]
    ) -> _Module:
        path = self._path(name, ".pt", key)
        if path.exists():
            mark_used(path)
            try:
                with fixed_seed_and_one_thread():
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


@dataclass(frozen=True)
class _QuestionsKey:
    """The settings that choose the questions, spelt as the names of users' files require."""

    config: QuestionsConfig

    def __repr__(self) -> str:
        config = self.config
        return (
            f"Quota(questions_per_house={config.questions_per_house}, "
            f"min_occurrences={config.min_occurrences}, min_entropy={config.min_entropy})"
        )


def _walks_key(split: QuestionSplit) -> list[object]:
    return [
        (demo.scene, demo.question, demo.answer, demo.poses[-1].round(3).tolist())
        for demo in split.demonstrations
    ]


def _walking_key(sim: SimConfig) -> list[object]:
    body = [sim.radius_m, sim.height_m, sim.forward_m, sim.turn_deg, sim.sliding]
    return [*body, sim.success_m, sim.min_episode_m, sim.max_episode_m]


def _camera_key(sim: SimConfig) -> list[object]:
    return [
        sim.image_width,
        sim.image_height,
        sim.hfov_deg,
        sim.camera_height_m,
        sim.pitch_deg,
        sim.max_depth_m,
    ]


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    return sorted(
        (path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()
    )
