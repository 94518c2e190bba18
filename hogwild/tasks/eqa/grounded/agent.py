"""`--model grounded`: a small recurrent navigator, behind what it perceives."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.engine.protocols import ModelWithPolicy
from hogwild.networks.actor_critic import ModelPolicy, RecurrentActorCritic, Step
from hogwild.networks.config import NetworkConfig
from hogwild.networks.distributions import Distribution
from hogwild.networks.features import FlatFeatures
from hogwild.networks.pretrained import PretrainedModule
from hogwild.tasks.eqa.answerer import QuestionOnlyAnswerer
from hogwild.tasks.eqa.grounded.perception import Knowledge, Perception
from hogwild.tasks.eqa.grounded.segmenter import Segmenter
from hogwild.tasks.eqa.grounded.words import Words
from hogwild_envs.sim.body import FORWARD, STOP

FEATURES = "features"  # the navigator's one observation
FIRST_BIASES = {STOP: -3.0, FORWARD: 1.0}  # a new policy that took each action alike would see nothing
NEVER = -30.0  # the logit of an answer that does not exist


class Pretrained(NamedTuple):
    segmenter: Segmenter
    habitats: Tensor
    guesser: QuestionOnlyAnswerer
    words: Words


class GroundedAgent(PretrainedModule, ModelWithPolicy):
    """It sees `rgb`, `depth`, `gps`, `compass` and the question. `pretrained` is called for a new run."""

    def __init__(
        self,
        perception: Perception,
        network: NetworkConfig,
        distribution: Distribution,
        pretrained: Callable[[], Pretrained],
    ) -> None:
        super().__init__()
        self.perception, self._distribution, self._pretrained = perception, distribution, pretrained
        inputs = FlatFeatures({FEATURES: (perception.size,)})
        self.navigator = RecurrentActorCritic(
            inputs, distribution, widths=network.widths, memory=network.memory
        )
        with torch.no_grad():
            for action, bias in FIRST_BIASES.items():
                self.navigator.heads.policy.bias[action] = bias
        self.state_size = perception.state_size + self.navigator.state_size

    def load_pretrained(self) -> None:
        (segmenter, habitats, guesser, words), perception = self._pretrained(), self.perception
        perception.segmenter.load_state_dict(segmenter.state_dict())
        perception.habitats.copy_(habitats)
        perception.words.write(words)
        perception.guesser.load_widened(guesser, NEVER)

    def own_policy(self, *, greedy: bool) -> "GroundedPolicy":
        return GroundedPolicy(self, self._distribution, greedy=greedy)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        known, memory = state.split([self.perception.state_size, self.navigator.state_size], 1)
        features, known = self.perception(observation, known.detach().clone())
        logits, value, memory = self.navigator({FEATURES: features}, memory)
        return logits, value, torch.cat([known, memory], 1)


class GroundedPolicy(ModelPolicy):
    """It answers as well as walks."""

    model: GroundedAgent

    @torch.no_grad()
    def answer_now(self, state: np.ndarray) -> list[str]:
        """From all the frames that each row has been shown."""
        known = Knowledge.of(torch.from_numpy(state))
        return self._likeliest(self.model.perception.logits(known.sums, known.prior))

    @torch.no_grad()
    def answer_walk(self, question: str, rgb: np.ndarray, depth: np.ndarray) -> str:
        return self._likeliest(self.model.perception.walk_logits(question, rgb, depth))[0]

    @torch.no_grad()
    def guess(self, questions: Sequence[str]) -> list[str]:
        return self._likeliest(self.model.perception.read(questions)[2])

    def _likeliest(self, logits: Tensor) -> list[str]:
        answers = self.model.perception.words.read().vocabulary.answers
        return [answers[number] for number in logits[:, : len(answers)].argmax(1).tolist()]
