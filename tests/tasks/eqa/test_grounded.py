"""The grounded agent: its parts against known answers, and what it may and may not see."""

import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.vector import VectorWrapper

import hogwild
from envs.tasks.eqa.samples import flat
from envs.tasks.eqa.test_evaluation import DEMO
from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.wrapper_state import WrapperState
from hogwild.cli.original_flags import translated
from hogwild.config.resolve import resolve
from hogwild.engine.protocols import WorkerContext
from hogwild.evaluation.player import play
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.pretrained import load_pretrained
from hogwild.report.page import write_report
from hogwild.tasks.eqa.grounded import grounding
from hogwild.tasks.eqa.grounded.grounding import CATEGORIES, COLOURS, QUALITIES, ROOMS, SECTORS, ground, named
from hogwild.tasks.eqa.grounded.learning import AnswerLearner
from hogwild.tasks.eqa.grounded.pretraining import LabelledViews, pretrain_recogniser
from hogwild.tasks.eqa.grounded.segmenter import CELL, Lens
from hogwild.tasks.eqa.grounded.training_envs import PerceivingEnvs, Walk
from hogwild.tasks.eqa.grounded.words import Names, Words
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.camera import build_stage
from hogwild_envs.tasks.eqa.baselines import EqaExpert
from hogwild_envs.tasks.eqa.config import GROUNDED_SENSORS
from hogwild_envs.tasks.eqa.demonstrations import PoseCamera
from hogwild_envs.tasks.eqa.evaluation import EqaEpisodes
from hogwild_envs.tasks.eqa.question_files import write_questions
from hogwild_envs.tasks.eqa.questions import Vocabulary
from hogwild_envs.tasks.eqa.rules import EQA_CONFIG, EqaEpisode
from tasks.eqa.small import small_grounded, small_settings, task_of

STOP, FORWARD, LEFT, RIGHT = range(4)
LENS = Lens(EQA_CONFIG)
TABLE, VASE, NEAR_CHAIR, FAR_CHAIR = range(4, 8)  # instances of the flat


@pytest.fixture(scope="module")
def grounded(tmp_path_factory):
    return small_grounded(tmp_path_factory.mktemp("eqa"))


@pytest.fixture
def task(grounded):
    return task_of(grounded)


@pytest.fixture
def model(task):
    """With an answerer that is swayed by what it sees."""
    torch.manual_seed(0)
    model = task.models()["grounded"](task.find_spaces())
    load_pretrained(model)
    with torch.no_grad():
        model.perception.answerer.gates.bias.normal_(std=5)
        model.perception.answerer.relevance.bias.fill_(1)
    return model.eval()


def view(*pose):
    return PoseCamera(EQA_CONFIG).render(build_stage(flat()), np.array([pose], float), "depth", "semantic")


def grounded_view(pose, category, room=grounding.NOT_NAMED):
    """From perfect labels. Categories and colours are the instances, but the chairs share a category."""
    seen = view(*pose)
    instances = seen["semantic"][:, CELL // 2 :: CELL, CELL // 2 :: CELL, 1].reshape(1, -1)
    labels = np.where(instances == FAR_CHAIR, NEAR_CHAIR, instances), instances, 1 * (instances == FAR_CHAIR)
    chances = [
        np.eye(size, dtype=np.float32)[ids]
        for size, ids in zip((CATEGORIES, COLOURS, ROOMS), labels, strict=True)
    ]
    given = (
        LENS.rays(CELL).reshape(-1, 3),
        np.array([[category, room]]),
        np.ones((CATEGORIES, ROOMS), np.float32),
    )
    return [part[0] for part in ground(*chances, LENS.metres(seen["depth"]), *given)]


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("what is on the tv stand?", "tv_stand"),
        ("what is under the TV?", "tv"),
        ("what colour is the floor lamp in the bedroom?", "floor_lamp"),
        ("is the lamp next to the bed?", "lamp"),
        ("what colour is the bookshelf in the bedroom?", None),
    ],
)
def test_a_question_names_whole_words(question, name):
    names = ("floor", "tv", "lamp", "bed", "shelf", "tv_stand", "floor_lamp")
    assert named(question, names) == (names.index(name) if name else grounding.NOT_NAMED)


