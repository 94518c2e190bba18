import json
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import AtariPreprocessing

import hogwild
from hogwild import builders
from hogwild.algorithms.common.rollout import RolloutCollector
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten
from hogwild.export.onnx_file import write_onnx
from hogwild.networks.features import ImageFeatures
from hogwild.registry import task_name
from hogwild_envs.errors import InputError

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
