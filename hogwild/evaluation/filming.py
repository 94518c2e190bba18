"""Play episodes again while keeping every step, for `hogwild eval --video` and a report's pictures."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hogwild.engine.protocols import Observation, Policy
from hogwild.evaluation.player import Player, Weights, play, reset
from hogwild.processes.child import one_thread
from hogwild.processes.pool import run_requests
from hogwild.tasks.gymnasium.episodes import GymnasiumEpisodes
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild.tasks.navigation.wrapped import WrappedEpisodes
from hogwild.tasks.task import Row
from hogwild.video.encoding import write_video
from hogwild.video.frames import trajectory_frames
from hogwild.video.robot_frames import robot_frames
from hogwild.video.trajectory import RobotTrace, Trajectory, has_goal, outcome
from hogwild_envs.errors import InputError
from hogwild_envs.sim.mapping import Occupancy
from hogwild_envs.tasks.robot.environments import Moment, RobotEpisodes

MAPS_KEPT = 250
MAX_FRAMES = 250  # a longer episode skips steps
NAVIGATION_FPS = 12
MAX_RENDER_PIXELS = 640


@one_thread()
def record_trajectories(
    player: Player,
    weights: Weights | None,
    indices: Sequence[int],
    heartbeat: Callable[[], None] = lambda: None,
) -> list[Trajectory]:
    """Play the episodes of `indices` with the random streams that they are scored with, but for invalid ones.

    Rounding differs with the size of a batch, so on rare occasions the agent acts differently this time.
    """
    episode_set = player.episodes
    assert isinstance(episode_set, NavigationEpisodes)
    chosen = dataclasses.replace(episode_set, episodes=[episode_set.episodes[index] for index in indices])
    batch = chosen.open(range(len(indices)), heartbeat)
    fixed = batch.fixed if isinstance(batch, WrappedEpisodes) else batch
    poses: list[np.ndarray] = []
    observations: list[Observation] = []
    own_maps: list[list[Occupancy | None]] = []
    moments: list[list[Moment]] = [[] for _ in indices]
    stride = max(1, episode_set.sim.max_steps // MAPS_KEPT)

    def keep(observation: Observation) -> None:
        is_due = len(poses) % stride == 0 or len(poses) == episode_set.sim.max_steps
        own_maps.append(list(map(batch.own_map, range(len(batch)))) if is_due else own_maps[-1])
        poses.append(batch.poses())
        observations.append(observation)
        if isinstance(fixed, RobotEpisodes):
            for k in np.flatnonzero(batch.batch.agents["steps"] == len(poses) - 1).tolist():
                moments[k].append(fixed.moment(k))
        heartbeat()

    keep(reset(batch, weights))
    policy = _RecordingPolicy(player.policy_for(batch, weights))
    play(batch, observations[0], policy, indices, player.seed, keep)
    trajectories = []
    for k, row in enumerate(batch.results()):
        if "invalid" not in row and (scene := episode_set.library.index(row["scene"])) is not None:
            end, led = row["steps"] + 1, row.get("history", 0)  # while led, the policy's actions are ignored
            trajectory = Trajectory(
                scene=batch.floor_plan(k) or episode_set.library.load(scene),
                sim=episode_set.sim,
                poses=np.array([pose[k] for pose in poses[:end]]),
                observations=[{name: part[k] for name, part in seen.items()} for seen in observations[:end]],
                actions=[int(seen["previous_action"][k].argmax()) for seen in observations[1 : led + 1]]
                + [actions[k].tolist() for actions in policy.actions[led : end - 1]],
                body=batch.task.body,
                row=row,
                shortest_path=batch.shortest_path(k),
                goal_outlines=batch.goal_outlines(k),
                own_maps=[own for maps in own_maps[:end] if (own := maps[k]) is not None],
                caption=batch.caption(k),
                verdict=batch.verdict(k) or _verdict(row, episode_set.sim.step_m),
                robot=RobotTrace(episode_set.settings.profile.base, moments[k]) if moments[k] else None,
            )
            trajectories.append(trajectory)
    return trajectories


def _verdict(row: Row, step_m: float) -> tuple[str, bool]:
    if not has_goal(row):
        return f"{row['steps']} steps", True
    return (f"success, SPL {row['spl']:.2f}", True) if row["success"] else (outcome(row, step_m), False)


class _RecordingPolicy:
    def __init__(self, policy: Policy) -> None:
        self._policy, self.noise_size = policy, policy.noise_size
        self.actions: list[np.ndarray] = []

    def initial_state(self, batch: int) -> np.ndarray:
        return self._policy.initial_state(batch)

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, state = self._policy.act(observation, state, noise)
        self.actions.append(np.array(actions))
        return actions, state


@dataclass(frozen=True)
class VideoWriter:
    """A pool's handler: an episode's index in, and its file out, or None if it cannot be played."""

    player: Player
    weights: Weights | None
    folder: Path
    format: str

    def __call__(self, index: int, heartbeat: Callable[[], None]) -> Path | None:
        frames: Iterable[Image.Image]
        if isinstance(self.player.episodes, GymnasiumEpisodes):
            name = self.player.episodes.source.name.rpartition(":")[2]
            frames, fps = self._render(self.player.episodes, index, heartbeat)
        elif trajectories := record_trajectories(self.player, self.weights, [index], heartbeat):
            name, fps = trajectories[0].scene.name, NAVIGATION_FPS
            frames = (robot_frames if trajectories[0].robot else trajectory_frames)(
                trajectories[0], MAX_FRAMES
            )
        else:
            return None

        def with_heartbeat(frame: Image.Image) -> Image.Image:
            heartbeat()
            return frame

        path = self.folder / f"{index:04d}-{safe_file_name(name)}.{self.format}"
        write_video(path, map(with_heartbeat, frames), fps)
        return path

    def _render(
        self, episodes: GymnasiumEpisodes, index: int, heartbeat: Callable[[], None]
    ) -> tuple[list[Image.Image], float]:
        only = range(index, index + 1)
        filmed = dataclasses.replace(episodes, source=episodes.source.for_filming(), stays_open=False)
        batch = filmed.open(only, heartbeat)

        def picture() -> Image.Image:
            pixels: Any = (batch.envs.render() or [None])[0]
            if np.ndim(pixels) not in (2, 3):
                raise ValueError("render() returned no picture")
            frame = Image.fromarray(np.array(pixels, np.uint8)).convert("RGB")
            frame.thumbnail((MAX_RENDER_PIXELS, MAX_RENDER_PIXELS))
            return frame

        try:
            observation = reset(batch, self.weights)
            frames = {0: picture()}
        except Exception as error:  # an environment refuses a render mode in any way it likes
            raise InputError(
                f"{episodes.source.name} cannot be filmed with render_mode='rgb_array' "
                f"({type(error).__name__}: {error}). Give it that mode and what it draws with, or leave out "
                "--video."
            ) from None
        steps, stride = itertools.count(1), 1

        def keep(_: object) -> None:
            nonlocal frames, stride
            if (step := next(steps)) % stride == 0:
                frames[step] = picture().resize(frames[0].size)
            if len(frames) > MAX_FRAMES:
                stride *= 2
                frames = {step: frame for step, frame in frames.items() if step % stride == 0}

        policy = self.player.policy_for(batch, self.weights)
        play(batch, observation, policy, only, self.player.seed, keep)
        fps = batch.envs.metadata.get("render_fps") or 30
        frames.pop(batch.results()[0]["steps"], None)  # by then the environment has been reset
        return list(frames.values()), max(fps / stride, min(fps, NAVIGATION_FPS))


def film(writer: VideoWriter, count: int, *, processes: int, hang_seconds: float) -> list[Path]:
    """Film `count` episodes, or all that can be played if that is fewer."""
    waiting, files = _in_filming_order(writer.player), list[Path]()
    while waiting and (missing := count - len(files)):
        chosen, waiting = waiting[:missing], waiting[missing:]
        names = [f"worker {index}" for index in range(min(processes, len(chosen)))]
        files += filter(None, run_requests(writer, chosen, names, hang_seconds=hang_seconds))
    return files


def safe_file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:60] or "unnamed"


def _in_filming_order(player: Player) -> list[int]:
    """The first episode of each scene, then the second of each, and so on."""
    if not isinstance(player.episodes, NavigationEpisodes):
        return [index for batch in player.episodes.batches for index in batch]
    seen, ranked = Counter[str](), []
    for index, episode in enumerate(player.episodes.episodes):
        if player.episodes.library.index(episode.scene) is not None:
            ranked.append((seen[episode.scene], index))
            seen[episode.scene] += 1
    return [index for _, index in sorted(ranked)]
