import numpy as np
import pytest
import torch

from hogwild.algorithms.imitation.batches import EncodedWalk, pad_walks
from hogwild.algorithms.imitation.loss import action_accuracy, masked_loss
from hogwild.processes.child import one_thread
from hogwild.tasks.eqa.answerer import Answerer
from hogwild.tasks.eqa.encoder import EncoderShape, FrameAutoencoder
from hogwild.tasks.eqa.navigators import NAVIGATORS, NavigatorSizes, split_into_pieces
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

STOP, FORWARD, LEFT, RIGHT = range(4)
SIZES = NavigatorSizes(features=12, image=32, memory=32, dropout=0.0, max_repeats=5)
WALK = [FORWARD] * 7 + [LEFT, LEFT, FORWARD, RIGHT, STOP]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with one_thread():
        yield


def encoded(actions, seed=0):
    features = np.random.default_rng(seed).normal(size=(len(actions), SIZES.features))
    return EncodedWalk("", features, np.array(actions), np.array(actions))


def batch(*walks, tokens=(5, 6, 2)):
    return pad_walks(walks, torch.tensor([tokens] * len(walks)))


def stepped(navigator, walks):
    state, question = torch.zeros(len(walks.tokens), navigator.state_size), navigator.read(walks.tokens)
    for features, previous in zip(walks.features, walks.previous, strict=True):
        logits, _, state = navigator.step(features, question, previous, state)
        yield logits


def test_pacmans_targets_for_seven_steps_forward():
    walks = batch(encoded([FORWARD] * 7 + [STOP]))
    planner, controller = NAVIGATORS["pacman"](SIZES)(walks).values()
    assert planner.mask[:, 0].nonzero()[:, 0].tolist() == [0, 5, 7]
    assert planner.targets[planner.mask].tolist() == [FORWARD, FORWARD, STOP]
    assert controller.mask[:, 0].tolist() == [False, True, True, True, True, False, True, True]
    assert controller.targets[controller.mask].tolist() == [1, 1, 1, 1, 1, 0]
    assert split_into_pieces(walks.actions, 5).numbers[:-1, 0].tolist() == [0, 0, 0, 0, 0, 1, 1]
    assert not split_into_pieces(walks.actions, 1).free.any()


@pytest.mark.parametrize("name", [name for name in NAVIGATORS if name != "pacman"])
def test_acting_agrees_with_teacher_forcing(name):
    navigator, walks = NAVIGATORS[name](SIZES), batch(encoded(WALK))
    assert torch.allclose(
        torch.stack(list(stepped(navigator, walks))), navigator(walks)["action"].logits, atol=1e-5
    )


def test_pacman_acts_by_the_heads_that_it_trains():
    navigator, walks = NAVIGATORS["pacman"](SIZES), batch(encoded(WALK))
    planner, controller = navigator(walks).values()
    chances = torch.stack(list(stepped(navigator, walks))).exp()[:, 0]
    for t, (action, previous) in enumerate(zip(WALK, [STOP, *WALK], strict=False)):
        repeat = controller.logits[t, 0].softmax(0)[1] * controller.mask[t, 0]
        if planner.mask[t, 0]:
            expected = (1 - repeat) * planner.logits[t, 0].softmax(0)[action] + repeat * (action == previous)
            assert chances[t, action].item() == pytest.approx(expected.item(), abs=1e-5)
        else:
            assert chances[t, action] > repeat


def test_pacmans_controller_repeats_until_its_piece_is_full():
    navigator, walks = NAVIGATORS["pacman"](SIZES).eval(), batch(encoded([LEFT] * 7))
    with torch.no_grad():
        navigator.controller[-1].bias[1] = navigator.head.bias[RIGHT] = 9
    chosen = [logits.argmax().item() for logits in stepped(navigator, walks)]
    assert chosen == [RIGHT, LEFT, LEFT, LEFT, LEFT, RIGHT, LEFT]


@pytest.mark.parametrize("name", NAVIGATORS)
def test_padding_changes_nothing_and_only_some_read_the_question(name):
    navigator, short = NAVIGATORS[name](SIZES), encoded([LEFT, LEFT, STOP])

    def first_logits(walks):
        return next(iter(navigator(walks).values())).logits[:3, 0]

    alone = first_logits(batch(short))
    assert torch.allclose(first_logits(batch(short, encoded(WALK), tokens=(5, 6, 2, 0))), alone, atol=1e-5)
    assert torch.equal(first_logits(batch(short, tokens=(7, 2))), alone) == (name in ("cnn", "lstm"))


@pytest.mark.parametrize("name", NAVIGATORS)
def test_each_navigator_fits_a_few_walks(name):
    navigator, walks = (
        NAVIGATORS[name](SIZES),
        batch(encoded(WALK), encoded([RIGHT, FORWARD, FORWARD, STOP], 1)),
    )
    optimizer = torch.optim.Adamax(navigator.parameters(), 0.02)
    for _ in range(40):
        optimizer.zero_grad()
        heads = navigator(walks).values()
        sum(masked_loss(head, torch.ones(walks.scored.shape)) for head in heads).backward()
        optimizer.step()
    chosen = torch.stack(list(stepped(navigator.eval(), walks))).argmax(-1)
    assert action_accuracy(heads, walks.scored) == 1
    assert torch.equal(chosen[walks.scored], walks.labels[walks.scored])


def test_a_window_is_predicted_as_within_its_walk():
    navigator, whole = NAVIGATORS["cnn"](SIZES), encoded(WALK)
    for step in (0, 2, 11):
        window = batch(whole.window(FRAMES, (step + 0.5) / len(WALK)))
        assert window.labels[window.scored].tolist() == [WALK[step]]
        expected = navigator(batch(whole))["action"].logits[step]
        assert torch.allclose(navigator(window)["action"].logits[-1], expected, atol=1e-5)


def test_the_frozen_encoder_is_the_pretrained_one_in_eval_mode():
    assert EncoderShape(height=224, width=224, channels=(8, 16, 32, 32), pooling=True).size == 3200
    for pooling in (False, True):
        shape = EncoderShape(height=30, width=44, channels=(4, 6), pooling=pooling)
        model, frames = FrameAutoencoder(shape, 3), torch.randint(256, (4, 30, 44, 3), dtype=torch.uint8)
        model(frames, (7, 11))
        encoder, maps = model.frozen().train(), []
        model.decoder.register_forward_pre_hook(lambda _, given: maps.append(given[0]))  # noqa: B023
        model(frames, (7, 11))
        assert encoder(frames).shape == (4, shape.size)
        assert torch.allclose(encoder(frames), maps[0].permute(0, 2, 3, 1).flatten(1), atol=1e-5)


def test_the_answerer_learns_which_frame_a_question_is_about():
    model = Answerer(features=4, answers=2)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(81):
        kinds, colours = torch.randint(2, (32,)), torch.randint(2, (32, 2))
        features = torch.zeros(32, 5, 4)
        features[:, 3, :2], features[:, 4, 2:] = torch.eye(2)[colours].unbind(1)
        logits = model.train(step < 80)(torch.stack([kinds + 4, torch.full((32,), 2)], 1), 4 * features)
        answers = colours[torch.arange(32), kinds]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, answers).backward()
        optimizer.step()
    assert torch.equal(logits.argmax(1), answers)
