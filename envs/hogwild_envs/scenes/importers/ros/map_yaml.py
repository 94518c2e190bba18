"""The YAML half of a ROS occupancy map."""

import difflib
import logging
import os
import reprlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.reading import MAX_NESTING, as_number, as_numbers, errors_about, loose_name, read_text

logger = logging.getLogger("hogwild_envs")

MAX_YAML_BYTES = 256 * 1024
MIN_RESOLUTION_M = 0.001
MAX_RESOLUTION_M = 2.0
MODES = ("trinary", "scale", "raw")

Value = str | list[str] | None

_DEFAULTS: dict[str, Value] = {
    "origin": ["0", "0", "0"],
    "negate": "0",
    "occupied_thresh": "0.65",
    "free_thresh": "0.196",
    "mode": "trinary",
}
_KEYS = ("image", "resolution", *_DEFAULTS)
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "off"), False
)
_EXPECTED = "expected a ROS map, with `image` and `resolution` at the top level"
_OPENCV_HEADER = "%YAML:1.0"  # OpenCV starts its files with this; it is not YAML, but ROS skips it


@dataclass(frozen=True, kw_only=True)
class MapSettings:
    image: Path
    resolution_m: float
    origin: tuple[float, float]  # of the image's lower left corner, in the map frame
    yaw_rad: float
    negate: bool
    occupied_thresh: float
    free_thresh: float
    mode: str


def read_map_yaml(path: Path) -> MapSettings:
    text = read_text(path, what="map's YAML file", max_bytes=MAX_YAML_BYTES)
    with errors_about(path):
        given = _top_level(text.removeprefix(_OPENCV_HEADER))
        _check_keys(given)
        values = _DEFAULTS | given

        resolution_m = as_number(values["resolution"], "resolution")
        check_range("resolution (metres a cell)", resolution_m, MIN_RESOLUTION_M, MAX_RESOLUTION_M)
        x, y, yaw_rad = as_numbers(_with_a_yaw(values["origin"]), "origin", ("x", "y", "yaw"))
        occupied_thresh = as_number(values["occupied_thresh"], "occupied_thresh")
        free_thresh = as_number(values["free_thresh"], "free_thresh")
        check_range("occupied_thresh", occupied_thresh, 0, 1)
        check_range("free_thresh", free_thresh, 0, 1)
        mode = str(values["mode"]).lower()
        if mode not in MODES:
            raise InputError(f"mode is {reprlib.repr(values['mode'])}. {suggest(mode, MODES)}")
        negate = _FLAGS.get(str(values["negate"]).lower())
        if negate is None:
            raise InputError(f"negate is {reprlib.repr(values['negate'])}; set it to 0 or 1.")
        return MapSettings(
            image=_find_image(values["image"], path),
            resolution_m=resolution_m,
            origin=(x, y),
            yaw_rad=yaw_rad,
            negate=negate,
            occupied_thresh=occupied_thresh,
            free_thresh=free_thresh,
            mode=mode,
        )


def _with_a_yaw(origin: object) -> object:
    """map_saver writes a yaw of nan for a map that was given no orientation."""
    if isinstance(origin, list) and len(origin) == 3 and str(origin[2]).lower().lstrip("+-.") == "nan":
        return [*origin[:2], 0]
    return origin


def _top_level(text: str) -> dict[str, Value]:
    """Values as the text that was written. No object is built and no alias is expanded.

    The loader is libyaml's, because it allows tabs within a line, as ROS does.
    """
    try:
        depth = 0
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise InputError(f"it is nested more than {MAX_NESTING} levels deep; {_EXPECTED}.")
        documents = [node for node in yaml.compose_all(text, Loader=yaml.CBaseLoader) if node.value]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError):
        raise InputError("it holds a character or escape that YAML does not allow. Remove it.") from None
    if len(documents) != 1 or not isinstance(documents[0], yaml.MappingNode):
        raise InputError(
            f"{_EXPECTED} of one YAML document. "
            "Check that it is the right file, and has a space after each colon."
        )

    values: dict[str, Value] = {}
    for key_node, node in documents[0].value:
        if isinstance(key_node, yaml.ScalarNode):
            key, value = key_node.value.strip().lower(), _value(node)
            if values.setdefault(key, value) != value and key in _KEYS:
                line = key_node.start_mark.line + 1
                raise InputError(f"line {line} gives {key} a second, different value. Remove one.")
    return values


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> InputError:
    """It quotes the line, so that a tab or a no-break space shows."""
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    line = "".join(text.splitlines()[number - 1 : number])[:60]
    return InputError(
        f"it is not valid YAML at line {number}, {line!r}, or just before it ({error.problem}). "
        "Put a plain space after each colon, start no line with a tab, "
        "and write Windows paths in single quotes."
    )


def _value(node: yaml.Node) -> Value:
    if isinstance(node, yaml.ScalarNode):
        return str(node.value).strip()
    # One item more than `origin` has with decimal commas is enough for any message.
    if isinstance(node, yaml.SequenceNode) and all(isinstance(i, yaml.ScalarNode) for i in node.value[:7]):
        return [item.value for item in node.value[:7]]
    return None


def _check_keys(given: dict[str, Value]) -> None:
    unknown = [key for key in given if key not in _KEYS]
    for key in _KEYS:
        if key in given:
            continue
        # A default must not stand in for a setting that is only misspelt.
        misspelt = difflib.get_close_matches(key, unknown, n=1, cutoff=0.8)
        if misspelt and ("image" in given or "resolution" in given):
            raise InputError(f"{misspelt[0]!r} is not a setting of a ROS map. Did you mean {key!r}?")
        if key not in _DEFAULTS:
            raise InputError(f"{_EXPECTED}, but `{key}` is missing. Add it, or give the map's own YAML file.")


def _find_image(written: Value, yaml_path: Path) -> Path:
    if not isinstance(written, str) or not written:
        raise InputError("`image` is not a file name. Name the map's image, such as map.pgm.")
    if any(character < " " for character in written):  # "maps\new.pgm" holds a line break
        raise InputError(f"`image` is {written[:200]!r}. Write Windows paths in single quotes.")
    portable = Path(written.replace("\\", "/").removeprefix("file://"))
    folders = (yaml_path.parent, Path(os.path.realpath(yaml_path)).parent)
    candidates = [folders[0] / written, *(folder / portable for folder in folders)]
    if written.startswith("~"):
        with suppress(RuntimeError, ValueError):
            candidates.append(portable.expanduser())
    # map_saver records the path on the machine that saved the map, which rarely survives a copy.
    beside = [folder / portable.name for folder in folders]
    for candidate in candidates + beside:
        with suppress(OSError):
            if found := _match_loosely(candidate):
                if candidate not in candidates:
                    logger.info("%s: there is no %s, so %s is used.", yaml_path, written, found)
                return found
    raise InputError(
        f"its image {written[:200]!r} was not found. Put it beside the YAML file, or correct `image`."
    )


def _match_loosely(path: Path) -> Path | None:
    """The existing path that differs from `path` at most in letter case and accent encoding."""
    found = Path()
    for part in path.parts:
        if os.path.lexists(found / part):
            found /= part
            continue
        matches = sorted(entry for entry in found.iterdir() if loose_name(entry.name) == loose_name(part))
        if len(matches) > 1:
            raise InputError(
                f"`image` could mean {matches[0].name!r} or {matches[1].name!r}. Write the exact name."
            )
        if not matches:
            return None
        found = matches[0]
    return found
