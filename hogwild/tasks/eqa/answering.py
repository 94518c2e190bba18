"""The answerer and the question-only baseline, trained on the ends of the expert's walks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.algorithms.common.fitting import fit, repeatably, track
from hogwild.tasks.eqa.course import EqaCourse
from hogwild.tasks.eqa.networks.answerer import Answerer, Guesser
from hogwild.tasks.eqa.networks.encoder import FrameEncoder
from hogwild_envs.tasks.eqa.demonstrations import FRAMES, last_frames
from hogwild_envs.tasks.eqa.vocabulary import Vocabulary

BATCH = 64


class Respondent(nn.Module):
    """Answers for every navigator and baseline alike, so that their accuracies compare."""

    def __init__(self, encoder: FrameEncoder, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.encoder, self._vocabulary = encoder, vocabulary
        self.answerer = Answerer(encoder.size, len(vocabulary.answers))
        self.guesser = Guesser(len(vocabulary.answers))

    @torch.no_grad()
    def answer(self, questions: Sequence[str], frames: np.ndarray) -> list[str]:
        features = torch.stack([self.encoder(torch.from_numpy(walk)) for walk in frames])
        return self._spoken(self.answerer(self.tokens(questions), features))

    @torch.no_grad()
    def guess(self, questions: Sequence[str]) -> list[str]:
        return self._spoken(self.guesser(self.tokens(questions)))

    def tokens(self, questions: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._vocabulary.encode(questions))

    def _spoken(self, logits: Tensor) -> list[str]:
        return [self._vocabulary.answers[number] for number in logits.argmax(1).tolist()]


def train_respondent(
    course: EqaCourse, encoder: FrameEncoder, vocabulary: Vocabulary, steps: int
) -> Respondent:
    """Both networks learn from the same batches."""
    shown = course.demonstrations
    answers = torch.tensor([vocabulary.answers.index(one.answer) for one in shown])
    with repeatably():
        features, model = _endings(course, encoder), Respondent(encoder, vocabulary)
        tokens = model.tokens([one.question for one in shown])

        def loss() -> Tensor:
            rows = torch.randint(len(shown), (BATCH,))
            seen = features[rows, torch.randint(2, (BATCH,))].float()
            logits = torch.cat([model.answerer(tokens[rows], seen), model.guesser(tokens[rows])])
            return functional.cross_entropy(logits, answers[rows].repeat(2))

        fit(model, loss, "Training the answerer", steps=steps, lr=4e-3, decay=0.1)
    return model


def _endings(course: EqaCourse, encoder: FrameEncoder) -> Tensor:
    """[N, 2, FRAMES, F]: each walk's last frames, as they are and mirrored, which changes no answer."""
    parts = []
    for walks in track(course.by_house(), "Looking at the answers"):
        poses = np.concatenate([shown.poses[last_frames(len(shown))] for shown in walks])
        frames = torch.from_numpy(course.frames(course.load_house(walks[0].scene), poses))
        both = [encoder(seen).view(len(walks), FRAMES, -1) for seen in (frames, frames.flip(2))]
        parts.append(torch.stack(both, 1).half())
    return torch.cat(parts)
