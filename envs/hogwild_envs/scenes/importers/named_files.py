"""The files that scene files name, and that are inputs as much as those are."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.ros_yaml import read_settings


def with_named_files(files: Iterable[Path]) -> set[Path]:
    """Adds ROS maps' images and glTF files' buffers. A bad file is left for its reader to explain."""
    found = set(files)
    for path in list(found):
        with suppress(
            InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError
        ):
            if path.suffix.lower() in (".yaml", ".yml"):
                found.add(read_settings(path).image)
            elif path.suffix.lower() == ".gltf":
                uris = (buffer.get("uri", "data:") for buffer in json.loads(path.read_bytes())["buffers"])
                names = [Path(unquote(uri).replace("\\", "/")) for uri in uris if not uri.startswith("data:")]
                places = (path.parent / place for name in names for place in (name, name.name))
                found.update(filter(Path.is_file, places))
    return found
