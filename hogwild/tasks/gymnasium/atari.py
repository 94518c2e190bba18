"""Atari games through ale-py, with the standard preprocessing (Mnih et al., 2015)."""

import functools
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.resolve import specs_of
from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import SINGLE_KEY
from hogwild.tasks.gymnasium.config import AtariConfig
from hogwild.tasks.gymnasium.task import GymnasiumTask
from hogwild_envs.errors import InputError, import_extra

FRAME_SKIP, MAX_NOOPS = 4, 30
FRAMES_PER_SECOND, MAX_FRAMES = 60, 108_000  # half an hour
MAX_STEPS = MAX_FRAMES // FRAME_SKIP


class AtariTask(GymnasiumTask):
    test_episodes = 30

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self._atari, self._max_steps = config.get(AtariConfig), MAX_STEPS
        self.greedy = specs_of(
            config
        ).algorithm.acts_on_values  # a greedy policy network might never serve the ball

    def _look_up(self) -> EnvSpec:
        for module in ("ale_py", "cv2"):
            import_extra(module, extra="atari", needed_for=f"--task {self._id}")
        if taken := {"frameskip", "obs_type"}.intersection(self._env.kwargs or ()):
            raise InputError(f"Atari's preprocessing sets {min(taken)}; leave it out of --env.kwargs.")
        spec = super()._look_up()
        assert isinstance(spec, EnvSpec)
        return _preprocessed(spec, self._atari)

    def _allows_many(self) -> bool:
        return True

    def describe_inputs(self) -> dict[str, dict[str, Any]]:
        meaning = (
            "The latest frames, oldest first, from Gymnasium's AtariPreprocessing and FrameStackObservation."
        )
        return {SINGLE_KEY: {"meaning": meaning}}

    def training_envs(self) -> EnvFactory:
        clips, frames = self._atari.clip_rewards, self._atari.frames
        factory = replace(super().training_envs(), clip_rewards=clips)
        # A wrapper may make anything of the frames.
        return factory if self._env.wrappers else replace(factory, finite=True, stacked_frames=frames)


def _preprocessed(spec: EnvSpec, settings: AtariConfig) -> EnvSpec:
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
