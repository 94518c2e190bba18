"""A navigator with all that it needs to act: the frozen encoder, its vocabulary, and a critic."""

import functools
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from hogwild.tasks.eqa.networks.encoder import EncoderShape, FrameEncoder
from hogwild.tasks.eqa.networks.navigators import Reactive, Recurrent
from hogwild.tasks.eqa.networks.pacman import Pacman
from hogwild.tasks.eqa.networks.parts import MAX_WORDS, Navigator, Sizes
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.eqa.vocabulary import Vocabulary, as_bytes, as_text

NAVIGATORS: dict[str, Callable[[Sizes], Navigator]] = {
    "cnn": functools.partial(Reactive, asks=False),
    "cnn+q": functools.partial(Reactive, asks=True),
    "lstm": functools.partial(Recurrent, asks=False),
    "lstm+q": functools.partial(Recurrent, asks=True),
    "lstm-mult+q": functools.partial(Recurrent, asks=True, multiplies=True),
    "pacman": Pacman,
}
SPELLING_BYTES = 8192
CRITIC_WIDTH = 64


def check_vocabulary(vocabulary: Vocabulary) -> None:
    if len(vocabulary.words) > MAX_WORDS or len(" ".join(vocabulary.words).encode()) > SPELLING_BYTES:
        raise InputError(
            f"The questions use {len(vocabulary.words)} words, and a model holds {MAX_WORDS}, of "
            f"{SPELLING_BYTES} letters in all. Raise --eqa.min-occurrences, or merge some categories."
        )


class Agent(nn.Module):
    """An actor-critic, so A3C and PPO can train it too. `pretrained` is called only for a new run."""

    def __init__(
        self,
        navigator: Navigator,
        shape: EncoderShape,
        pretrained: Callable[[], tuple[FrameEncoder, Vocabulary]],
    ) -> None:
        super().__init__()
        self.encoder, self.navigator, self._pretrained = FrameEncoder(shape), navigator, pretrained
        # The words as text, among the weights, so that a checkpoint reads any question as it learned to.
        self.spelling = nn.Parameter(torch.zeros(SPELLING_BYTES), requires_grad=False)
        self.critic = nn.Sequential(
            nn.Linear(navigator.hidden_size, CRITIC_WIDTH), nn.ReLU(), nn.Linear(CRITIC_WIDTH, 1)
        )
        self.state_size = navigator.question_size + navigator.state_size

    def load_pretrained(self) -> None:
        encoder, vocabulary = self._pretrained()
        self.encoder.load_state_dict(encoder.state_dict())
        self.spelling.copy_(torch.from_numpy(as_bytes([" ".join(vocabulary.words)], SPELLING_BYTES)[0]))

    def tokens(self, questions: Sequence[str]) -> Tensor:
        spelling = as_text(self.spelling.to("cpu", torch.uint8).numpy())
        return torch.from_numpy(_vocabulary(spelling).encode(questions))

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A caller that has encoded the frames already may give `features` in place of `rgb`."""
        navigator, texts = self.navigator, observation["question"]
        question, state = state.split([navigator.question_size, navigator.state_size], 1)
        is_playing, is_first = texts[:, 0] != 0, ~observation["previous_action"].bool().any(1)
        if navigator.question_size and is_first.any():
            tokens = self.tokens([as_text(text) for text in texts[is_first].cpu().numpy()])
            question = question.index_put((is_first,), navigator.read(tokens.to(state.device)))
        features = observation.get("features")
        if features is None:
            features = state.new_zeros(len(state), self.encoder.size)
            features[is_playing] = self.encoder(observation["rgb"][is_playing])
        previous = observation["previous_action"].argmax(1)
        logits, hidden, state = navigator.step(features, question, previous, state)
        # Imitation leaves the critic untrained, and its first errors must not undo the navigator.
        return logits, self.critic(hidden.detach())[:, 0], torch.cat([question, state], 1)


@functools.lru_cache(maxsize=4)
def _vocabulary(spelling: str) -> Vocabulary:
    return Vocabulary(tuple(spelling.split(" ")), ())
