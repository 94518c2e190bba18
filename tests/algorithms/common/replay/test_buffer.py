import bisect
import itertools
import re

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from algorithms.common.replay.naive_replay import (
    NaiveReplay,
    at_each_line,
    drawable,
    first_frames,
    new_replay,
)
from hogwild.algorithms.common.environments import EnvStep
from hogwild.algorithms.common.replay import buffer, layout
from hogwild.algorithms.common.replay.buffer import ReplayBuffer, ShardWriter
from hogwild.algorithms.common.replay.layout import NO_STEP, ReplayLayout, SlotContents
from hogwild.algorithms.common.replay.sum_tree import find_leaf, leaves_of, rebuild_sums, set_leaf, tree_size
from hogwild.networks.spaces import Spaces
from hogwild_envs.errors import InputError

ENDLESS = {"none": 1}
ATARI = SlotContents.of(Spaces.of(Box(0, 255, (4, 84, 84), np.uint8), Discrete(6)), stacked_frames=4)


@given(st.integers(1, 70), st.lists(st.tuples(st.integers(0, 69), st.integers(0, 9)), min_size=1))
def test_the_sum_tree_agrees_with_a_running_sum(count, writes):
    tree, naive = np.zeros(tree_size(count)), [0] * count
    for leaf, value in writes:
        set_leaf(tree, leaf % count, float(value))
        naive[leaf % count] = value
    sums = list(itertools.accumulate(naive))
    assert tree[1] == sums[-1]
    for place in np.arange(sums[-1]) + 0.5:
        assert find_leaf(tree, place / sums[-1]) == bisect.bisect(sums, place)
    assert not sums[-1] or (naive[find_leaf(tree, 0.0)] and naive[find_leaf(tree, 1.0)])
    in_bulk = np.zeros_like(tree)
    leaves_of(in_bulk)[:count] = naive
    rebuild_sums(in_bulk)
    assert (in_bulk == tree).all()


def test_the_next_write_mends_sums_that_a_race_left_wrong():
    tree = np.zeros(tree_size(4))
    tree[:] = [0, 99, 99, 7, 1, 2, 3, 4]
    set_leaf(tree, 0, 5.0)
    assert tree[1:4].tolist() == [14, 7, 7]


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=4),
    st.sampled_from([1, 2, 4]),
    st.sampled_from([0.0, 0.5]),
    st.integers(1, 9),
)
def test_windows_stay_within_an_episode_and_behind_the_write_head(lives, frames, exponent, steps):
    naive = NaiveReplay(new_replay(frames=frames, exponent=exponent), seed=sum(lives))
    for count in lives:
        naive.write(count)
        naive.check(steps=steps, count=200)
        naive.restart(0)
    assert len(naive.replay) == np.count_nonzero(naive.replay.arrays["kind"] != NO_STEP)


@pytest.mark.parametrize("exponent", [0.0, 0.5])
def test_a_full_replay_offers_as_many_of_the_newest_steps_as_were_asked_for(exponent):
    naive = NaiveReplay(new_replay(400, frames=4, exponent=exponent), endings=ENDLESS)
    naive.write(250)
    assert drawable(naive.replay) == set(sorted(naive.steps)[-400:])


@pytest.mark.parametrize("exponent", [0.0, 0.5])
def test_a_reader_sees_whole_windows_wherever_the_writer_stops(exponent):
    naive = NaiveReplay(new_replay(shards=1, frames=3, exponent=exponent))
    naive.write(70)
    with at_each_line(buffer, lambda: naive.check(whole=False, count=150)):
        naive.write(4)


def test_a_reader_that_is_overtaken_reads_again(monkeypatch):
    naive, laps, original = NaiveReplay(new_replay(frames=3)), [20, 3], buffer.window_slots
    naive.write(80)

    def overtaken(*arguments):
        slots = original(*arguments)
        naive.write(laps.pop() if laps else 0)
        return slots

    monkeypatch.setattr(buffer, "window_slots", overtaken)
    naive.check()
    assert not laps


def test_n_step_returns_and_their_discounts():
    naive = NaiveReplay(new_replay())
    naive.write(50)
    sample = naive.check(steps=3)
    returns, discounts = sample.n_step_returns(0.5)
    for number, total, discount in zip(first_frames(sample), returns, discounts, strict=True):
        window = naive.window(number, 3)
        assert total == sum(0.5**k * step.seen[-1] / 4 for k, step in enumerate(window))
        assert discount == (0 if window[-1].ending == "terminal" else 0.5 ** len(window))
    assert set(discounts) == {0, 0.5, 0.25, 0.125}


def test_uniform_draws_favour_no_shard():
    naive = NaiveReplay(new_replay(rings=1))
    naive.write(50, [0])
    naive.write(10, [1])
    sample = naive.replay.sample(60_000, 1, np.random.default_rng(0))
    _, counts = np.unique(first_frames(sample), return_counts=True)
    assert counts == pytest.approx(np.full(len(naive.steps), 60_000 / len(naive.steps)), rel=0.15)


