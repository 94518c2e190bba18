"""A navigation task under a user's vector wrappers: what they may change, and its fixed episodes.

Wrappers get Gymnasium's default kind of batch, in which the step after an episode's end only resets. They
therefore see every episode's last observation, and Gymnasium's own wrappers work.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Dict
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from hogwild.algorithms.common.finite import Cleaner
from hogwild.algorithms.common.infos import InfoNumbers
from hogwild.algorithms.common.wrapper_state import State, WrapperState
from hogwild.engine.protocols import Observation
from hogwild.networks.spaces import ACTION_MASK, ObservationReader, squeezed
from hogwild.tasks.contract import breach, checked_result
from hogwild.tasks.task import NON_FINITE_REWARD, Row, info_columns
from hogwild.tasks.wrappers import Wrapper, wrapped
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.core.fixed import FixedEpisodes


def wrapped_task(envs: VectorEnv, wrappers: Sequence[Wrapper]) -> VectorEnv:
    """The networks, the videos and the export rely on the task's own observations and actions."""
    own: Any = envs.single_observation_space
    shapes, actions = {name: box.shape for name, box in own.items()}, envs.single_action_space
    result = wrapped(envs, wrappers)
    space = result.single_observation_space
    parts = space.spaces if isinstance(space, Dict) else {}
    if changed := [name for name in shapes if name not in parts or parts[name].shape != shapes[name]]:
        raise InputError(
            f"--env.wrappers must keep the task's own observations in their dict, but {changed[0]} is gone "
            "or has another shape. Add yours under a new name, and choose the rest with --sensors."
        )
    if result.single_action_space != actions:
        raise InputError(
            f"--env.wrappers must keep the task's actions, {actions}, but make them "
            f"{result.single_action_space}. For other actions, write a body for --sim.control."
        )
    return _Checked(result)


def _check_observation(envs: VectorEnv, observation: Any) -> None:
    """A wrapper that adds an observation easily forgets to declare it, or to add it in `reset`."""
    space: Any = envs.single_observation_space
    wanted = {name: (envs.num_envs, *part.shape) for name, part in space.items() if part.shape is not None}
    parts = observation.items() if isinstance(observation, Mapping) else ()
    found = {name: np.shape(part) for name, part in parts if not isinstance(part, Mapping | tuple)}
    for name in wanted | found:
        if _squeezed(wanted.get(name)) != _squeezed(found.get(name)):
            raise InputError(
                f"Expected the wrappers' {name!r} to be {_shaped(wanted.get(name))}, as in their "
                f"single_observation_space, but it is {_shaped(found.get(name))}."
            )


class _Checked(VectorWrapper):
    """Holds the wrappers to what they may do, and gives the info the simulator's own scores."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = checked_result(self.env, "reset", self.env.reset(seed=seed, options=options))
        _check_observation(self, observation)
        self._has_stepped = False
        return observation, info

    def step(self, actions: Any) -> Any:
        task = cast(Any, self.unwrapped).task
        playing = ~task.batch.done
        observation, reward, terminated, truncated, info = checked_result(
            self.env, "step", self.env.step(actions)
        )
        if not self._has_stepped:
            self._check_first_step(observation, reward, info)
        ended = task.batch.done & playing
        if np.count_nonzero(np.logical_or(terminated, truncated) != ended):
            raise InputError(
                "--env.wrappers may not change when a navigation episode ends, as its scores are the "
                "simulator's. Change the reward instead, or set --sim.max-steps."
            )
        if np.count_nonzero(ended):
            info = info | dict(zip(task.metrics, task.batch.scores * ended, strict=True))
        return observation, reward, terminated, truncated, info

    def _check_first_step(self, observation: Any, reward: Any, info: Mapping[str, Any]) -> None:
        _check_observation(self, observation)
        if np.shape(reward) != (self.num_envs,):
            raise breach(self.env, f"rewards with shape ({self.num_envs},)", reward)
        if ACTION_MASK in info and ACTION_MASK not in observation:
            raise InputError(f"A navigator's {ACTION_MASK} is obeyed only in the observation; add it there.")
        self._has_stepped = True


def _squeezed(shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
    return shape and (shape[0], *squeezed(shape[1:]))


def _shaped(shape: tuple[int, ...] | None) -> str:
    return "absent" if shape is None else f"of shape {shape}"


class WrappedEpisodes:
    """Stands in for `fixed`. Its returns are of the wrappers' rewards, and their infos add metrics."""

    def __init__(self, fixed: FixedEpisodes, wrappers: Sequence[Wrapper], seed: int) -> None:
        self.fixed, self._wrappers, self._seed = fixed, wrappers, seed
        self.wrapper_state: State = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.fixed, name)

    def __len__(self) -> int:
        return len(self.fixed)

    def reset(self) -> Observation:
        """The wrappers are made anew, so that no pass depends on an earlier one."""
        self._envs = wrapped_task(_FixedVectorEnv(self.fixed), self._wrappers)
        WrapperState(self._envs).restore(self.wrapper_state)
        self._read, self._clean = ObservationReader(self._envs.single_observation_space), Cleaner()
        self._returns, self._infos = np.zeros(len(self)), InfoNumbers(len(self), self.fixed.task.metrics)
        return self._clean(self._read(self._envs.reset(seed=self._seed)[0]))[0]

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray]:
        playing = ~self.fixed.done
        observation, rewards, _, _, info = self._envs.step(actions)
        self._returns += np.where(playing, rewards, 0)
        self._infos.add(info, playing)
        return self._clean(self._read(observation))[0], self.fixed.done

    def results(self) -> list[Row]:
        self._envs.close()
        return [
            row if "invalid" in row else row | self._added(k) for k, row in enumerate(self.fixed.results())
        ]

    def _added(self, row: int) -> Row:
        if not np.isfinite(total := self._returns[row]):
            return {"return": None, "invalid": NON_FINITE_REWARD}
        return {"return": float(total), **info_columns(self._infos.end_episode(row))}


class _FixedVectorEnv(VectorEnv):
    """Fixed episodes as wrappers know the training environments. A row that is done stays as it ended."""

    def __init__(self, fixed: FixedEpisodes) -> None:
        self._fixed, self.task, self.config, self.num_envs = fixed, fixed.task, fixed.config, len(fixed)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = Dict(list(self.task.observation_space.items()))
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, len(fixed))
        self.action_space = batch_space(self.single_action_space, len(fixed))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return self._fixed.reset(), {}

    def step(self, actions: Any) -> Any:
        playing = ~self._fixed.done
        observation, done = self._fixed.step(actions)
        batch, ended, info = self.task.batch, done & playing, dict[str, Any]()
        for name, scores in zip(self.task.metrics, batch.scores * ended, strict=True) if ended.any() else ():
            info |= {name: scores, f"_{name}": ended}
        return observation, batch.rewards * playing, batch.terminated & ended, batch.truncated & ended, info

    def scene_names(self) -> list[str]:
        return [episode.scene for episode in self._fixed.episodes]
