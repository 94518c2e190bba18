"""From houses to demonstrations: ask, filter, find views of each target, and let the expert walk."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import shapely

from hogwild_envs.categories import FIRST_OBJECT
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.scenes.window import warn_unusable
from hogwild_envs.sim.camera import build_stage
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.random_streams import stream_for, uniform
from hogwild_envs.tasks.core.rules import InvalidEpisode, snap
from hogwild_envs.tasks.eqa.baselines import EqaExpert
from hogwild_envs.tasks.eqa.config import QuestionsConfig
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, PoseCamera, QuestionSplit, vocabulary_of
from hogwild_envs.tasks.eqa.questions import Question, ask, hard_to_guess
from hogwild_envs.tasks.eqa.rules import EqaRules

BEARINGS = np.exp(1j * np.linspace(0, math.tau, 12, endpoint=False))  # from a target, in its own frame
GAPS_M = np.array([0.7, 1.2, 1.7])  # between its footprint and a viewpoint
IN_VIEW = 0.004  # the least share of a frame that the target, and the thing that is the answer, must fill
FULL_VIEW = 0.15  # a greater share is no better
GOOD_VIEW = 0.6  # of the best view's share
STARTS_TRIED = 30
LONGEST_WALK = 1000  # actions

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # yields the items, and may show the progress


def build_questions(
    library: SceneLibrary,
    sim: SimConfig,
    config: QuestionsConfig,
    track: Track = lambda items, _: items,
    key: tuple[str, ...] = (),
) -> QuestionSplit:
    """The same houses and settings always give the same demonstrations. Another `key` draws other walks."""
    indices = range(len(library))[: config.houses]
    asked: dict[int, list[Question]] = {}
    for index in track(indices, "Asking questions"):
        with _skipping(library, index, only=len(indices) == 1):
            asked[index] = ask(library.load(index))
    every = [question for questions in asked.values() for question in questions]
    if not every:
        where = f"scene {library.name(indices[0])!r}" if len(indices) == 1 else f"{len(indices)} scenes"
        raise InputError(
            f"There is nothing to ask in {where}: a question needs a labelled object in a labelled room. "
            "Give furnished houses, such as ProcTHOR's, or more generated ones, since some of those are bare."
        )
    kept = hard_to_guess(every, min_occurrences=config.min_occurrences, min_entropy=config.min_entropy)
    demonstrations: list[Demonstration] = []
    for index in track([index for index in asked if asked[index]], "Walking to the answers"):
        if questions := [question for question in asked[index] if question.text in kept]:
            with _skipping(library, index, only=False):
                walks = _HouseWalks(library.load(index), sim, config.questions_per_house, key)
                demonstrations += walks.demonstrate(questions, first_id=len(demonstrations))
    if not demonstrations:
        raise InputError(
            f"Of {len(every)} questions in {len(asked)} houses, none is both hard to guess and in view of a "
            "place that the agent can walk to. Give more houses, or pass --eqa.min-occurrences 1 "
            "--eqa.min-entropy 0."
        )
    vocabulary = vocabulary_of(demonstrations)
    return QuestionSplit(
        demonstrations=demonstrations, vocabulary=vocabulary, forward_m=sim.forward_m, turn_deg=sim.turn_deg
    )


@contextmanager
def _skipping(library: SceneLibrary, index: int, *, only: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if only:
            raise
        warn_unusable(library.name(index), error)


class _HouseWalks:
    """One house, with an expert for each of its questions."""

    def __init__(self, scene: Scene, sim: SimConfig, count: int, key: tuple[str, ...]) -> None:
        self._key = (scene.name, *key)
        config = dataclasses.replace(sim, max_steps=LONGEST_WALK, actuation_noise=0.0)
        self.task = EqaRules(count, sensors=(), config=config)
        self.task.load_scene(0, self.task.prepare(scene))
        self._scene, self._stage, self._camera = scene, build_stage(scene), PoseCamera(config)
        self._mesh = self.task.batch.levels[0].mesh

    def demonstrate(self, questions: list[Question], first_id: int) -> list[Demonstration]:
        agents, chosen = self.task.batch.agents, list[Question]()
        for question in self._interleaved(questions) if self._mesh.cumulative_m2[-1] else ():
            if len(chosen) < len(agents) and self._choose_start(len(chosen), question):
                chosen.append(question)
        found: list[Demonstration] = []
        for question, (actions, poses) in zip(chosen, self._walk(len(chosen)), strict=True):
            if len(actions) < LONGEST_WALK and self._view_shares(question, poses[-1:])[0] >= IN_VIEW:
                item = self._scene.objects[question.target]
                demo = Demonstration(
                    episode_id=first_id + len(found),
                    scene=self._scene.name,
                    question=question.text,
                    answer=question.answer,
                    target_box=_box(item.footprint(), item.bottom_m, item.top_m),
                    room_box=_box(self._scene.rooms[item.room].outline, 0.0, self._scene.ceiling_m),
                    actions=actions,
                    poses=poses,
                )
                found.append(demo)
        return found

    def _interleaved(self, questions: list[Question]) -> Iterator[Question]:
        """At random, but with the kinds taking turns, so that the commonest does not crowd out the rest."""
        order = np.random.default_rng(stream_for(*self._key)).permutation(len(questions))
        kinds: dict[str, list[Question]] = {}
        for index in order:
            kinds.setdefault(questions[index].kind, []).append(questions[index])
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*kinds.values())))

    def _choose_start(self, row: int, question: Question) -> bool:
        """Put the row at a random start, aimed at the nearest good view of the target."""
        agent, config = self.task.batch.agents[row], self.task.config
        target, views = np.array(self._scene.objects[question.target].centre), self._viewpoints(question)
        agent["stream"] = stream_for(*self._key, question.text)
        for _ in range(STARTS_TRIED * bool(len(views))):
            agent["triangle"], agent["x"], agent["y"] = random_point(self._mesh, agent)
            distances_m = np.full(len(views), math.inf)
            for number, view in enumerate(views):
                with suppress(InvalidEpisode):
                    distances_m[number] = self.task.aim(row, view, target)
            if config.min_episode_m <= distances_m.min() <= config.max_episode_m:
                self.task.aim(row, views[distances_m.argmin()], target)
                agent["heading_rad"] = math.pi * (2 * uniform(agent) - 1)
                return True
        return False

    def _viewpoints(self, question: Question) -> Floats:
        """[K, 2] places in the target's room from which it, and the answer, show well."""
        item = self._scene.objects[question.target]
        with np.errstate(divide="ignore"):
            edges_m = np.minimum(item.size_m[0] / abs(BEARINGS.real), item.size_m[1] / abs(BEARINGS.imag)) / 2
        centre = complex(*item.centre)
        places = (centre + np.exp(1j * item.yaw_rad) * BEARINGS * (edges_m + GAPS_M[:, None])).ravel()
        room = shapely.Polygon(self._scene.rooms[item.room].outline)
        poses = []
        for place in places[shapely.contains_xy(room, places.real, places.imag)]:
            with suppress(InvalidEpisode):
                _, x, y = snap(self._mesh, (place.real, place.imag), "")
                poses.append((x, y, math.atan2(centre.imag - y, centre.real - x)))
        if not poses:
            return np.zeros((0, 2))
        shares = self._view_shares(question, np.array(poses)).clip(max=FULL_VIEW)
        return np.array(poses)[shares >= max(IN_VIEW, GOOD_VIEW * shares.max()), :2]

    def _view_shares(self, question: Question, poses: Floats) -> Floats:
        """Of each frame, the share that the target fills, or that the answer does if that is less."""
        seen = self._camera.render(self._stage, poses, "semantic")["semantic"][..., 1] - FIRST_OBJECT
        wanted = [(question.target,), question.answer_objects or (question.target,)]
        return np.min([np.isin(seen, objects).mean((1, 2)) for objects in wanted], axis=0)

    def _walk(self, count: int) -> list[tuple[np.ndarray, Floats]]:
        """The actions and poses of the first `count` rows."""
        task, expert, actions, poses = self.task, EqaExpert(self), [], []
        agents = task.batch.agents
        task.begin(np.arange(len(agents)) < count)
        while not task.batch.done.all():
            poses.append(agents[["x", "y", "heading_rad"]].tolist())
            actions.append(expert.advise())
            task.advance(actions[-1])
        every_action, every_pose = np.array(actions), np.array(poses)
        return [
            (every_action[:steps, row].copy(), every_pose[:steps, row].copy())
            for row, steps in enumerate(agents["steps"][:count])
        ]


def _box(outline: Floats, bottom_m: float, top_m: float) -> Floats:
    return np.array([[*outline.min(0), bottom_m], [*outline.max(0), top_m]])
