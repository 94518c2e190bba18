"""How Habitat's settings beside a mesh turn it."""

import os
from pathlib import Path

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, as_numbers, naming, read_json
from hogwild_envs.scenes.import_options import stage_config_of
from hogwild_envs.scenes.scene import Floats

_DEFAULTS = {"up": [0, 1, 0], "front": [0, 0, -1]}  # habitat-sim's


def configured_directions(mesh: Path) -> tuple[Floats, Floats] | None:
    """The unit vectors of the mesh that become +y and -z in Habitat, if its stage config gives either."""
    config = stage_config_of(mesh)
    if not os.path.isfile(config):  # noqa: PTH113 - which, unlike Path's, allows a name that is too long
        return None
    document = read_json(config, what="stage configuration", max_bytes=MEGABYTE)
    if not isinstance(document, dict) or not document.keys() & _DEFAULTS.keys():
        return None
    with naming(config):
        up, front = (_direction(document.get(key, default), key) for key, default in _DEFAULTS.items())
    return (up, front) if "up" in document or np.isclose(up @ front, 0) else None


def _direction(value: object, key: str) -> Floats:
    vector = np.array(as_numbers(value, f'"{key}"', ("x", "y", "z")))
    if not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise InputError(f'"{key}" is {value}, which is no direction. Give one such as {_DEFAULTS[key]}.')
    return vector / length
