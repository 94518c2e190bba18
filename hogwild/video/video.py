"""`hogwild eval --video`: choose episodes and film each in a worker."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hogwild.evaluation.player import Player, Weights, play
from hogwild.processes.pool import run_requests
from hogwild.tasks.gymnasium_task import GymnasiumEpisodes
from hogwild.video.encoding import write_video
from hogwild.video.frames import walk_frames
from hogwild.video.replay import SceneEpisodes, replay
from hogwild_envs.errors import InputError

MAX_FRAMES = 250  # a longer episode skips steps
WALK_FPS = 12
MAX_RENDER_PIXELS = 640


@dataclass(frozen=True)
class Camera:
    """A pool's handler: an episode's index in, and its file out, or None if it cannot be played."""

    player: Player
    weights: Weights | None
    folder: Path
    format: str

    def __call__(self, index: int, heartbeat: Callable[[], None]) -> Path | None:
        frames: Iterable[Image.Image]
        if isinstance(self.player.episodes, GymnasiumEpisodes):
            name = self.player.episodes.spec.id
            frames, fps = self._render(self.player.episodes, index, heartbeat)
        elif walks := replay(self.player, self.weights, [index], heartbeat):
            name, frames, fps = walks[0].scene.name, walk_frames(walks[0], MAX_FRAMES), WALK_FPS
        else:
            return None

        def with_heartbeat(frame: Image.Image) -> Image.Image:
            heartbeat()
            return frame

        path = self.folder / f"{index:04d}-{safe_name(name)}.{self.format}"
        write_video(path, map(with_heartbeat, frames), fps)
        return path

    def _render(
        self, episodes: GymnasiumEpisodes, index: int, heartbeat: Callable[[], None]
    ) -> tuple[list[Image.Image], float]:
        spec = dataclasses.replace(episodes.spec, kwargs=episodes.spec.kwargs | {"render_mode": "rgb_array"})
        only = range(index, index + 1)
        batch = dataclasses.replace(episodes, spec=spec).open(only, heartbeat)

        def picture() -> Image.Image:
            pixels: Any = (batch.envs.render() or [None])[0]
            if np.ndim(pixels) not in (2, 3):
                raise ValueError("render() returned no picture")
            frame = Image.fromarray(np.array(pixels, np.uint8)).convert("RGB")
            frame.thumbnail((MAX_RENDER_PIXELS, MAX_RENDER_PIXELS))
            return frame

        try:
            observation = batch.reset()
            frames = {0: picture()}
        except Exception as error:  # an environment refuses a render mode in any way it likes
            raise InputError(
                f"{spec.id} cannot be filmed with render_mode='rgb_array' ({type(error).__name__}: {error}). "
                "Give it that mode and what it draws with, or leave out --video."
            ) from None
        steps, stride = itertools.count(1), 1

        def keep(_: object) -> None:
            nonlocal frames, stride
            if (step := next(steps)) % stride == 0:
                frames[step] = picture().resize(frames[0].size)
            if len(frames) > MAX_FRAMES:
                stride *= 2
                frames = {step: frame for step, frame in frames.items() if step % stride == 0}

        policy = self.player.policy(batch if self.weights is None else self.weights)
        play(batch, observation, policy, only, self.player.seed, keep)
        fps = batch.envs.metadata.get("render_fps") or 30
        frames.pop(batch.results()[0]["steps"], None)  # by then the environment has been reset
        return list(frames.values()), max(fps / stride, min(fps, WALK_FPS))


def film(camera: Camera, count: int, *, processes: int, hang_seconds: float) -> list[Path]:
    """Film `count` episodes, or all that can be played if that is fewer."""
    waiting, files = _in_filming_order(camera.player), list[Path]()
    while waiting and (missing := count - len(files)):
        chosen, waiting = waiting[:missing], waiting[missing:]
        names = [f"worker {index}" for index in range(min(processes, len(chosen)))]
        files += filter(None, run_requests(camera, chosen, names, hang_seconds=hang_seconds))
    return files


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:60] or "unnamed"


def _in_filming_order(player: Player) -> list[int]:
    """The first episode of each scene, then the second of each, and so on."""
    if not isinstance(player.episodes, SceneEpisodes):
        return [index for batch in player.episodes.batches for index in batch]
    seen, ranked = Counter[str](), []
    for index, episode in enumerate(player.episodes.episodes):
        if player.episodes.library.index(episode.scene) is not None:
            ranked.append((seen[episode.scene], index))
            seen[episode.scene] += 1
    return [index for _, index in sorted(ranked)]
