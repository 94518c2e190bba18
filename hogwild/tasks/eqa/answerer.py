"""Answer from the question and the last five frames, or from the question alone.

Both networks are trained once, on the ends of the expert's walks, and then frozen.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.algorithms.common.fitting import fit, fixed_seed_and_one_thread, track
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.encoder import FrameEncoder
from hogwild.tasks.eqa.navigators import QuestionEncoder, projection
from hogwild_envs.tasks.eqa.demonstrations import FRAMES, QuestionSplit, last_frames
from hogwild_envs.tasks.eqa.questions import Vocabulary

WIDTH = 128
DROPOUT = 0.2
BATCH, LR, DECAY = 64, 4e-3, 0.1


class Answerer(nn.Module):
    """The question weighs the frames, and then picks out of them what it asks for."""

    def __init__(self, features: int, answers: int) -> None:
        super().__init__()
        self.reader = QuestionEncoder(WIDTH, 0.0)
        self.image = nn.Sequential(nn.Dropout(DROPOUT), projection(features, WIDTH, DROPOUT))
        self.ages = nn.Parameter(torch.linspace(-3, 0, FRAMES))  # the last frame is likeliest to show it
        self.query, self.gate = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Sequential(projection(2 * WIDTH, WIDTH, DROPOUT), nn.Linear(WIDTH, answers))

    def forward(self, tokens: Tensor, features: Tensor) -> Tensor:
        """[B, Q] tokens and [B, FRAMES, F] features, oldest first, to [B, answers] logits."""
        question, images = self.reader(tokens), self.image(features)
        relevance = (images * self.query(question)[:, None]).sum(-1) / WIDTH**0.5 + self.ages
        attended = (relevance.softmax(1)[..., None] * images).sum(1)
        return self.head(torch.cat([attended * self.gate(question).sigmoid(), question], 1))


class QuestionOnlyAnswerer(nn.Module):
    """The baseline that sees nothing."""

    def __init__(self, answers: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            QuestionEncoder(WIDTH, 0.0), projection(WIDTH, WIDTH, DROPOUT), nn.Linear(WIDTH, answers)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens)

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The [B, WIDTH] encodings of the questions, and the logits."""
        encoded = self.layers[0](tokens)
        return encoded, self.layers[2](self.layers[1](encoded))

    def load_widened(self, other: "QuestionOnlyAnswerer", spare_logit: float) -> None:
        """Take the weights of one that has fewer answers."""
        weights = other.state_dict()
        spare = len(self.get_parameter("layers.2.bias")) - len(weights["layers.2.bias"])
        weights["layers.2.weight"] = functional.pad(weights["layers.2.weight"], (0, 0, 0, spare))
        weights["layers.2.bias"] = functional.pad(weights["layers.2.bias"], (0, spare), value=spare_logit)
        self.load_state_dict(weights)


class AnswerModels(nn.Module):
    """Answers for every navigator and baseline alike, so that their accuracies compare."""

    def __init__(self, encoder: FrameEncoder, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.encoder, self._vocabulary = encoder, vocabulary
        self.answerer = Answerer(encoder.size, len(vocabulary.answers))
        self.guesser = QuestionOnlyAnswerer(len(vocabulary.answers))

    @torch.no_grad()
    def answer(self, questions: Sequence[str], frames: np.ndarray) -> list[str]:
        features = torch.stack([self.encoder(torch.from_numpy(walk)) for walk in frames])
        return self._likeliest(self.answerer(self.tokens(questions), features))

    @torch.no_grad()
    def guess(self, questions: Sequence[str]) -> list[str]:
        return self._likeliest(self.guesser(self.tokens(questions)))

    def tokens(self, questions: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._vocabulary.encode(questions))

    def _likeliest(self, logits: Tensor) -> list[str]:
        return [self._vocabulary.answers[number] for number in logits.argmax(1).tolist()]


def train_answerer(
    dataset: EqaDataset, encoder: FrameEncoder, vocabulary: Vocabulary, steps: int
) -> AnswerModels:
    """Both networks learn from the same batches."""
    demos = dataset.demonstrations
    answers = torch.tensor([vocabulary.answers.index(demo.answer) for demo in demos])
    with fixed_seed_and_one_thread():
        features, model = _final_features(dataset, encoder), AnswerModels(encoder, vocabulary)
        tokens = model.tokens([demo.question for demo in demos])

        def loss() -> Tensor:
            rows = torch.randint(len(demos), (BATCH,))
            seen = features[rows, torch.randint(2, (BATCH,))].float()
            logits = torch.cat([model.answerer(tokens[rows], seen), model.guesser(tokens[rows])])
            return functional.cross_entropy(logits, answers[rows].repeat(2))

        fit(model, loss, "Training the answerer", steps=steps, lr=LR, decay=DECAY)
    return model


def train_guesser(split: QuestionSplit, steps: int) -> QuestionOnlyAnswerer:
    """As `train_answerer` trains its own, but without the frames that the other network needs."""
    demos, vocabulary = split.demonstrations, split.vocabulary
    answers = torch.tensor([vocabulary.answers.index(demo.answer) for demo in demos])
    tokens = torch.from_numpy(vocabulary.encode([demo.question for demo in demos]))
    with fixed_seed_and_one_thread():
        model = QuestionOnlyAnswerer(len(vocabulary.answers))

        def loss() -> Tensor:
            rows = torch.randint(len(demos), (BATCH,))
            return functional.cross_entropy(model(tokens[rows]), answers[rows])

        fit(model, loss, "Training the guesser", steps=steps, lr=LR, decay=DECAY)
    return model


def _final_features(dataset: EqaDataset, encoder: FrameEncoder) -> Tensor:
    """[N, 2, FRAMES, F]: each walk's last frames, as they are and mirrored, which changes no answer."""
    parts = []
    for walks in track(dataset.by_house(), "Looking at the answers"):
        poses = np.concatenate([demo.poses[last_frames(len(demo))] for demo in walks])
        frames = torch.from_numpy(dataset.frames(dataset.load_house(walks[0].scene), poses))
        both = [encoder(seen).view(len(walks), FRAMES, -1) for seen in (frames, frames.flip(2))]
        parts.append(torch.stack(both, 1).half())
    return torch.cat(parts)
