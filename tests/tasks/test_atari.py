import json
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import AtariPreprocessing

import hogwild
from hogwild import builders
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.rollout import RolloutCollector
from hogwild.config.migration import migrated
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten
from hogwild.export.onnx_file import write_onnx
from hogwild.metrics.collector import read_metrics
from hogwild.networks.features import ImageFeatures
from hogwild.registry import task_name
from hogwild_envs.errors import InputError

FIRE = 1
SMALL = {"screen_size": 32, "colour": True, "frames": 2}
QUICK = {"num_processes": 0, "envs_per_worker": 1, "network": {"widths": (16,)}}


def task_for(task, **settings):
    return builders.build_task(resolve(flatten({"task": task, "num_processes": 0} | settings)))


def game(task):
    return gymnasium.make(task.episodes(None, 1, 0).source.maker)


def test_games_are_known_by_their_ids():
    def is_atari(task):
        return task_name(task) == "atari"

    assert all(map(is_atari, ["ALE/Pong-v5", "ALE/Pong", "ale_py:ALE/Pong-v5", "PongNoFrameskip-v4"]))
    assert not any(map(is_atari, ["pointnav", "Hopper-v4", "MinAtar/Breakout-v1", "mine:MyNoFrameskip-v4"]))


def test_a_game_without_a_no_op_starts():
    with game(task_for("ALE/Backgammon-v5")) as env:
        assert env.reset(seed=0)[0] in env.observation_space


def test_frames_are_those_of_the_standard_preprocessing_oldest_first():
    task = task_for("ALE/Pong-v5")
    ours, plain = game(task), AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
    stack, frames = ours.reset(seed=3)[0], [plain.reset(seed=3)[0]] * 4
    assert (stack.shape, stack.dtype) == ((4, 84, 84), np.uint8) and (stack == frames).all()
    emulator = ours.unwrapped.ale
    noops = emulator.getEpisodeFrameNumber()
    for action in np.random.default_rng(0).integers(6, size=40):
        frames.append(plain.step(action)[0])
        assert (ours.step(action)[0] == frames[-4:]).all()
    assert (frames[-1] != frames[-2]).any()
    assert 1 <= noops <= 30 and emulator.getEpisodeFrameNumber() == noops + 4 * 40
    assert emulator.getInt("max_num_frames_per_episode") == 4 * task.episodes(None, 1, 0).max_steps == 108_000
    assert (task.training_envs().stacked_frames, task.training_envs().clip_rewards) == (4, True)


@pytest.mark.parametrize(
    ("task", "settings", "chance"),
    [("ALE/Pong-v5", {}, 0.25), ("PongNoFrameskip-v4", {}, 0), ("ALE/Pong-v5", {"sticky_actions": 0}, 0)],
)
def test_sticky_actions_are_the_ids_own_unless_set(task, settings, chance):
    assert game(task_for(task, atari=settings)).unwrapped.ale.getFloat("repeat_action_probability") == chance


def test_a_deterministic_id_shows_the_playing_field_at_every_fourth_frame():
    ours, plain = (
        game(task_for("PongDeterministic-v4")),
        gymnasium.make("PongNoFrameskip-v4", obs_type="grayscale"),
    )
    ours.reset(seed=3), plain.reset(seed=3)
    assert ours.unwrapped.ale.getEpisodeFrameNumber() == 0
    for action in np.random.default_rng(0).integers(6, size=60):
        screen = [plain.step(action)[0] for _ in range(4)][-1]
        frames = ours.step(action)[0]
        means = screen[34:194].repeat(21, 0).repeat(21, 1).reshape(42, 80, 42, 80).mean((1, 3))
        assert frames.shape == (1, 42, 42) and abs(frames[0] - means).max() <= 1
    assert np.ptp(frames) > 40


