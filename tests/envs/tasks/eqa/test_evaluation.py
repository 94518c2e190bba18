import dataclasses

import numpy as np
import pytest

from envs.tasks.eqa.samples import flat
from hogwild.evaluation.player import play
from hogwild.evaluation.scores import summarise
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.camera import build_stage
from hogwild_envs.tasks.eqa.baselines import BASELINES
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, PoseCamera
from hogwild_envs.tasks.eqa.evaluation import METRICS, EqaEpisodes
from hogwild_envs.tasks.eqa.questions import as_text
from hogwild_envs.tasks.eqa.rules import EQA_CONFIG, EqaEpisode

STOP, FORWARD, LEFT, RIGHT = range(4)

# 39 steps east, from x = 7.35 to 17.1, which is 1.1 m inside the living room.
DEMO = Demonstration(
    episode_id=3,
    scene="flat",
    question="what room is the sofa located in?",
    answer="living_room",
    target_box=np.array([[18.9, 1.5, 0], [19.9, 2.5, 0.8]]),
    room_box=np.array([[16, 0, 0], [20, 4, 2.5]]),
    actions=np.array([FORWARD] * 39 + [STOP]),
    poses=np.array([[7.35 + 0.25 * step, 2, 0] for step in range(40)]),
)


class Recorder:
    def __init__(self):
        self.frames = []

    def answer(self, questions, frames):
        self.frames.append(frames)
        return ["living_room"] * len(questions)

    def guess(self, questions):
        return ["kitchen"] * len(questions)


def episodes(*spawns, answering=None, demo=DEMO):
    return EqaEpisodes(open_scenes(flat()), [EqaEpisode(demo, k) for k in spawns], answering)


def frames(poses):
    return PoseCamera(EQA_CONFIG).render(build_stage(flat()), poses, "rgb")["rgb"]


def test_the_history_is_the_experts_and_nothing_of_it_follows_the_spawn():
    batch, expected = episodes(30), frames(DEMO.poses)
    observation = batch.reset()
    assert set(observation) == {"rgb", "question", "previous_action"}
    assert as_text(observation["question"][0]) == DEMO.question
    assert not observation["previous_action"].any()
    for step in range(1, 11):
        observation, done = batch.step([STOP])
        assert not done[0]
        assert observation["previous_action"][0].tolist() == [0, 1, 0, 0]
        assert np.array_equal(observation["rgb"][0], expected[step])
    observation, _ = batch.step([LEFT])
    assert observation["previous_action"][0].tolist() == [0, 0, 1, 0]
    assert batch.poses()[0] == pytest.approx([9.85, 2, np.radians(15)])


def test_the_metrics_of_a_walk_in_and_out_of_the_room():
    answering = Recorder()
    batch = episodes(10, answering=answering)
    for action in [LEFT] * 30 + [FORWARD] * 6 + [LEFT] * 12 + [FORWARD] * 8 + [STOP]:
        batch.step([action])
    (row,) = batch.results()
    expected = {"d_0": 2.25, "d_min": 0.75, "d_T": 2.75, "d_delta": -0.5, "r_e": 1, "r_T": 0, "stop": 1}
    assert {name: row[f"{name}_10"] for name in expected} == pytest.approx(expected)
    assert (row["ep_len_10"], row["history"], row["steps"]) == (27, 30, 57)
    assert (row["accuracy_10"], row["accuracy_expert"], row["accuracy_question_only"]) == (1, 1, 0)
    own, experts = answering.frames
    walked = np.array([[14.35 + 0.25 * age, 2, np.pi] for age in reversed(range(5))])
    assert (own[0] == frames(walked)).mean() > 0.99
    assert np.array_equal(experts[0], frames(DEMO.poses[-5:]))
    assert batch.verdict(0) == ("answered living room", True)


def scores(name, batch):
    play(batch, batch.reset(), BASELINES[name](batch), range(len(batch)), 0, lambda _: None)
    return summarise(batch.results(), METRICS)


def test_baselines_and_invalid_cases():
    batch = episodes(10, 30, 50)
    oracle, forward, random = (scores(name, batch) for name in ("oracle", "forward", "random"))
    assert (oracle["episodes"], oracle["invalid_episodes"]) == (2, {"path shorter than 50 actions": 1})
    assert "d_delta_50" not in oracle
    assert (oracle["d_delta_30"], oracle["ep_len_30"], oracle["r_T_30"]) == pytest.approx((7.25, 30, 1))
    assert (forward["d_min_30"], forward["d_T_30"]) == pytest.approx((0, 1.7), abs=0.01)  # at the sofa
    assert (forward["stop_30"], forward["ep_len_30"], random["ep_len_10"]) == (0, 100, 100)


def test_a_goal_off_the_floor_is_invalid():
    poses = DEMO.poses.copy()
    poses[-1, 1] = 9
    assert (
        episodes(10, demo=dataclasses.replace(DEMO, poses=poses)).results()[0]["invalid"]
        == "goal off the floor"
    )
