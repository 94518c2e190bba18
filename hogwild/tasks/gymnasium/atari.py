"""Atari games through ale-py, with the standard preprocessing (Mnih et al., 2015) or pytorch-a3c's."""

import functools
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TransformObservation

from hogwild.algorithms.common.environments import LIFE_LOST, EnvFactory
from hogwild.config.resolve import specs_of
from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import SINGLE_KEY
from hogwild.tasks.gymnasium.config import DETERMINISTIC, AtariConfig
from hogwild.tasks.gymnasium.source import EnvSource, look_up
from hogwild.tasks.gymnasium.task import GymnasiumTask
from hogwild_envs.errors import InputError, import_extra

FRAME_SKIP, MAX_NOOPS = 4, 30
FRAMES_PER_SECOND, MAX_FRAMES = 60, 108_000  # half an hour
MAX_STEPS = MAX_FRAMES // FRAME_SKIP
PLAYING_FIELD = slice(34, 194)  # the rows of a square under the score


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
        # ale-py no longer registers the Deterministic ids, which differ from these only in skipping frames.
        spec = look_up(self._id.replace(DETERMINISTIC, "NoFrameskip-v"))
        assert isinstance(spec, EnvSpec)
        return _preprocessed(spec, self._atari, deterministic=DETERMINISTIC in self._id)

    def _allows_many(self) -> bool:
        return True

    def describe_inputs(self) -> dict[str, dict[str, Any]]:
        origin = (
            "rows 34 to 193 of the screen, shrunk by OpenCV's INTER_AREA"
            if DETERMINISTIC in self._id
            else "Gymnasium's AtariPreprocessing and FrameStackObservation"
        )
        return {SINGLE_KEY: {"meaning": f"The latest frames, oldest first, from {origin}."}}

    def _may_be_native(self) -> bool:
        return False  # ALE's own batch has its own preprocessing

    def _training_source(self) -> EnvSource:
        spec = self._source.maker
        assert isinstance(spec, EnvSpec)
        make = functools.partial(_make_game, self._atari, episodic_life=self._atari.episodic_life)
        return replace(self._source, maker=replace(spec, entry_point=make))

    def training_envs(self) -> EnvFactory:
        atari = self._atari
        factory = replace(
            super().training_envs(),
            clip_rewards=atari.clip_rewards,
            episodic_life=atari.episodic_life,
            unlogged_infos=(LIFE_LOST,),
        )
        # A wrapper may make anything of the frames.
        return factory if self._env.wrappers else replace(factory, finite=True, stacked_frames=atari.frames)


class EpisodicLife(gymnasium.Wrapper):
    """Ends an episode at each lost life. The reset that follows goes on with the same game."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._lives = 0
        self._paused_at: tuple[Any, dict[str, Any]] | None = None

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        goes_on = info["lives"] < self._lives and not (terminated or truncated)
        self._lives, self._paused_at = info["lives"], (observation, info) if goes_on else None
        return observation, reward, terminated or goes_on, truncated, info | {LIFE_LOST: goes_on}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        paused_at, self._paused_at = self._paused_at, None
        if paused_at and seed is None:
            return paused_at
        observation, info = self.env.reset(seed=seed, options=options)
        self._lives = info["lives"]
        return observation, info


def _preprocessed(spec: EnvSpec, settings: AtariConfig, *, deterministic: bool) -> EnvSpec:
    """A registered game, as the agent plays it."""
    emulator = spec.kwargs | {
        "frameskip": 1,  # the preprocessing skips, since it needs the last two frames
        "max_num_frames_per_episode": MAX_FRAMES,
        "obs_type": "rgb" if settings.colour else "grayscale",
    }
    if deterministic:
        emulator["frameskip"] = FRAME_SKIP
    if settings.sticky_actions is not None:
        emulator["repeat_action_probability"] = settings.sticky_actions
    make = functools.partial(_make_game, settings)
    return replace(spec, entry_point=make, vector_entry_point=None, kwargs=emulator)


def _make_game(settings: AtariConfig, *, episodic_life: bool = False, **emulator: Any) -> gymnasium.Env:
    import ale_py
    import cv2

    cv2.setNumThreads(0)  # a worker has one compute thread
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each process prints a banner
    raw = ale_py.AtariEnv(**emulator)
    game = (_playing_field if emulator["frameskip"] > 1 else _standard_frames)(raw, settings)
    game.metadata = game.metadata | {"render_fps": FRAMES_PER_SECOND // FRAME_SKIP}
    # Under the stack, which must begin again with each episode, as the replay takes it to.
    return FrameStackObservation(
        EpisodicLife(game) if episodic_life else game, settings.frames, padding_type="reset"
    )


def _standard_frames(raw: Any, settings: AtariConfig) -> gymnasium.Env:
    return AtariPreprocessing(
        raw,
        noop_max=MAX_NOOPS if raw.get_action_meanings()[0] == "NOOP" else 0,  # Backgammon has none
        frame_skip=FRAME_SKIP,
        screen_size=settings.screen_size,
        grayscale_obs=not settings.colour,
    )


def _playing_field(raw: Any, settings: AtariConfig) -> gymnasium.Env:
    """For an emulator that skips frames itself."""
    import cv2

    size = (settings.screen_size, settings.screen_size)
    return TransformObservation(
        raw,
        lambda screen: cv2.resize(screen[PLAYING_FIELD], size, interpolation=cv2.INTER_AREA),
        Box(0, 255, (*size, *raw.observation_space.shape[2:]), np.uint8),
    )
