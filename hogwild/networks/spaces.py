"""What a model sees and does, in one form for every environment."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from hogwild_envs.errors import InputError

SINGLE_KEY = "observation"  # the name of an observation that is not a dict
ACTION_MASK = "action_mask"  # the name of a mask, in an observation or in an info

_FOR_MINIGRID = "Add --env.wrappers minigrid.wrappers:ImgObsWrapper."
_KINDS: dict[str, Any] = {
    space.__name__: space
    for space in (gym_spaces.Discrete, gym_spaces.MultiDiscrete, gym_spaces.MultiBinary, gym_spaces.Box)
}


@dataclass(frozen=True)
class Spaces:
    parts: dict[str, gym_spaces.Space]  # the environment's observations, with nested names joined by "/"
    action: gym_spaces.Space
    mask: str | None = None  # the part that says which actions are legal

    @classmethod
    def of(cls, observation: gym_spaces.Space, action: gym_spaces.Space, *, masks: bool = False) -> "Spaces":
        """With `masks`, an action mask among the observations is to be obeyed."""
        parts = {name: leaf for name, _, leaf in leaves(observation)}
        for role, space in [("action", action), *(("observation", leaf) for leaf in parts.values())]:
            if not isinstance(space, tuple(_KINDS.values())):
                hint = _FOR_MINIGRID if type(space).__module__.startswith("minigrid.") else ""
                raise InputError(
                    f"The {role} space {space} is not supported. Wrap the environment so that it uses "
                    f"{', '.join(_KINDS)}; observations may also be dicts and tuples of those. {hint}".strip()
                )
        mask = mask_among(parts) if masks and mask_size(action) else None
        if mask and (size := gym_spaces.flatdim(parts[mask])) != mask_size(action):
            raise wrong_mask(f"the observation's {mask}", size, action)
        return cls(parts, action, mask)

    @property
    def observation(self) -> gym_spaces.Dict:
        """What a model gets: bytes stay bytes, categories become one-hot, and the rest is float32."""
        return gym_spaces.Dict([(name, _as_box(leaf)) for name, leaf in self.parts.items()])

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: box.shape or () for name, box in self.observation.items()}

    def describe(self) -> dict[str, Any]:
        """Plain data for a checkpoint, from which the model can be built without the environment."""
        action = _describe(self.action)
        if isinstance(self.action, gym_spaces.Box):
            action |= {"low": self.action.low.tolist(), "high": self.action.high.tolist()}
        observation = {name: _describe(leaf) for name, leaf in self.parts.items()}
        return {"observation": observation, "action": action} | ({"mask": self.mask} if self.mask else {})

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Spaces":
        parts = {name: _rebuild(**part) for name, part in description["observation"].items()}
        return cls(parts, _rebuild(**description["action"]), description.get("mask"))


def mask_among(names: Iterable[str]) -> str | None:
    return next((name for name in names if name.rpartition("/")[2] in (ACTION_MASK, f"{ACTION_MASK}s")), None)


def mask_size(action: Any) -> int:
    """An entry for each value of each part of the action; none if it is continuous."""
    if isinstance(action, gym_spaces.MultiBinary):
        return 2 * gym_spaces.flatdim(action)
    return 0 if isinstance(action, gym_spaces.Box) else gym_spaces.flatdim(action)


def flat_mask(mask: Any) -> np.ndarray:
    """A mask may come as a sequence, with one for each part of the action."""
    return np.concatenate([*map(np.ravel, mask)]) if isinstance(mask, tuple | list) else np.ravel(mask)


def wrong_mask(source: str, size: int, action: gym_spaces.Space) -> InputError:
    return InputError(
        f"Expected {source} to have {mask_size(action)} entries, one for each choice in {action}, but it "
        f"has {size}. If it is no mask of the actions, add --env.no-action-masks."
    )


def _describe(space: Any) -> dict[str, Any]:
    if isinstance(space, gym_spaces.Box):
        return {"kind": "Box", "shape": list(space.shape), "dtype": str(space.dtype)}
    if isinstance(space, gym_spaces.MultiDiscrete):
        return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, gym_spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    return {"kind": "MultiBinary", "n": list(space.shape)}


def _rebuild(kind: str, **details: Any) -> gym_spaces.Space:
    if kind != "Box":
        return _KINDS[kind](**details)
    if "low" not in details:
        return _box(tuple(details["shape"]), details["dtype"])
    low, high = (np.array(details[bound], details["dtype"]) for bound in ("low", "high"))
    return gym_spaces.Box(low, high, dtype=details["dtype"])


def leaves(space: gym_spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, tuple[Any, ...], Any]]:
    """The name, path and space of each part of a possibly nested observation space."""
    if isinstance(space, gym_spaces.Dict | gym_spaces.Tuple):
        for key, part in space.items() if isinstance(space, gym_spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield "/".join(map(str, path)) or SINGLE_KEY, path, space


def squeezed(shape: Iterable[int]) -> tuple[int, ...]:
    """For comparing shapes, as axes of length one are often added or left out."""
    return tuple(size for size in shape if size != 1)


def part_at(observation: Any, path: tuple[Any, ...]) -> Any:
    """`path` is one that `leaves` gives."""
    for key in path:
        observation = observation[key]
    return observation


class ObservationReader:
    """Turns an environment's batched observations into the form that `Spaces` describes."""

    def __init__(self, space: gym_spaces.Space) -> None:
        self._parts = []
        for name, path, leaf in leaves(space):
            box = _as_box(leaf)
            categories = leaf if isinstance(leaf, gym_spaces.Discrete | gym_spaces.MultiDiscrete) else None
            self._parts.append((name, path, categories, box.dtype, box.shape))

    def __call__(self, batch: Any) -> dict[str, np.ndarray]:
        observation = {}
        for name, path, categories, dtype, shape in self._parts:
            part = part_at(batch, path)
            if categories is not None:
                part = [gym_spaces.flatten(categories, value) for value in part]
            part = np.asarray(part, dtype)
            observation[name] = part if part.ndim > len(shape) else part.reshape(-1, *shape)
        return observation


def _as_box(leaf: gym_spaces.Space) -> gym_spaces.Box:
    if isinstance(leaf, gym_spaces.Discrete | gym_spaces.MultiDiscrete):
        return _box((gym_spaces.flatdim(leaf),), "float32")
    return _box(leaf.shape or (1,), str(leaf.dtype))


def _box(shape: tuple[int, ...], dtype: str) -> gym_spaces.Box:
    if dtype == "uint8":
        return gym_spaces.Box(0, 255, shape, np.uint8)
    return gym_spaces.Box(-np.inf, np.inf, shape, np.float32)
