"""All that the agent works out before it chooses a move: what it sees, where it has been, and its answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.tasks.eqa.answerer import WIDTH, QuestionOnlyAnswerer
from hogwild.tasks.eqa.grounded import own_map, ways
from hogwild.tasks.eqa.grounded.answerer import SUMS, WalkAnswerer, answer_logits
from hogwild.tasks.eqa.grounded.grounding import CATEGORIES, CUES, EVIDENCE, ROOMS, ground, named
from hogwild.tasks.eqa.grounded.segmenter import CELL, Lens, Segmenter
from hogwild.tasks.eqa.grounded.words import MAX_ANSWERS, WordStore
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import ACTIONS
from hogwild_envs.sim.planning.frontiers import new_frontiers
from hogwild_envs.tasks.eqa.questions import as_text

FARTHEST_M = 1e6
WIDTHS = (2, WIDTH, MAX_ANSWERS, EVIDENCE, SUMS, own_map.MEMORY)


class Knowledge(NamedTuple):
    """Views of the columns of a state, which begins as zeros."""

    subject: Tensor  # the category and the room that the question names
    question: Tensor  # as the guesser reads it
    prior: Tensor  # the guesser's logits
    evidence: Tensor  # of the latest frame
    sums: Tensor  # the answerer's, over the frames so far
    map: Tensor

    @classmethod
    def of(cls, state: Tensor) -> "Knowledge":
        return cls(*state[:, : sum(WIDTHS)].split(list(WIDTHS), 1))


class Perception(nn.Module):
    """Only the answerer learns. No gradient reaches it from the navigator."""

    state_size = sum(WIDTHS)

    def __init__(self, lens: Lens, *, keeps_map: bool) -> None:
        super().__init__()
        self._lens, self._cell_rays = lens, lens.rays(CELL).reshape(-1, 3)
        self.segmenter, self.words, self.answerer = Segmenter(lens), WordStore(), WalkAnswerer()
        self.habitats = nn.Parameter(torch.zeros(CATEGORIES, ROOMS), requires_grad=False)
        self.guesser = QuestionOnlyAnswerer(MAX_ANSWERS).requires_grad_(False).eval()
        self.keeps_map = keeps_map
        self._spatial = ways.FEATURES if keeps_map else own_map.SENSED
        self.size = self._spatial + CUES + ROOMS + ACTIONS + 2

    def train(self, mode: bool = True) -> "Perception":
        return super().train(False)  # the frozen guesser has dropout

    @torch.no_grad()
    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        """The navigator's [B, size] features, and `state`, which is updated in place."""
        known, texts, previous = Knowledge.of(state), observation["question"], observation["previous_action"]
        if (is_first := ~known.prior.bool().any(1)).any():
            read = self.read([as_text(text) for text in texts[is_first].numpy(force=True)])
            known.subject[is_first], known.question[is_first], known.prior[is_first] = read

        # An episode that is over has a blank question, and costs nothing.
        is_playing, seen = texts[:, 0] != 0, previous.new_zeros(len(texts), self._spatial + CUES)
        if is_playing.any():
            rows = slice(None) if is_playing.all() else is_playing
            seen[rows] = self._take_in({name: part[rows] for name, part in observation.items()}, known, rows)
        # It is told where the target is usually found, and not what it is, so one habit serves all targets.
        habitat = self.habitats[known.subject[:, 0].long().clamp(min=0)]
        sureness = self.logits(known.sums, known.prior).softmax(1).amax(1, keepdim=True)
        return torch.cat([seen, habitat, previous, sureness, known.sums[:, :1].log1p() / 4], 1), state

    def logits(self, sums: Tensor, prior: Tensor) -> Tensor:
        return answer_logits(sums, prior, torch.from_numpy(self.words.read().classes).to(sums.device))

    def read(self, questions: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """The first three parts of `Knowledge`."""
        words, device = self.words.read(), self.habitats.device
        subjects = [
            [named(text, words.names.categories), named(text, words.names.rooms)] for text in questions
        ]
        reading = self.guesser.read(torch.from_numpy(words.vocabulary.encode(questions)).to(device))
        return torch.tensor(subjects, device=device).float(), *reading

    def walk_logits(self, question: str, rgb: np.ndarray, depth: np.ndarray) -> Tensor:
        """[1, answers], from the images of a whole walk."""
        subject, reading, prior = self.read([question])
        evidence = self._look(torch.from_numpy(rgb), self._lens.metres(depth), subject.repeat(len(rgb), 1))[0]
        votes = self.answerer(reading.expand(len(rgb), -1), torch.from_numpy(evidence))
        return self.logits(votes.sum(0, keepdim=True), prior)

    def _look(self, rgb: Tensor, depths_m: np.ndarray, subjects: Tensor) -> tuple[np.ndarray, ...]:
        cells = self.segmenter(rgb, torch.from_numpy(depths_m))
        chances = (head(cells).softmax(-1).numpy(force=True) for head in self.segmenter.heads)
        given = subjects.long().numpy(force=True), self.habitats.numpy(force=True)
        return ground(*chances, depths_m, self._cell_rays, *given)

    def _take_in(self, observation: Mapping[str, Tensor], known: Knowledge, rows: slice | Tensor) -> Tensor:
        depths_m = self._lens.metres(observation["depth"].numpy(force=True))
        evidence, cues, sightings = self._look(observation["rgb"], depths_m, known.subject[rows])
        ahead, right = observation["gps"].unbind(1)
        poses = torch.stack([ahead, -right, observation["compass"][:, 0]], 1).double().numpy(force=True)
        if not np.abs(poses).max() < FARTHEST_M:  # kernels do not check their indices
            raise InputError("Give `gps` in metres from the start, and `compass` in radians.")
        maps = np.ascontiguousarray(known.map[rows].numpy(force=True))
        spatial = np.zeros((len(maps), self._spatial), np.float32)
        # With scratch memory of its own, as threads may share the model.
        planner = own_map.new_surveyor(self._lens), new_frontiers(1, own_map.MAPPED_M)
        ways.remember(*planner, maps, poses, depths_m, sightings, spatial)
        found = maps, evidence, np.hstack([spatial, 2 * cues])
        known.map[rows], known.evidence[rows], seen = (
            torch.from_numpy(part).to(ahead.device) for part in found
        )
        known.sums[rows] += self.answerer(known.question[rows], known.evidence[rows])
        return seen
