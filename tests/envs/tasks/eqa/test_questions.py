import dataclasses
import math

import numpy as np
import pytest

from envs.plans import room
from envs.tasks.eqa.samples import flat, thing
from hogwild_envs.categories import FIRST_OBJECT
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.camera import build_stage
from hogwild_envs.tasks.eqa.config import QuestionsConfig
from hogwild_envs.tasks.eqa.demonstrations import PoseCamera
from hogwild_envs.tasks.eqa.generator import IN_VIEW, build_questions
from hogwild_envs.tasks.eqa.questions import Question, Vocabulary, ask, hard_to_guess, normalised_entropy
from hogwild_envs.tasks.eqa.rules import EQA_CONFIG

ANY = QuestionsConfig(questions_per_house=8, min_occurrences=1, min_entropy=0.0)


def answers(scene):
    return {question.text: question.answer for question in ask(scene)}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("what room is the sofa located in?", "living_room"),
        ("what colour is the vase?", "red"),
        ("what colour is the chair in the kitchen?", "blue"),
        ("what colour is the chair in the living room?", "green"),
        ("what is on the dining table?", "vase"),
        ("what is under the vase in the kitchen?", "dining_table"),
        ("what is next to the dining table?", "chair"),
        ("what is above the sofa?", "painting"),
        ("what is below the painting?", "sofa"),
        ("what colour is the chair?", None),  # there are two
        ("what room is the chair located in?", None),
        ("what colour is the plant in the kitchen?", None),
        ("what colour is the sofa?", None),  # it has no named colour
        ("what is next to the vase?", None),
    ],
)
def test_a_question_is_asked_only_if_it_has_one_answer(question, answer):
    assert answers(flat()).get(question) == answer


def test_two_kinds_of_neighbour_make_next_to_ambiguous():
    scene = flat()
    crowded = dataclasses.replace(scene, objects=(*scene.objects, thing("bin", 1.1, 3.4, 0, size=0.3)))
    assert "what is next to the dining table?" not in answers(crowded)


def test_the_filter_keeps_questions_that_are_common_and_varied():
    assert normalised_entropy([3, 3, 3]) == pytest.approx(1)
    assert normalised_entropy([9, 1]) == pytest.approx(0.469, abs=1e-3)
    given = {"varied": "aabb", "rare": "abc", "constant": "aaaaa", "skewed": "aaaaaaaaab"}
    asked = [Question("colour", text, answer, 0) for text, each in given.items() for answer in each]
    assert hard_to_guess(asked, min_occurrences=4, min_entropy=0.5) == {"varied"}


def test_tokens_are_numbered_as_the_original_does():
    vocabulary = Vocabulary.of(["what is it?"], ["red"])
    assert vocabulary.words == ("<NULL>", "<START>", "<END>", "<UNK>", "is", "it", "what")
    assert vocabulary.encode(["what is that?", "it?"]).tolist() == [[6, 4, 3, 2], [5, 2, 0, 0]]
    assert vocabulary.decode([6, 4, 5, 2, 0]) == "what is it?"


def test_walks_are_short_and_end_facing_the_target_with_it_in_view():
    scene = flat()
    split = build_questions(open_scenes(scene), EQA_CONFIG, ANY)
    assert len(split.demonstrations) == 8
    for demo in split.demonstrations:
        (target,) = [q.target for q in ask(scene) if q.text == demo.question]
        seen = PoseCamera(EQA_CONFIG).render(build_stage(scene), demo.poses[-1:], "semantic")["semantic"]
        assert (seen[..., 1] == FIRST_OBJECT + target).mean() >= IN_VIEW
        bearing = np.angle(complex(*scene.objects[target].centre - demo.poses[-1, :2]))
        assert abs(math.remainder(bearing - demo.poses[-1, 2], math.tau)) <= math.radians(10)
        walked_m = np.hypot(*np.diff(demo.poses[:, :2], axis=0).T).sum()
        assert walked_m <= 1.1 * math.dist(demo.poses[0, :2], demo.poses[-1, :2]) + 0.3


def test_houses_without_questions_are_explained():
    with pytest.raises(InputError, match="nothing to ask"):
        build_questions(open_scenes(room()), EQA_CONFIG, ANY)
    with pytest.raises(InputError, match=r"nothing to ask in scene 'val-000000'.*more generated ones"):
        build_questions(open_scenes("generated:val:1"), EQA_CONFIG, ANY)
    with pytest.raises(InputError, match="min-occurrences 1"):
        build_questions(open_scenes(flat()), EQA_CONFIG, dataclasses.replace(ANY, min_occurrences=4))


@pytest.mark.slow
def test_procthor_houses_have_questions(public_data):
    demos = build_questions(
        open_scenes(public_data / "procthor"), EQA_CONFIG, ANY.changed(houses=3)
    ).demonstrations
    assert len({demo.scene for demo in demos}) >= 2
    assert any(demo.question.startswith("what room") for demo in demos)
