"""Training episodes are logged without favour to the short ones."""

import gymnasium
import numpy as np
import pytest

import hogwild
from hogwild.algorithms.common import episode_log
from hogwild.algorithms.common.episode_log import EpisodeLog
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.collector import read_metrics
from hogwild.metrics.telemetry import Telemetry, TelemetryReport

SUCCESS_RATE, SUCCESS_STEPS, FAILURE_STEPS = 0.8, 5, 200


def new_log(count, metrics=(), *, clipped=False, **context):
    telemetry, seeds = Telemetry(), np.random.SeedSequence(0)
    context = WorkerContext(index=0, count=1, seeds=seeds, telemetry=telemetry, heartbeat=int, **context)
    return EpisodeLog(count, metrics, context, reset_steps=False, clipped=clipped), telemetry


class Player:
    """A worker whose successes are quick, and whose failures run to a time limit."""

    def __init__(self, envs, random, **context):
        self.log, self.telemetry = new_log(envs, ("success",), **context)
        self.random, self.left, self.success = random, np.zeros(envs, int), np.zeros(envs)

    def play(self, steps):
        ends = []
        for _ in range(steps):
            fresh = self.left == 0
            self.success[fresh] = self.random.random(fresh.sum()) < SUCCESS_RATE
            self.left[fresh] = np.where(self.success[fresh], SUCCESS_STEPS, FAILURE_STEPS)
            self.left -= 1
            ends.append(self.left == 0)
            self.log.add_scores({"success": self.success}, ends[-1])
        self.log.add_steps(np.ones(np.shape(ends), np.float32), np.array(ends), np.array(ends))
        return self.telemetry


def players(count, envs, random, **context):
    notes = np.zeros((count, 3), np.int64)
    return lambda shard: Player(envs, random, shared_rows=notes, shard=shard, **context)


def check(report):
    successes, episodes = report.means["episode/success"]
    deviation = np.sqrt(SUCCESS_RATE * (1 - SUCCESS_RATE) / episodes)
    assert successes / episodes == pytest.approx(SUCCESS_RATE, abs=4 * deviation)
    steps = successes * SUCCESS_STEPS + (episodes - successes) * FAILURE_STEPS
    assert report.spreads["episode/length"].total == report.spreads["episode/return"].total == round(steps)


@pytest.mark.parametrize(("count", "envs"), [(1, 256), (16, 16), (128, 1)])
def test_each_row_has_the_true_success_rate_from_the_start_and_after_restarts(count, envs):
    random = np.random.default_rng(0)
    start = players(count, envs, random)
    for _ in range(2):
        team, rows = [start(shard) for shard in range(count)], []
        for _ in range(7):
            rows.append(TelemetryReport())
            for player in team:  # in turns of unequal length
                rows[-1].merge(player.play(random.integers(30, 60)).drain())
        logged = [row for row in rows if row.means]
        assert len(logged) >= 2 and not any(row.means for row in rows[:3])
        for row in logged:
            check(row)


def test_a_short_run_logs_nothing_while_it_could_only_be_flattered():
    start = players(64, 1, np.random.default_rng(0), progress=lambda: 1.0)
    team = [start(shard) for shard in range(64)]
    for shard, player in enumerate(team):
        player.play(20 + 2 * shard)
    assert not any(player.telemetry.drain().means for player in team)


def test_a_short_run_does_not_wait_for_workers_that_have_hardly_begun():
    progress = [0.5]
    start = players(3, 16, np.random.default_rng(0), progress=lambda: progress[0])
    first, late = start(0), start(1)
    assert not late.play(10).drain().means and not first.play(FAILURE_STEPS + 1).drain().means
    progress[0] = 1.0
    check(first.telemetry.drain())


def test_a_worker_with_many_environments_does_not_wait_for_the_others_to_begin():
    check(players(64, 64, np.random.default_rng(0))(0).play(FAILURE_STEPS + 1).drain())


def test_a_worker_that_plays_no_episodes_is_not_waited_for():
    notes = np.array([[0, 0, 0], [1000, 0, 0]])
    check(Player(16, np.random.default_rng(0), shared_rows=notes).play(FAILURE_STEPS + 1).drain())


def test_an_endless_episode_holds_back_the_others_only_so_long(monkeypatch):
    monkeypatch.setattr(episode_log, "LONGEST_WAIT_STEPS", 10)
    (log, telemetry), ended = new_log(2), np.tile([True, False], (13, 1))
    log.add_steps(np.ones((13, 2), np.float32), ended, ended)
    report = telemetry.drain()
    assert (report.spreads["episode/length"].count, report.counts["episodes"]) == (3, 13)


def test_clipped_returns_are_logged_beside_the_raw_ones():
    (log, telemetry), ended = new_log(1, clipped=True), np.array([[False], [False], [True]])
    for rollout in (slice(0, 2), slice(2, 3)):
        log.add_steps(np.float32([[7], [0.5], [-3]])[rollout], ended[rollout], ended[rollout])
    spreads = telemetry.drain().spreads
    assert (spreads["episode/return"].total, spreads["episode/clipped_return"].total) == (4.5, 0.5)


def test_scores_stay_with_their_episodes():
    log, telemetry = new_log(2, ("spl",))
    ends = np.array([[1, 0], [1, 0], [0, 1], [1, 0]], bool)
    logged = []
    for ended, scores in zip(ends, ([0.1, 0], [0.2, 0], [0, 0.4], [0.8, 0]), strict=True):
        log.add_scores({"spl": np.array(scores)}, ended)
        log.add_steps(np.ones((1, 2), np.float32), ended[None], ended[None])
        logged.append(telemetry.drain().means.get("episode/spl"))
    assert logged == [None, None, pytest.approx([0.7, 3]), pytest.approx([0.8, 1])]


class Errand(gymnasium.Env):
    """Whatever is done, it pays 1 soon, or else nothing until its time is up."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lucky = self.np_random.random() < SUCCESS_RATE
        self.left = SUCCESS_STEPS if self.lucky else FAILURE_STEPS
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, float(self.lucky and not self.left), not self.left, False, {}


gymnasium.register("Errand-v0", Errand)


@pytest.mark.slow
def test_a_run_and_its_resumption_log_the_true_rate(tmp_path):
    settings = {"task": "Errand-v0", "num_processes": 2, "envs_per_worker": 64, "mode": "train"}
    for steps in (35_000, 70_000):  # by which a mean over the episodes that have ended is 0.88 or more
        hogwild.train(run_dir=tmp_path, steps=steps, log_seconds=1000, **settings)
    rates = [row["episode/return_mean"] for row in read_metrics(tmp_path / "metrics.jsonl")]
    assert rates == pytest.approx([SUCCESS_RATE] * 2, abs=0.08)