def test_the_lens_puts_the_floor_at_height_zero():
    seen = view(10, 2, 0.7)
    heights_m = EQA_CONFIG.camera_height_m + LENS.metres(seen["depth"])[0] * LENS.rays()[..., 2]
    is_floor = seen["semantic"][0, ..., 1] == 2
    assert is_floor.sum() > 500 and abs(heights_m[is_floor]).max() < 0.02


def test_the_evidence_has_the_targets_colour_and_what_stands_on_it():
    evidence, cues, (ahead_m, left_m, sureness) = grounded_view((2.5, 1.2, math.pi / 2), TABLE)
    assert evidence[QUALITIES : QUALITIES + COLOURS].argmax() == TABLE
    zones = evidence[QUALITIES + COLOURS + ROOMS :].reshape(3, 3, CATEGORIES)  # by ring and level
    assert zones[:, 2, VASE].max() == 1 and not zones[:, 0, VASE].any()
    assert not zones[0, :, NEAR_CHAIR].any() and zones[1:, :, NEAR_CHAIR].any()
    assert 1.6 < ahead_m < 2.3 and left_m == pytest.approx(0.5, abs=0.25) and sureness > 0.5
    assert cues[: SECTORS // 2].sum() > 2 * cues[SECTORS // 2 : SECTORS].sum()


def test_a_thing_in_another_room_is_not_the_target():
    pose = (15, 3, 0)  # facing the living room's chair
    assert grounded_view(pose, NEAR_CHAIR, room=1)[2][2] > 0.5
    assert grounded_view(pose, NEAR_CHAIR, room=0)[2][2] == 0
    assert not any(part.any() for part in grounded_view(pose, grounding.NOT_NAMED))


@pytest.mark.slow
def test_the_segmenter_learns_to_name_what_it_sees(task):
    dataset, lens = task.open_dataset(), Lens(task.embodiment.config)
    segmenter = pretrain_recogniser(dataset, lens, 200).segmenter
    rgb, depth_m, cells, categories, *_ = next(LabelledViews(dataset, lens).batches())
    given = segmenter.heads[0](segmenter(rgb, depth_m)).argmax(-1).gather(1, cells)
    assert (given == categories).float().mean() > 0.8
    assert (given == categories)[categories > 3].float().mean() > 0.4


def test_during_the_history_odometry_is_that_of_the_experts_walk():
    batch = EqaEpisodes(open_scenes(flat()), [EqaEpisode(DEMO, 30)], sensors=GROUNDED_SENSORS)
    observation = batch.reset()
    assert set(observation) == {*GROUNDED_SENSORS, "question", "previous_action"}
    for step in range(1, 13):  # the last two are its own
        observation = batch.step([FORWARD if step > 10 else LEFT])[0]
        assert [*observation["gps"][0], *observation["compass"][0]] == pytest.approx(
            [step / 4, 0, 0], abs=1e-5
        )


def test_a_respondent_gets_its_own_frames_from_the_spawn_on_and_none_of_the_experts():
    walks = []
    batch = EqaEpisodes(open_scenes(flat()), [EqaEpisode(DEMO, 30)], sensors=GROUNDED_SENSORS)
    batch.policy = SimpleNamespace(
        answer_walk=lambda _, rgb, depth: walks.append(depth) or "living_room", guess=list
    )
    batch.reset()
    shown = [batch.step([action])[0]["depth"][0].copy() for action in [STOP] * 10 + [LEFT, FORWARD, STOP]]
    assert batch.results()[0]["accuracy_30"] == 1
    np.testing.assert_allclose(walks[0], shown[9:12], atol=1e-5)


def test_a_respondent_answers_from_depths_as_noisy_as_it_walked_with():
    walks, config = [], EQA_CONFIG.changed(depth_noise=0.1)
    batch = EqaEpisodes(open_scenes(flat()), [EqaEpisode(DEMO, 40)], sensors=GROUNDED_SENSORS, config=config)
    batch.policy = SimpleNamespace(answer_walk=lambda _, rgb, depth: walks.append(depth) or "", guess=list)
    shown, true = batch.reset()["depth"].copy(), view(*DEMO.poses[0])["depth"]
    batch.step([STOP])
    batch.results()
    spreads = [(depth / true)[true < 0.5].std() for depth in (shown, walks[0])]
    assert spreads == pytest.approx([0.1, 0.1], rel=0.1)


def test_a_policy_that_only_walks_is_not_said_to_have_answered():
    batch = EqaEpisodes(open_scenes(flat()), [EqaEpisode(DEMO, 40)])
    batch.reset()
    batch.step([STOP])
    batch.results()
    assert batch.verdict(0) == ("9.8 m from the goal", False)


def test_odd_readings_do_not_spoil_the_state_or_hide_the_question(task, model):
    observation = as_tensors(task.episodes("generated:val", 3, 0).open(range(1), lambda: None).reset())
    observation["depth"][0, 0, :2, 0] = torch.tensor([-0.001, 1e38])
    observation["previous_action"][0, FORWARD] = 1
    logits, _, state = model(observation, torch.zeros(1, model.state_size))
    assert logits.isfinite().all() and state.isfinite().all() and state[0, 0] > 4  # a category was named


@pytest.mark.parametrize("metres", [math.nan, math.inf, 1e30])
def test_a_pose_that_is_no_place_is_refused(task, model, metres):
    observation = as_tensors(task.episodes("generated:val", 3, 0).open(range(1), lambda: None).reset())
    observation["gps"][0, 0] = metres
    with pytest.raises(InputError, match="in metres"):
        model(observation, torch.zeros(1, model.state_size))


def test_the_running_answer_is_that_from_the_whole_walk(task, model):
    demos = task.open_dataset().demonstrations[:8]
    batch = EqaEpisodes(
        task.open_dataset().houses,
        [EqaEpisode(demo, len(demo)) for demo in demos],
        sensors=GROUNDED_SENSORS,
        config=task.embodiment.config,
    )
    policy, frames = model.own_policy(greedy=False), []
    observation, state = batch.reset(), policy.initial_state(len(demos))
    for _ in range(6):
        frames.append({name: observation[name].copy() for name in ("rgb", "depth")})
        state = policy.act(observation, state, np.zeros((len(demos), 1)))[1]
        observation = batch.step([LEFT] * len(demos))[0]
    whole = [
        policy.answer_walk(
            demo.question, *(np.stack([f[name][row] for f in frames]) for name in ("rgb", "depth"))
        )
        for row, demo in enumerate(demos)
    ]
    assert policy.answer_now(state) == whole != policy.guess([demo.question for demo in demos])


def test_a_rows_play_does_not_depend_on_the_others(task, model):
    episodes = task.episodes("generated:val", 9, 0)

    def played(indices):
        batch = episodes.open(indices, lambda: None)
        batch.policy = policy = model.own_policy(greedy=False)
        play(batch, batch.reset(), policy, indices, 0, lambda _: None)
        return batch.results()

    assert played(range(9))[3:4] == played(range(3, 4))


def test_threads_can_share_a_model(task, model):
    episodes = task.episodes("generated:val", 48, 0)
    seen = [as_tensors(episodes.open(rows, lambda: None).reset()) for rows in (range(24), range(24, 48))]

    def logits(observation):
        return model(observation, torch.zeros(24, model.state_size))[0]

    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(list(pool.map(logits, seen * 20)), list(map(logits, seen)) * 20)


def perceiving(task, model, walks, answer_reward=0.0):
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(0), telemetry=Telemetry(), heartbeat=lambda: None
    )
    return PerceivingEnvs(task.training_envs().make(4, context), model.perception, answer_reward, walks)