@pytest.fixture
def ranked():
    """Four steps, whose errors were 1, 4, 9 and 16."""
    naive = NaiveReplay(new_replay(shards=1, rings=1, exponent=0.5), endings=ENDLESS)
    naive.write(4)
    sample = naive.check(count=4)
    naive.replay.set_priorities(sample, -(first_frames(sample) ** 2.0))
    return naive


def test_chances_and_weights_follow_the_errors(ranked):
    sample = ranked.replay.sample(1000, 1, np.random.default_rng(0), beta=0.5)
    assert np.bincount(first_frames(sample)) == pytest.approx([0, 100, 200, 300, 400], abs=1)
    assert sample.weights == pytest.approx(first_frames(sample) ** -0.5, rel=1e-5)


def test_a_newcomer_gets_the_highest_priority(ranked):
    ranked.write(1)
    assert leaves_of(ranked.replay.arrays["tree"])[:6] == pytest.approx([1, 2, 3, 4, 4, 0])


def test_errors_that_are_late_or_not_finite_are_dropped(ranked):
    sample, tree = ranked.check(count=10), ranked.replay.arrays["tree"]
    for error in (np.nan, np.inf):
        ranked.replay.set_priorities(sample, np.full(10, error))
    assert tree[1] == pytest.approx(10)
    ranked.write(100)
    before = tree.copy()
    ranked.replay.set_priorities(sample, np.full(10, 1e6))
    assert (tree == before).all()


def test_an_atari_step_costs_one_frame_of_bytes():
    held = ReplayLayout.holding(10**6, ATARI, shards=2, envs_per_shard=8, priority_exponent=0)
    assert held.nbytes / 10**6 == pytest.approx(84 * 84 + 14, rel=1e-3)


def stored(space, values, action=0.0):
    """A replay's column of observations, and a sample, after one step from `values`."""
    contents = SlotContents.of(Spaces.of(space, Box(-1, 1)))
    replay = ReplayBuffer(ReplayLayout.holding(1, contents, shards=1, envs_per_shard=1, priority_exponent=0))
    seen, no = {"observation": values[None]}, np.zeros(1, bool)
    step = EnvStep(seen, np.zeros(1), no, no, ~no, None)
    ShardWriter(replay, 0, seen).add(np.full((1, 1), action, np.float32), step, {})
    return replay.arrays["observation/observation"], replay.sample(1, 1, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("space", "kept_as", "error"),
    [
        (Box(0, 255, (8, 8, 3), np.uint8), "uint8", 0),
        (Box(0, 1, (8, 8, 1)), "uint8", 0.5 / 255),
        (Box(0, 1, (8, 8, 4), bool), "bool", 0),
        (Box(-300, 300, (8, 8, 2), np.int16), "int16", 0),
        (Box(0, 10, (8, 8, 1)), "float32", 0),
        (Box(0, 1, (2, 3, 4)), "float32", 0),  # too small for an image
        (Box(0, 1, (64,)), "float32", 0),
    ],
)
def test_only_images_are_rounded_to_bytes(space, kept_as, error):
    space.seed(0)
    given = np.uint8 if space.dtype == np.uint8 else np.float32
    values = space.sample().astype(given)
    column, sample = stored(space, values)
    found = sample.observations["observation"][0, 0]
    assert (column.dtype, found.dtype) == (kept_as, given)
    assert found == pytest.approx(values, abs=1.001 * error)


def test_a_nan_action_is_stored_as_the_environment_got_it():
    assert stored(Box(0, 1), np.zeros(1), np.nan)[1].actions.item() == 0


def test_a_replay_beyond_its_budget_is_refused_with_the_arithmetic(monkeypatch):
    monkeypatch.setattr(layout, "usable_memory", lambda: 8000 * 2**20)
    held = ReplayLayout.holding(10**6, ATARI, shards=2, envs_per_shard=8, priority_exponent=0.5)
    sums = "6,759.1 MB: 2 workers × 8 environments × 62,506 steps × 7,070 bytes (7,056 for the observation)"
    with pytest.raises(InputError, match=re.escape(f"{sums} + 16.0 MB of priorities. Its budget is 4,000.0")):
        held.check_budget(None)
    held.check_budget(6760)
    monkeypatch.setattr(layout, "usable_memory", lambda: 6000 * 2**20)
    with pytest.raises(InputError, match="all the memory here"):
        held.check_budget(6760)


@given(st.integers(1, 16), st.integers(1, 64), st.floats(1, 500), st.booleans(), st.booleans())
def test_the_capacity_that_a_refusal_suggests_fits(shards, rings, budget_mb, prioritised, images):
    contents = ATARI if images else new_replay().layout.contents

    def check(steps):
        shape = {"shards": shards, "envs_per_shard": rings, "priority_exponent": prioritised / 2}
        ReplayLayout.holding(steps, contents, **shape).check_budget(budget_mb)

    with pytest.raises(InputError, match=r"capacity to|--envs-per-worker") as refusal:
        check(10**9)
    if suggested := re.search(r"capacity to ([\d,]+)", str(refusal.value)):
        check(int(suggested[1].replace(",", "")))
