"""EmbodiedQA's evaluation: watch the expert until k actions remain, take over, and then answer."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.body import ACTIONS, wrap_angle
from hogwild_envs.sim.random_streams import stream_for
from hogwild_envs.sim.sensors import COMPASS, GPS, Observation
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.eqa.demonstrations import PoseCamera, last_frames
from hogwild_envs.tasks.eqa.questions import as_words
from hogwild_envs.tasks.eqa.rules import EqaEpisode, EqaRules

SPAWNS = (10, 30, 50)  # actions from the end of the demonstration
MEASURES = ("d_delta", "d_0", "d_T", "d_min", "r_T", "r_e", "stop", "ep_len", "accuracy")
ANSWER_METRICS = ("accuracy_expert", "accuracy_question_only")
METRICS = (*(f"{name}_{k}" for k in reversed(SPAWNS) for name in MEASURES), *ANSWER_METRICS)
SAME_BOX_M = 0.05


class Answering(Protocol):
    """What answers for a navigator that only walks."""

    def answer(self, questions: Sequence[str], frames: np.ndarray) -> list[str]:
        """`frames` is uint8 [N, FRAMES, H, W, 3], oldest first."""

    def guess(self, questions: Sequence[str]) -> list[str]: ...


@runtime_checkable
class Respondent(Protocol):
    """A policy that answers for itself."""

    def answer_walk(self, question: str, rgb: np.ndarray, depth: np.ndarray) -> str:
        """From the images of each step of a walk."""

    def guess(self, questions: Sequence[str]) -> list[str]: ...


class EqaEpisodes(FixedEpisodes):
    """Until its spawn, a row ignores its actions and shows the demonstration's frames and actions.

    To the rules it is done until then, so nothing of the history is counted. The question of a row
    that is over is blank.
    """

    rules = EqaRules
    task: EqaRules
    policy: object = None  # the one that plays them

    def __init__(
        self,
        library: SceneLibrary,
        episodes: Sequence[EqaEpisode],
        answering: Answering | None = None,
        **setup: Any,
    ) -> None:
        self._answering, self._heartbeat = answering, setup.get("after_load") or (lambda: None)
        super().__init__(library, episodes, **setup)

    @property
    def done(self) -> NDArray[np.bool_]:
        return self.batch.done & (self._time >= self._history)

    def reset(self) -> Observation:
        self._time, self._history = 0, np.zeros(len(self), np.int64)
        super().reset()
        self._rooms = np.full(len(self), shapely.Polygon())
        for row in self._valid_rows():
            demo, rooms = self.episodes[row].demo, self.task.scene_of(row).rooms
            self._history[row] = len(demo) - self.episodes[row].remaining
            self._rooms[row] = shapely.Polygon(_outline_of(demo.room_box, [room.outline for room in rooms]))
        shapely.prepare(self._rooms)
        self._nearest_m, self._entered = np.full(len(self), np.inf), np.zeros(len(self), np.bool_)
        self._trajectory: list[Floats] = []
        self._answers: dict[int, str] = {}
        return self._replay_history(self._history > 0)

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[np.bool_]]:
        if self.task.advance(actions):
            self._stopped |= self.batch.terminated
        self._time += 1
        return self._replay_history(self._history >= self._time), self.done

    def results(self) -> list[dict[str, Any]]:
        rows, valid = super().results(), self._valid_rows()
        answering = self.policy if isinstance(self.policy, Respondent) else self._answering
        if answering and valid:
            self._answer(answering, rows, valid)
        return rows

    def caption(self, row: int) -> str:
        return self.episodes[row].demo.question

    def verdict(self, row: int) -> tuple[str, bool]:
        if row not in self._answers:  # a scripted policy only walks
            return f"{self.batch.agents[row]['distance_m']:.1f} m from the goal", bool(self._inside[row])
        given, right = as_words(self._answers[row]), as_words(self.episodes[row].demo.answer)
        return f"answered {given}" + (f"; it is {right}" if given != right else ""), given == right

    def goal_outlines(self, row: int) -> list[Floats]:
        footprints = [item.footprint() for item in self.task.scene_of(row).objects]
        return [_outline_of(self.episodes[row].demo.target_box, footprints)]

    def _valid_rows(self) -> list[int]:
        return [row for row in range(len(self)) if row not in self._invalid]

    def _replay_history(self, guided: NDArray[np.bool_]) -> Observation:
        """Put the guided rows where the expert was by now, and note where everybody is."""
        batch, time = self.batch, self._time
        for row in np.flatnonzero(guided).tolist():
            agent, demo = batch.agents[row], self.episodes[row].demo
            agent["x"], agent["y"], agent["heading_rad"] = demo.poses[time]
            batch.previous_action[row] = np.arange(ACTIONS) == demo.actions[time - 1] if time else 0
            self._set_odometry(row, demo.poses[0], demo.poses[time])
            batch.stale[row], batch.done[row] = True, time < self._history[row]
            if not batch.done[row]:
                agent["x"], agent["y"] = self._starts[row][["x", "y"]].item()  # as moved onto the floor
        self.task.render_images()
        self._trajectory.append(self.poses())
        self._inside = shapely.contains_xy(self._rooms, batch.agents["x"], batch.agents["y"])
        self._entered |= self._inside & (time >= self._history)
        self._nearest_m = np.minimum(self._nearest_m, batch.agents["distance_m"])
        observation = self._observe()
        observation["question"][self.done] = 0
        return observation

    def _set_odometry(self, row: int, first: Floats, pose: Floats) -> None:
        """As if the agent had walked the history itself."""
        place, turn_rad = (
            complex(*(pose - first)[:2]) * np.exp(-1j * first[2]),
            wrap_angle(pose[2] - first[2]),
        )
        agent = self.batch.agents[row]
        agent["odom_x"], agent["odom_y"], agent["odom_rad"] = place.real, place.imag, turn_rad
        for name, reading in ((GPS.name, (place.real, -place.imag)), (COMPASS.name, turn_rad)):
            if name in self.task.readings:
                self.task.readings[name][row] = reading

    def _outcome(self, row: int) -> dict[str, Any]:
        episode = self.episodes[row]
        asked = {"k": episode.remaining, "question": episode.demo.question, "answer": episode.demo.answer}
        if row in self._invalid:
            return {**asked, "invalid": self._invalid[row]}
        first_m, last_m, steps = self.batch.agents[row][["geodesic_m", "distance_m", "steps"]].item()
        measures = {
            "d_0": first_m,
            "d_T": last_m,
            "d_delta": first_m - last_m,
            "d_min": float(self._nearest_m[row]),
            "r_T": int(self._inside[row]),
            "r_e": int(self._entered[row]),
            "stop": int(self._stopped[row]),
            "ep_len": steps,
        }
        history = int(self._history[row])
        scores = {f"{name}_{episode.remaining}": value for name, value in measures.items()}
        return {**asked, "history": history, "steps": history + steps, **scores}

    def _answer(
        self, answering: Answering | Respondent, rows: list[dict[str, Any]], valid: list[int]
    ) -> None:
        """From the agent's own frames; and, once for each question, from the expert's and from none."""
        camera, trajectory = PoseCamera(self.config), np.array(self._trajectory)

        def render(row: int, poses: Floats, *kinds: str) -> dict[str, np.ndarray]:
            prepared = self.task.scenes[self.batch.agents[row]["slot"]]
            assert prepared
            self._heartbeat()
            images = camera.render(prepared.stage, poses, *kinds)
            if "depth" in images and (noise := self.config.depth_noise):  # as much as it walked with
                random = np.random.default_rng(stream_for(self.episodes[row].episode_id))
                depth, config = images["depth"], self.config
                offset = config.min_depth_m / (config.max_depth_m - config.min_depth_m)
                depth += (depth + offset) * noise * random.standard_normal(depth.shape, np.float32)
            return images

        def from_walks(walks: dict[int, Floats]) -> list[str]:
            if isinstance(answering, Respondent):
                return [
                    answering.answer_walk(rows[row]["question"], **render(row, poses, "rgb", "depth"))
                    for row, poses in walks.items()
                ]
            frames = [
                render(row, poses[last_frames(len(poses))], "rgb")["rgb"] for row, poses in walks.items()
            ]
            return answering.answer([rows[row]["question"] for row in walks], np.array(frames))

        def score(name: str, chosen: list[int], answers: list[str]) -> None:
            for row, answer in zip(chosen, answers, strict=True):
                rows[row][name.format(**rows[row])] = int(answer == rows[row]["answer"])

        # A respondent reads a whole walk, and must not be given the expert's part of it.
        firsts = self._history * isinstance(answering, Respondent)
        own = from_walks(
            {
                row: trajectory[firsts[row] : rows[row]["steps"] + (not self._stopped[row]), row]
                for row in valid
            }
        )
        self._answers = dict(zip(valid, own, strict=True))
        score("accuracy_{k}", valid, own)
        for row, answer in self._answers.items():
            rows[row]["answered"] = answer
        if once := [row for row in valid if rows[row]["k"] == SPAWNS[0]]:
            score(ANSWER_METRICS[0], once, from_walks({row: self.episodes[row].demo.poses for row in once}))
            score(ANSWER_METRICS[1], once, answering.guess([rows[row]["question"] for row in once]))


def _outline_of(box: Floats, outlines: Sequence[Floats]) -> Floats:
    """The outline that the box was drawn round, or else the box's own."""
    for outline in outlines:
        if abs([outline.min(0), outline.max(0)] - box[:, :2]).max() < SAME_BOX_M:
            return outline
    (x0, y0), (x1, y1) = box[:, :2]
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
