"""`--model grounded`: a frozen segmenter, a map and an answerer, around a small recurrent navigator."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.engine.protocols import ModelWithPolicy
from hogwild.networks.actor_critic import ModelPolicy, RecurrentActorCritic, Step
from hogwild.networks.config import NetworkConfig
from hogwild.networks.distributions import Distribution
from hogwild.networks.features import FlatFeatures
from hogwild.networks.pretrained import PretrainedModule
from hogwild.tasks.eqa.answerer import WIDTH, QuestionOnlyAnswerer
from hogwild.tasks.eqa.grounded import own_map
from hogwild.tasks.eqa.grounded.answerer import SUMS, WalkAnswerer, answer_logits
from hogwild.tasks.eqa.grounded.grounding import CATEGORIES, CUES, EVIDENCE, ROOMS, ground, named
from hogwild.tasks.eqa.grounded.segmenter import CELL, Lens, Segmenter
from hogwild.tasks.eqa.grounded.words import MAX_ANSWERS, Words, WordStore
from hogwild_envs.sim.body import ACTIONS, STOP
from hogwild_envs.tasks.eqa.questions import as_text

EMBEDDING = 16  # of the category that a question names
STOP_BIAS = -3.0  # a new policy that stopped one step in four would see nothing
NEVER = -30.0  # the logit of an answer that does not exist


class Pretrained(NamedTuple):
    segmenter: Segmenter
    habitats: Tensor
    guesser: QuestionOnlyAnswerer
    words: Words


class State(NamedTuple):
    """The columns of the recurrent state. Only the last has a gradient."""

    subject: Tensor  # the category and the room that the question names
    question: Tensor  # as the guesser reads it
    prior: Tensor  # the guesser's logits
    evidence: Tensor  # of the latest frame
    sums: Tensor  # the answerer's, over the frames so far
    map: Tensor
    navigator: Tensor


class GroundedAgent(PretrainedModule, ModelWithPolicy):
    """It sees `rgb`, `depth`, `gps`, `compass` and the question. `pretrained` is called for a new run."""

    def __init__(
        self,
        lens: Lens,
        network: NetworkConfig,
        distribution: Distribution,
        *,
        keeps_map: bool,
        pretrained: Callable[[], Pretrained],
    ) -> None:
        super().__init__()
        self.lens, self._distribution, self._pretrained = lens, distribution, pretrained
        self._pixel_rays, self._cell_rays = lens.rays(), lens.rays(CELL).reshape(-1, 3)
        self.segmenter, self.words = Segmenter(lens), WordStore()
        self.habitats = nn.Parameter(torch.zeros(CATEGORIES, ROOMS), requires_grad=False)
        self.guesser = QuestionOnlyAnswerer(MAX_ANSWERS).requires_grad_(False)
        self.answerer, self.subjects = WalkAnswerer(), nn.Embedding(1 + CATEGORIES, EMBEDDING)
        nn.init.normal_(self.subjects.weight, std=0.3)
        self._spatial = own_map.SENSED + own_map.REMEMBERED * keeps_map
        inputs = FlatFeatures({"all": (self._spatial + CUES + EMBEDDING + ACTIONS + 2,)})
        self.navigator = RecurrentActorCritic(
            inputs, distribution, widths=network.widths, memory=network.memory
        )
        with torch.no_grad():
            self.navigator.heads.policy.bias[STOP] = STOP_BIAS
        self._widths = [2, WIDTH, MAX_ANSWERS, EVIDENCE, SUMS, own_map.MEMORY, network.memory]
        self.state_size = sum(self._widths)

    def load_pretrained(self) -> None:
        segmenter, habitats, guesser, words = self._pretrained()
        self.segmenter.load_state_dict(segmenter.state_dict())
        self.habitats.copy_(habitats)
        self.words.write(words)
        self.guesser.load_widened(guesser, NEVER)

    def train(self, mode: bool = True) -> "GroundedAgent":
        super().train(mode)
        self.guesser.eval()  # it is frozen, so it has no dropout
        return self

    def own_policy(self, *, greedy: bool) -> "GroundedPolicy":
        return GroundedPolicy(self, self._distribution, greedy=greedy)

    def parts(self, state: Tensor) -> State:
        return State(*state.split(self._widths, -1))

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        memory = state[:, -self._widths[-1] :]
        with torch.no_grad():
            known = state.clone()
            inputs = self._perceive(observation, self.parts(known))
        subject = self.subjects(known[:, 0].long() + 1)
        logits, value, memory = self.navigator({"all": torch.cat([inputs, subject], 1)}, memory)
        return logits, value, torch.cat([known[:, : -memory.shape[1]], memory], 1)

    def logits(self, sums: Tensor, prior: Tensor) -> Tensor:
        return answer_logits(sums, prior, torch.tensor(self.words.read().classes, device=sums.device))

    def read(self, questions: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """The first three parts of the state."""
        words, device = self.words.read(), self.habitats.device
        subjects = [
            [named(text, words.names.categories), named(text, words.names.rooms)] for text in questions
        ]
        reading = self.guesser.read(torch.from_numpy(words.vocabulary.encode(questions)).to(device))
        return torch.tensor(subjects, device=device).float(), *reading

    def look(self, rgb: Tensor, depths_m: np.ndarray, subjects: Tensor) -> tuple[np.ndarray, ...]:
        cells = self.segmenter(rgb, torch.from_numpy(depths_m))
        chances = (head(cells).softmax(-1).numpy(force=True) for head in self.segmenter.heads)
        given = subjects.long().numpy(force=True), self.habitats.numpy(force=True)
        return ground(*chances, depths_m, self._cell_rays, *given)

    def _perceive(self, observation: Mapping[str, Tensor], state: State) -> Tensor:
        """Update all of `state` but the navigator's part, and return the navigator's inputs."""
        texts, previous = observation["question"], observation["previous_action"]
        if (is_first := ~previous.bool().any(1)).any():
            read = self.read([as_text(text) for text in texts[is_first].numpy(force=True)])
            state.subject[is_first], state.question[is_first], state.prior[is_first] = read

        # An episode that is over has a blank question, and costs nothing.
        is_playing, seen = texts[:, 0] != 0, previous.new_zeros(len(texts), self._spatial + CUES)
        if is_playing.any():
            rows = slice(None) if is_playing.all() else is_playing
            depths_m = self.lens.metres(observation["depth"][rows].numpy(force=True))
            evidence, cues, sightings = self.look(observation["rgb"][rows], depths_m, state.subject[rows])
            ahead, right = observation["gps"][rows].unbind(1)
            poses = torch.stack([ahead, -right, observation["compass"][rows][:, 0]], 1).numpy(force=True)
            maps, eye_m = (
                np.ascontiguousarray(state.map[rows].numpy(force=True)),
                self.lens.sim.camera_height_m,
            )
            spatial = own_map.remember(maps, poses, depths_m, self._pixel_rays, eye_m, sightings)
            found = maps, evidence, np.hstack([spatial[:, : self._spatial], 2 * cues])
            state.map[rows], state.evidence[rows], seen[rows] = (
                torch.from_numpy(a).to(seen.device) for a in found
            )
            state.sums[rows] += self.answerer(state.question[rows], state.evidence[rows])
        sureness = self.logits(state.sums, state.prior).softmax(1).amax(1, keepdim=True)
        return torch.cat([seen, previous, sureness, state.sums[:, :1].log1p() / 4], 1)


class GroundedPolicy(ModelPolicy):
    """It answers as well as walks."""

    model: GroundedAgent

    @torch.no_grad()
    def answer_now(self, state: np.ndarray) -> list[str]:
        """From all the frames that each row has been shown."""
        parts = self.model.parts(torch.from_numpy(state))
        return self._likeliest(self.model.logits(parts.sums, parts.prior))

    @torch.no_grad()
    def answer_walk(self, question: str, rgb: np.ndarray, depth: np.ndarray) -> str:
        model = self.model
        subject, reading, prior = model.read([question])
        evidence = model.look(torch.from_numpy(rgb), model.lens.metres(depth), subject.repeat(len(rgb), 1))[0]
        sums = model.answerer(reading.expand(len(rgb), -1), torch.from_numpy(evidence)).sum(0, keepdim=True)
        return self._likeliest(model.logits(sums, prior))[0]

    @torch.no_grad()
    def guess(self, questions: Sequence[str]) -> list[str]:
        return self._likeliest(self.model.read(questions)[2])

    def _likeliest(self, logits: Tensor) -> list[str]:
        answers = self.model.words.read().vocabulary.answers
        return [answers[number] for number in logits[:, : len(answers)].argmax(1).tolist()]
