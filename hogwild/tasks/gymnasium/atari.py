"""Atari games through ale-py, with the standard preprocessing (Mnih et al., 2015)."""

import functools
import re
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from hogwild.config.atari import AtariConfig
from hogwild.config.run import TrainConfig, flag
from hogwild.config.typed import plain
from hogwild_envs.errors import InputError, import_extra

FRAME_SKIP, MAX_NOOPS = 4, 30
FRAMES_PER_SECOND, MAX_FRAMES = 60, 108_000  # half an hour
MAX_STEPS = MAX_FRAMES // FRAME_SKIP

_ID = re.compile(r"ALE/.+|\w+NoFrameskip(-v\d+)?")


def is_atari(task_id: str) -> bool:
    """Whether this names a game, like ALE/Pong-v5 or PongNoFrameskip-v4. It needs no ale-py."""
    return bool(_ID.fullmatch(task_id.removeprefix("ale_py:")))


def check_atari_settings(config: TrainConfig) -> None:
    if (given := plain(config.atari)) and not is_atari(config.task):
        raise InputError(
            f"{flag(f'atari.{next(iter(given))}')} is for Atari games, such as ALE/Pong-v5, "
            f"and {config.task} has no use for it; leave it out."
        )


def register_games(task_id: str) -> None:
    for module in ("ale_py", "cv2"):
        import_extra(module, extra="atari", needed_for=f"--task {task_id}")


def preprocessed(spec: EnvSpec, settings: AtariConfig) -> EnvSpec:
    """A registered game, as the agent plays it."""
    emulator = spec.kwargs | {
        "frameskip": 1,  # the preprocessing skips, since it needs the last two frames
        "max_num_frames_per_episode": MAX_FRAMES,
        "obs_type": "rgb" if settings.colour else "grayscale",
    }
    if settings.sticky_actions is not None:
        emulator["repeat_action_probability"] = settings.sticky_actions
    make = functools.partial(_make_game, settings)
    return replace(spec, entry_point=make, vector_entry_point=None, kwargs=emulator)


def _make_game(settings: AtariConfig, **emulator: Any) -> gymnasium.Env:
    import ale_py
    import cv2

    assert settings.screen_size and settings.frames
    cv2.setNumThreads(0)  # a worker has one compute thread
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each process prints a banner
    raw = ale_py.AtariEnv(**emulator)
    game = AtariPreprocessing(
        raw,
        noop_max=MAX_NOOPS if raw.get_action_meanings()[0] == "NOOP" else 0,  # Backgammon has none
        frame_skip=FRAME_SKIP,
        screen_size=settings.screen_size,
        grayscale_obs=not settings.colour,
    )
    game.metadata = game.metadata | {"render_fps": FRAMES_PER_SECOND // FRAME_SKIP}
    return FrameStackObservation(game, settings.frames, padding_type="reset")