def test_training_shows_the_navigator_what_the_whole_model_would(task, model):
    envs, state = perceiving(task, model, []), torch.zeros(4, model.state_size)
    observation, memory = envs.reset(seed=0)[0], torch.zeros(4, model.navigator.state_size)
    for step in range(30):  # through stops and time limits
        sensed = as_tensors(
            {name: part for name, part in observation.items() if name not in ("features", "advice")}
        )
        whole, _, state = model(sensed, state)
        alone, _, memory = model.navigator(as_tensors(observation), memory)
        torch.testing.assert_close(whole, alone)
        observation, _, *ends, _ = envs.step(np.array([FORWARD, LEFT, 1 + step % 3, step % 4]))
        goes_on = torch.from_numpy(~(ends[0] | ends[1]))[:, None]
        state, memory = state * goes_on, memory * goes_on


def test_a_walk_earns_the_rise_in_the_chance_of_its_answer_and_pays_for_giving_up(task, model):
    walks, perception = [], model.perception
    paid, unpaid = perceiving(task, model, walks, 2.0), perceiving(task, model, [])
    paid.reset(seed=0), unpaid.reset(seed=0)
    asked, left_m = list(paid.unwrapped.task.answers), paid.unwrapped.task.batch.agents["distance_m"][0]
    actions = np.array([STOP, LEFT, LEFT, RIGHT])
    rewards = np.array([[envs.step(actions)[1] for envs in (paid, unpaid)] for _ in range(17)])
    assert rewards[0, 0, 0] == pytest.approx(-0.01 + 1.5 - min(left_m, 4), abs=1e-4)

    def chance(walk, frames):
        evidence = torch.from_numpy(walk.evidence[:frames])
        sums = perception.answerer(walk.question.expand(frames, -1), evidence).sum(0, keepdim=True)
        return perception.logits(sums, walk.prior).softmax(1)[0, walk.answer].item()

    earned = (rewards[:, 0] - rewards[:, 1]).sum(0)[1:]
    assert [perception.words.read().vocabulary.answers[walk.answer] for walk in walks[-3:]] == asked[1:]
    assert earned == pytest.approx([2 * (chance(w, 18) - chance(w, 1)) for w in walks[-3:]], abs=1e-4)
    assert abs(earned).max() > 1e-3


