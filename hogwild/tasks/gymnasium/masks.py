"""Moves an action mask from a batch's `info`, or from its `action_masks()`, into its observation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, MultiBinary
from gymnasium.vector import VectorEnv, VectorWrapper

from hogwild.networks.spaces import ACTION_MASK, flat_mask, leaves, mask_among, mask_size, part_at, wrong_mask
from hogwild.tasks.gymnasium.batch import EnvBatch
from hogwild_envs.errors import InputError


def with_masks(envs: VectorEnv) -> VectorEnv:
    names = [name for name, _, _ in leaves(envs.single_observation_space)]
    return _MaskInObservation(envs) if mask_size(envs.single_action_space) and not mask_among(names) else envs


class _MaskInObservation(VectorWrapper):
    """Only its first reset shows whether there is a mask, and so settles its observation space."""

    def __init__(self, envs: VectorEnv) -> None:
        super().__init__(envs)
        self._parts = list(leaves(envs.single_observation_space))
        self._masks = np.ones((envs.num_envs, mask_size(envs.single_action_space)), np.int8)
        inner = envs.unwrapped
        method = inner.mask_method() if isinstance(inner, EnvBatch) else getattr(inner, "action_masks", None)
        self._method: Callable[[], Any] | None = method if callable(method) else None
        self._has_masks: bool | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        rows = np.flatnonzero(options["reset_mask"]) if options else range(self.num_envs)
        observation, info = self.env.reset(seed=seed, options=options)
        if self._has_masks is None:
            self._has_masks = ACTION_MASK in info or self._method is not None
            if self._has_masks:
                parts = [(name, leaf) for name, _, leaf in self._parts]
                self.single_observation_space = Dict(
                    [*parts, (ACTION_MASK, MultiBinary(self._masks.shape[1]))]
                )
        if not self._has_masks:
            return observation, info
        return self._joined(observation, self._read(info, rows, np.zeros(self.num_envs, bool))), info

    def step(self, actions: Any) -> Any:
        observation, *outcome, info = self.env.step(actions)
        if not self._has_masks:
            if ACTION_MASK in info:
                raise InputError(
                    "Expected an action_mask in the info of reset(), as there is one in that of step(). "
                    "Add it there, or add --env.no-action-masks."
                )
            return observation, *outcome, info
        if (finals := info.get("final_obs")) is not None:  # no action follows them, so all may be legal
            every = np.ones_like(self._masks)
            if isinstance(finals, np.ndarray) and finals.dtype == object:
                rows = [None if final is None else self._joined(final, every[0]) for final in finals]
                info = {**info, "final_obs": np.array(rows, object)}
            else:
                info = {**info, "final_obs": self._joined(finals, every)}
        masks = self._read(info, range(self.num_envs), np.logical_or(*outcome[1:]))
        return self._joined(observation, masks), *outcome, info

    def _read(self, info: Mapping[str, Any], rows: Any, ended: np.ndarray) -> np.ndarray:
        """A row whose episode has ended needs no mask."""
        in_info = ACTION_MASK in info or self._method is None
        masks = self._method() if self._method and not in_info else info.get(ACTION_MASK)
        given = info.get(f"_{ACTION_MASK}", np.ones(self.num_envs, bool))
        for row in rows:
            if masks is None or not given[row] or (mask := masks[row]) is None:
                if not ended[row]:
                    raise InputError(
                        "Expected an action mask after every reset() and step(), as the first reset() had "
                        "one, but one is missing. Give it always, or add --env.no-action-masks."
                    )
                self._masks[row] = 1
                continue
            flat = flat_mask(mask)
            if flat.size != self._masks.shape[1]:
                source = "the info's action_mask" if in_info else "action_masks()"
                raise wrong_mask(source, flat.size, self.single_action_space)
            self._masks[row] = flat != 0
        return self._masks

    def _joined(self, observation: Any, masks: np.ndarray) -> dict[str, Any]:
        return {name: part_at(observation, path) for name, path, _ in self._parts} | {ACTION_MASK: masks}