def test_pongs_other_deterministic_id_is_sticky_and_a_model_without_memory_gets_a_stack():
    env = game(task_for("PongDeterministic-v0", atari={"colour": True}))
    assert env.reset(seed=0)[0].shape == (4, 42, 42, 3)
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0.25
    assert resolve({"task": "PongDeterministic-v4", "model": "mlp"}).values["atari.frames"] == 4


def test_a_users_own_deterministic_id_is_no_game():
    own = {"task": "FrozenLakeDeterministic-v0"}
    assert task_name(own["task"]) == "gymnasium" and migrated(own, 1)["task"] == own["task"]


def test_an_older_run_on_a_deterministic_id_stays_a_plain_gymnasium_task():
    assert task_name(migrated({"task": "PongDeterministic-v4"}, 1)["task"]) == "gymnasium"


@pytest.mark.slow
def test_pongs_preset_trains_and_plays(tmp_path):
    hogwild.train(task="PongDeterministic-v4", steps=256, mode="train", num_processes=0, run_dir=tmp_path)
    (normaliser,) = (m for m in hogwild.load_model(tmp_path).modules() if type(m).__name__ == "Normaliser")
    assert 60 < normaliser.mean.item() < 110  # the grey of the court
    assert hogwild.load_policy(tmp_path).act(game(task_for("PongDeterministic-v4")).reset()[0]) in range(6)


def test_colour_frames_are_read_as_channels():
    stacked, flat = ImageFeatures((4, 96, 96, 3)), ImageFeatures((12, 96, 96))
    flat.load_state_dict(stacked.state_dict())
    frames = torch.randint(
        256, (2, 4, 96, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )
    channels = torch.stack([frames[:, frame, :, :, colour] for frame in range(4) for colour in range(3)], 1)
    assert torch.allclose(stacked(frames), flat(channels), atol=1e-6)


@pytest.mark.slow
def test_learners_get_clipped_rewards_and_logs_get_the_score(tmp_path, monkeypatch):
    """Space Invaders pays 5 points or more for each hit."""
    learned, collect = [], RolloutCollector.collect

    def spying(collector):
        rollout = collect(collector)
        learned.extend(rollout.rewards.ravel())
        return rollout

    monkeypatch.setattr(RolloutCollector, "collect", spying)
    settings = {"atari": SMALL, "mode": "train", "run_dir": tmp_path, **QUICK}
    monkeypatch.setattr("hogwild.tasks.gymnasium.atari.MAX_FRAMES", 940)
    hogwild.train(task="ALE/SpaceInvaders-v5", steps=240, **settings)
    hits = [reward for reward in learned if reward]
    assert set(hits) == {1}
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert max(row.get("episode/return_max", 0) for row in rows) >= 5 * len(hits)
    assert not task_for("ALE/Pong-v5", atari={"clip_rewards": False}).training_envs().clip_rewards


def test_a_lost_life_ends_a_training_episode_and_the_same_game_goes_on():
    task = task_for("BreakoutNoFrameskip-v4", atari={"episodic_life": True})
    whole, (by_lives,) = (
        game(task),
        task.training_envs().make(1, SimpleNamespace(heartbeat=int)).unwrapped.envs,
    )
    lives, ends = whole.reset(seed=1)[1]["lives"], []
    by_lives.reset(seed=1)
    for action in np.random.default_rng(0).integers(4, size=2000):
        frames, reward, game_over, _, info = whole.step(action)
        seen, paid, ended, _, told = by_lives.step(action)
        assert (seen[-1] == frames[-1]).all() and paid == reward
        assert ended == (info["lives"] < lives)
        lives = info["lives"]
        if ended:
            ends.append(told["life_lost"])
            first, info = by_lives.reset()
            if game_over:
                break
            assert (first == frames[-1]).all()
    assert ends == [True] * 4 + [False] and info["lives"] == 5


def test_a_seed_starts_a_new_game_after_a_lost_life():
    task = task_for("BreakoutNoFrameskip-v4", atari={"episodic_life": True})
    (env,) = task.training_envs().make(1, SimpleNamespace(heartbeat=int)).unwrapped.envs
    env.reset(seed=1)
    while not env.step(FIRE)[2]:
        pass
    assert env.reset(seed=1)[1]["lives"] == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [
        {"algo": "ppo", "ppo": {"rollout_steps": 50, "epochs": 1, "minibatches": 1}},
        {"algo": "dqn", "replay": {"seed_steps": 5000}},
    ],
)
def test_learners_get_lives_and_logs_get_whole_games(algorithm, tmp_path, monkeypatch):
    played, step = [], Environments.step

    def spying(environments, actions):
        result = step(environments, actions)
        played.append((result.reward.item(), result.terminated.item()))
        return result

    monkeypatch.setattr(Environments, "step", spying)
    settings = {"atari": SMALL, "mode": "train", "run_dir": tmp_path, "log_seconds": 1000, **QUICK}
    hogwild.train(task="ALE/Breakout-v5", steps=800, **settings, **algorithm)
    rewards, ends = np.array(played).T
    game_ends = 1 + ends.nonzero()[0][4::5]  # it has five lives
    (row,) = (row for row in read_metrics(tmp_path / "metrics.jsonl") if "episode/length_mean" in row)
    assert len(game_ends) >= 2 and row["episode/lives"] == 0 and "info/life_lost" not in row
    assert row["episode/length_mean"] == pytest.approx(game_ends[-1] / len(game_ends))
    assert row["episode/return_mean"] == pytest.approx(rewards[: game_ends[-1]].sum() / len(game_ends))