def test_no_wrapper_saves_or_restores_the_simulator_that_it_holds(task, model):
    class Normalising(VectorWrapper):
        def __init__(self, envs):
            super().__init__(envs)
            self.task, self.mean = envs.unwrapped.task, 0.0

    envs = Normalising(perceiving(task, model, []))
    state = WrapperState(envs)
    envs.reset(seed=0)
    envs.mean = 1.0
    assert list(state.read()) == ["Normalising.mean"]
    address = envs.task.batch._address
    state.restore({"Normalising.task.batch._address": np.array(8.0)})
    assert envs.task.batch._address == address


def test_the_expert_leads_at_first_and_then_hands_over(task, model):
    envs = perceiving(task, model, [])
    envs.reset(seed=0)
    envs.step(np.full(4, STOP))
    expert, followed, obeyed = EqaExpert(envs.unwrapped), 0, 0
    for _ in range(60):
        advice = expert.advise()
        observation, _, *ends, _ = envs.step(np.full(4, RIGHT))
        taken, counted = observation["previous_action"].argmax(1), ~(ends[0] | ends[1]) & (advice != RIGHT)
        assert ((taken == advice) | (taken == RIGHT))[counted].all()
        followed, obeyed = (
            followed + (taken == advice)[counted].sum(),
            obeyed + (taken == RIGHT)[counted].sum(),
        )
    assert followed > 10 and obeyed > 10


def test_the_answerer_learns_to_believe_the_frames_that_show_the_target(task):
    """Nine frames without the target say a random colour, and the one with it says the truth."""
    perception, random = task.models()["grounded"](task.find_spaces()).perception, np.random.default_rng(0)
    perception.words.write(Words(Vocabulary((), ("red", "blue")), Names((), ("red", "blue"), ())))
    prior = torch.tensor([0.0, 0.0] + [-30.0] * 254)

    def walk():
        evidence, answer = np.zeros((10, grounding.EVIDENCE), np.float32), random.integers(2)
        evidence[1:, QUALITIES + random.integers(2)] = evidence[0, [0, QUALITIES + answer]] = 1
        return Walk(torch.ones(128), prior, evidence, answer)

    walks, optimizer = (
        [walk() for _ in range(16 * 60)],
        torch.optim.Adam(perception.answerer.parameters(), 1e-2),
    )
    learner = AnswerLearner(SimpleNamespace(learn=lambda _: []), perception, walks, Telemetry())
    for _ in learner.learn(None):
        optimizer.step()
        optimizer.zero_grad()
    for question, _, evidence, answer in (walk() for _ in range(20)):
        sums = perception.answerer(question.expand(10, -1), torch.from_numpy(evidence)).sum(0, keepdim=True)
        assert perception.logits(sums, prior).softmax(1)[0, answer] > 0.9


