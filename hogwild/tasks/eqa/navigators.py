"""EmbodiedQA's six navigators, and the agent that wraps one of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.algorithms.imitation.batches import NO_ACTION, Predictions, WalkBatch
from hogwild.networks.pretrained import PretrainedModule
from hogwild.tasks.eqa.encoder import EncoderShape, FrameEncoder
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import ACTIONS
from hogwild_envs.tasks.eqa.demonstrations import FRAMES
from hogwild_envs.tasks.eqa.questions import NULL, Vocabulary, as_bytes, as_text

MAX_WORDS = 512
WORD_SIZE = QUESTION_SIZE = 64
ACTION_SIZE = 32
SPELLING_BYTES = 8192  # of all the words together
CRITIC_WIDTH = 64
NEVER = -30.0  # a log-probability; minus infinity would make gradients NaN


@dataclass(frozen=True, kw_only=True)
class NavigatorSizes:
    features: int
    image: int  # of a projected frame
    memory: int
    dropout: float
    max_repeats: int  # of one action in PACMAN, before the planner is asked again


def projection(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))


class QuestionEncoder(nn.Module):
    """[B, Q] tokens to [B, size], through a two-layer LSTM."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.words = nn.Embedding(MAX_WORDS, WORD_SIZE)
        self.lstm = nn.LSTM(WORD_SIZE, QUESTION_SIZE, 2, batch_first=True)
        self.project = projection(QUESTION_SIZE, size, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        outputs, _ = self.lstm(self.words(tokens))
        ends = (tokens != NULL).sum(1) - 1
        return self.project(outputs[torch.arange(len(tokens)), ends])


class Navigator(nn.Module):
    """`forward` predicts whole walks for training; `step` acts once. The two agree."""

    state_size: int
    hidden_size: int

    def __init__(self, question_size: int, dropout: float) -> None:
        super().__init__()
        self.question_size = question_size
        self.reader = QuestionEncoder(question_size, dropout) if question_size else None

    def read(self, tokens: Tensor) -> Tensor:
        return self.reader(tokens) if self.reader else torch.zeros(len(tokens), 0, device=tokens.device)

    def forward(self, walks: WalkBatch) -> dict[str, Predictions]:
        raise NotImplementedError

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Action logits, what a critic may read, and the next state. A walk's first state is zeros."""
        raise NotImplementedError


class ReactiveNavigator(Navigator):
    """An MLP over the last five frames. Before a walk's fifth, its first stands in for those missing."""

    def __init__(self, sizes: NavigatorSizes, *, reads_question: bool) -> None:
        super().__init__(QUESTION_SIZE * reads_question, sizes.dropout)
        self.hidden_size = size = max(1, sizes.image // 2)
        self.state_size = (FRAMES - 1) * size
        self.image = projection(sizes.features, size, sizes.dropout)
        self.mlp = projection(FRAMES * size + self.question_size, size, sizes.dropout)
        self.head = nn.Linear(size, ACTIONS)

    def forward(self, walks: WalkBatch) -> dict[str, Predictions]:
        images, question = self.image(walks.features), self.read(walks.tokens)
        steps = torch.arange(len(images), device=images.device)
        windows = [images[(steps - age).clamp(min=0)] for age in reversed(range(FRAMES))]
        hidden = self.mlp(torch.cat([*windows, question.expand(len(images), -1, -1)], -1))
        return {"action": Predictions(self.head(hidden), walks.labels, walks.scored)}

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        image = self.image(features)
        earlier = torch.where((previous == NO_ACTION)[:, None], image.repeat(1, FRAMES - 1), state)
        window = torch.cat([earlier, image], 1)
        hidden = self.mlp(torch.cat([window, question], 1))
        return self.head(hidden), hidden, window[:, -self.state_size :]


class LstmNavigator(Navigator):
    """An LSTM over the frame, the previous action, and the question beside the frame or times it."""

    def __init__(self, sizes: NavigatorSizes, *, reads_question: bool, multiplies: bool = False) -> None:
        super().__init__(sizes.image if multiplies else QUESTION_SIZE * reads_question, sizes.dropout)
        self._multiplies = multiplies
        self.hidden_size, self.state_size = sizes.memory, 2 * sizes.memory
        self.image = projection(sizes.features, sizes.image, sizes.dropout)
        self.action = nn.Embedding(ACTIONS, ACTION_SIZE)
        self.core = nn.LSTM(
            sizes.image + ACTION_SIZE + (0 if multiplies else self.question_size), sizes.memory
        )
        self.head = nn.Linear(sizes.memory, ACTIONS)

    def forward(self, walks: WalkBatch) -> dict[str, Predictions]:
        hidden, _ = self.core(self._inputs(walks.features, self.read(walks.tokens), walks.previous))
        return {"action": Predictions(self.head(hidden), walks.labels, walks.scored)}

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        before = tuple(part.contiguous() for part in state[None].chunk(2, -1))
        _, (hidden, cell) = self.core(self._inputs(features[None], question, previous[None]), before)
        return self.head(hidden[0]), hidden[0], torch.cat([hidden[0], cell[0]], 1)

    def _inputs(self, features: Tensor, question: Tensor, previous: Tensor) -> Tensor:
        images = self.image(features)
        seen = [images * question] if self._multiplies else [images, question.expand(len(images), -1, -1)]
        return torch.cat([*seen, self.action(previous)], -1)


class Pieces(NamedTuple):
    """Runs of one action, cut to a greatest length. Each is [T, B]."""

    starts: Tensor  # bool: the planner chose this action
    numbers: Tensor  # of the piece that the action is in
    free: Tensor  # bool: the controller had a say, since a piece was under way and not yet full


def split_into_pieces(actions: Tensor, max_repeats: int) -> Pieces:
    steps = torch.arange(len(actions), device=actions.device)[:, None]
    changes = actions != actions.roll(1, 0)
    place = (steps - (steps * changes).cummax(0).values) % max_repeats
    free = (place.roll(1, 0) < max_repeats - 1) & (steps > 0)
    return Pieces(place == 0, (place == 0).cumsum(0) - 1, free)


class PacmanNavigator(Navigator):
    """PACMAN: a recurrent planner picks an action, and a controller repeats it or hands back."""

    def __init__(self, sizes: NavigatorSizes) -> None:
        super().__init__(QUESTION_SIZE, sizes.dropout)
        self._max_repeats = sizes.max_repeats
        # The planner's state, what it becomes if a piece starts, the piece's action and its length.
        self._state_parts = [sizes.memory, sizes.memory, 1, 1]
        self.hidden_size, self.state_size = sizes.memory, sum(self._state_parts)
        self.image = projection(sizes.features, sizes.image, sizes.dropout)
        self.action = nn.Embedding(ACTIONS, ACTION_SIZE)
        self.planner = nn.GRU(sizes.image + ACTION_SIZE + QUESTION_SIZE, sizes.memory)
        self.head = nn.Linear(sizes.memory, ACTIONS)
        self.controller = nn.Sequential(
            projection(sizes.image + ACTION_SIZE + sizes.memory, 2 * sizes.image, 0.0),
            nn.Linear(2 * sizes.image, 2),
        )

    def forward(self, walks: WalkBatch) -> dict[str, Predictions]:
        previous, pieces = walks.previous, split_into_pieces(walks.actions, self._max_repeats)
        seen = torch.cat([self.image(walks.features), self.action(previous)], -1)
        rows = torch.arange(seen.shape[1], device=seen.device)
        # Padding after the last scored step is cut into pieces too, and those are left out.
        count = int((pieces.numbers * walks.scored).max()) + 1
        first_steps = (~pieces.starts).to(torch.uint8).argsort(dim=0, stable=True)[:count]
        question = self.read(walks.tokens).expand(count, -1, -1)
        plans, _ = self.planner(torch.cat([seen[first_steps, rows], question], -1))
        plans = plans[pieces.numbers.clamp(max=count - 1), rows]
        control = self.controller(torch.cat([seen, plans.roll(1, 0)], -1))
        repeats = (walks.labels == previous).long()
        return {
            "planner": Predictions(self.head(plans), walks.labels, walks.scored & pieces.starts),
            "controller": Predictions(control, repeats, walks.scored & pieces.free),
        }

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Pieces follow the actions really taken, so that an expert's history is split as in training."""
        plan, offered, action, length = state.split(self._state_parts, 1)
        taken = previous[:, None]
        started = (taken != action) | (length >= self._max_repeats)
        plan, length = torch.where(started, offered, plan), torch.where(started, 1, length + 1)

        seen = torch.cat([self.image(features), self.action(previous)], 1)
        offered = self.planner(torch.cat([seen, question], 1)[None], plan[None].contiguous())[1][0]
        control = self.controller(torch.cat([seen, plan], 1))
        if not self.training:  # the controller decides, where in training the two blend for sampling
            control = NEVER * (1.0 - functional.one_hot(control.argmax(1), 2))
        forced = (taken == NO_ACTION) | (length >= self._max_repeats)
        hand_back, repeat = control.log_softmax(1).split(1, 1)
        hand_back, repeat = hand_back.masked_fill(forced, 0), repeat.masked_fill(forced, NEVER)
        again = torch.where(functional.one_hot(previous, ACTIONS).bool(), repeat, NEVER)
        logits = torch.logaddexp(hand_back + self.head(offered).log_softmax(1), again)
        return logits, offered, torch.cat([plan, offered, taken, length], 1)


NAVIGATORS: dict[str, Callable[[NavigatorSizes], Navigator]] = {
    "cnn": functools.partial(ReactiveNavigator, reads_question=False),
    "cnn+q": functools.partial(ReactiveNavigator, reads_question=True),
    "lstm": functools.partial(LstmNavigator, reads_question=False),
    "lstm+q": functools.partial(LstmNavigator, reads_question=True),
    "lstm-mult+q": functools.partial(LstmNavigator, reads_question=True, multiplies=True),
    "pacman": PacmanNavigator,
}
WINDOW_FRAMES = {"cnn": FRAMES, "cnn+q": FRAMES}  # of those that have no memory


def check_vocabulary(vocabulary: Vocabulary) -> None:
    if len(vocabulary.words) > MAX_WORDS or len(" ".join(vocabulary.words).encode()) > SPELLING_BYTES:
        raise InputError(
            f"The questions use {len(vocabulary.words)} words, and a model holds {MAX_WORDS}, of "
            f"{SPELLING_BYTES} letters in all. Raise --eqa.min-occurrences, or merge some categories."
        )


class EqaAgent(PretrainedModule):
    """A navigator with all that it needs to act: the frozen encoder, its vocabulary, and a critic.

    The critic lets it be trained on rewards too. `pretrained` is called only for a new run.
    """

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