@pytest.mark.parametrize(("algo", "is_on"), [("dqn", True), ("rainbow", True), ("ppo", True), ("a3c", False)])
def test_presets_end_at_a_lost_life_if_their_paper_does_and_older_runs_do_not(algo, is_on):
    settings = {"task": "ALE/Breakout-v5", "algo": algo}
    assert resolve(flatten(settings)).values["atari.episodic_life"] == is_on
    assert not resolve(flatten(migrated(settings, 1))).values["atari.episodic_life"]


@pytest.mark.slow
def test_the_settings_follow_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.tasks.gymnasium.atari.MAX_FRAMES", 200)
    run, settings = tmp_path / "run", {"task": "ALE/Pong-v5", "steps": 16, **QUICK}
    hogwild.train(
        algo="ppo",
        ppo={"rollout_steps": 16, "minibatches": 1},
        atari=SMALL,
        eval_episodes=1,
        run_dir=run,
        **settings,
    )
    for task in (None, "PongNoFrameskip-v4"):
        assert 42 <= hogwild.evaluate(run, task=task, episodes=1, num_processes=0)["steps"] <= 50
    hogwild.train(checkpoint=run, run_dir=tmp_path / "tuned", mode="train", **settings)
    description = json.loads(write_onnx(tmp_path / "tuned")[0].with_suffix(".json").read_text())
    assert description["inputs"]["observation"]["shape"] == ["batch", 2, 32, 32, 3]


@pytest.mark.parametrize(
    ("task", "module", "package"),
    [
        ("ALE/Pong-v5", "ale_py", "ale-py"),
        ("ALE/Pong-v5", "cv2", "opencv"),
        ("Hopper-v5", "mujoco", "mujoco"),
        ("LunarLander-v3", "Box2D", "box2d"),
    ],
)
def test_a_missing_extra_gets_its_install_command(task, module, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"needs {module}.*pip install .*{package}"):
        task_for(task).find_spaces()


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("ALE/Pnog-v5", {}, "Did you mean 'ALE/Pong-v5'"),
        ("ALE/Pong-v5", {"frames": 0}, "atari.frames is 0"),
        ("CartPole-v1", {"frames": 2}, "--atari.frames has no effect.*an Atari game"),
        ("pointnav", {"clip_rewards": False}, "--atari.clip-rewards has no effect.*an Atari game"),
    ],
)
def test_bad_input_is_refused(task, settings, message):
    with pytest.raises(InputError, match=message):
        task_for(task, atari=settings).find_spaces()