@pytest.mark.slow
def test_a_checkpoint_walks_and_answers_without_the_cache(grounded, tmp_path):
    hogwild.train(grounded, steps=512, mode="train", run_dir=tmp_path / "run")
    scores = hogwild.evaluate(tmp_path / "run", episodes=9, num_processes=0, eqa={"data": tmp_path / "new"})
    assert {"accuracy_10", "accuracy_expert", "accuracy_question_only"} <= set(scores)
    assert {path.name.split("-")[0] for path in (tmp_path / "new").iterdir()} == {"questions"}

    agent = hogwild.load_policy(tmp_path / "run")
    with pytest.raises(InputError, match="Call act"):
        agent.answer()
    seen = {
        "rgb": np.zeros((32, 32, 3), np.uint8),
        "depth": np.full((32, 32, 1), 0.2),
        "gps": (0, 0),
        "compass": [0],
    }
    assert agent.act(seen | {"question": "what colour is the sofa?"}) in range(4)
    assert agent.answer() in hogwild.load_model(tmp_path / "run").perception.words.read().vocabulary.answers


@pytest.mark.slow
def test_a_checkpoint_is_scored_without_its_question_file_and_reported_beside_an_original(
    grounded, task, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # where a report of several runs is written
    write_questions(tmp_path / "train.h5", task.cache.training_split())
    hogwild.train(grounded, eqa={"train_file": tmp_path / "train.h5"}, steps=64, run_dir=tmp_path / "new")
    hogwild.train(small_settings(grounded["eqa"]["data"]), steps=64, run_dir=tmp_path / "old")
    pages = [
        write_report([tmp_path / name for name in order]).read_text()
        for order in (("new", "old"), ("old", "new"))
    ]
    alone = write_report([tmp_path / "old"]).read_text()
    assert pages[0].count("–") == pages[1].count("–") and pages[0].count("oracle") >= alone.count("oracle")
    (tmp_path / "train.h5").unlink()
    assert "accuracy_10" in hogwild.evaluate(tmp_path / "new", episodes=9, num_processes=0)


@pytest.mark.slow
def test_a_scripted_policy_builds_only_the_questions_that_it_is_asked(tmp_path):
    few = {"data": tmp_path, "houses": 8, "min_occurrences": 1, "min_entropy": 0.0}
    settings = {"task": "eqa", "policy": "oracle", "episodes": 9, "num_processes": 0}
    scores = hogwild.evaluate(**settings, eqa=few)
    assert scores["d_delta_10"] > 0 and "accuracy_10" not in scores and len(list(tmp_path.iterdir())) == 1
    asked = few | {"answer_baselines": True, "encoder_steps": 2, "answerer_steps": 2}
    assert "accuracy_10" in hogwild.evaluate(**settings, eqa=asked)


@pytest.mark.parametrize(
    ("given", "model", "algo", "sensors"),
    [
        ({}, "grounded", "ppo", 4),
        ({"algo": "a3c"}, "grounded", "a3c", 4),
        ({"model": "pacman"}, "pacman", "imitation", 1),
        ({"algo": "imitation"}, "lstm+q", "imitation", 1),
        ({"model": "lstm", "algo": "a3c"}, "lstm", "a3c", 1),
    ],
)
def test_the_model_and_the_algorithm_choose_each_other(given, model, algo, sensors):
    config = resolve({"task": "eqa"} | given)
    assert (config.model, config.algo, len(config.sensors)) == (model, algo, sensors)


def test_the_originals_flags_mean_imitation_only_if_they_need_it():
    assert "--algo" not in translated(["-num_processes", "2"])
    assert translated(["-cache"])[:4] == ["--task", "eqa", "--algo", "imitation"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algo": "imitation", "model": "grounded"}, "learns by --algo a3c or ppo"),
        ({"sensors": ("rgb", "depth", "gps", "compass", "semantic")}, "and nothing else"),
        ({"sim": {"image_width": 40}}, "that 16 divides"),
        ({"eqa": {"dropout": 0.1}}, "no effect"),
        ({"network": {"channels": (8, 8)}}, "no effect"),
        ({"model": "lstm", "eqa": {"answer_reward": 1}}, "no effect"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_built(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hogwild.train({"task": "eqa", "eqa": {"data": tmp_path}}, **given, run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())
