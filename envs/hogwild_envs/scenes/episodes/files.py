"""Habitat's episode files: one file, or an index with a file for each scene in `content` beside it."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.reading import MEGABYTE, as_number, naming, read_json
from hogwild_envs.scenes.episodes.episode import Episode
from hogwild_envs.scenes.episodes.records import (
    Goals,
    Record,
    from_record,
    goal_to_record,
    goals_from_records,
    goals_key,
    to_record,
)
from hogwild_envs.scenes.names import path_parts

FORMAT_VERSION = 1
VERSION_KEY = "hogwild_episodes_version"  # at the top level, where Habitat ignores unknown keys
MAX_FILE_BYTES = 512 * MEGABYTE

_CONTENT = "content"
_FOLDER_KEY = "content_scenes_path"
_CATEGORY_KEYS = ("category_to_task_category_id", "category_to_scene_annotation_category_id")


def read_episodes(path: str | Path) -> list[Episode]:
    """The episodes in a file, followed by those in a `content` folder beside it, as in Habitat."""
    path = Path(path)
    episodes, document = _read_file(path)
    if not (episodes and VERSION_KEY in document):  # ours are then complete, wherever they are put
        for part in _content_files(_content_folder(path, document.get(_FOLDER_KEY))):
            if not part.samefile(path):
                episodes += _read_file(part)[0]
    if not episodes:
        raise InputError(
            f"{path}: there are no episodes in it. If this is a split with one file for each scene, "
            "put its `content` folder beside it."
        )
    return episodes


def write_episodes(
    path: str | Path, episodes: Iterable[Episode], *, per_scene: bool = False, categories: Sequence[str] = ()
) -> None:
    """Write one file, gzipped if its name ends in `.gz`, or with `per_scene` an index and its `content`.

    ObjectNav's categories are numbered in the order of `categories`, and any others after them by the
    alphabet. Equal episodes give equal bytes.
    """
    path, episodes = Path(path), list(episodes)
    used = sorted({episode.object_category for episode in episodes} - {""})
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*categories, *used]))}
    header = {VERSION_KEY: FORMAT_VERSION} | dict.fromkeys(_CATEGORY_KEYS if used else (), numbers)
    with naming(path):
        parts = _by_content_file(path.parent / _CONTENT, episodes) if per_scene else {}
        try:
            for part, group in parts.items():
                part.parent.mkdir(exist_ok=True)
                _write_file(part, header, group)
            _write_file(path, header, [] if per_scene else episodes)
        except OSError as error:
            raise InputError(
                f"the episodes cannot be written ({error.strerror}). "
                "Choose a file in a writable folder with free space."
            ) from None


def _by_content_file(folder: Path, episodes: list[Episode]) -> dict[Path, list[Episode]]:
    parts = defaultdict(list)
    for episode in episodes:
        parts[folder / f"{path_parts(episode.scene_id or episode.scene)[-1]}.json.gz"].append(episode)
    if others := [part for part in _content_files(folder) if part not in parts]:
        raise InputError(
            f"{folder} already holds {others[0].name}, which would become part of this split. "
            "Write it into a folder of its own."
        )
    return parts


def _write_file(path: Path, header: Record, episodes: list[Episode]) -> None:
    records = [to_record(episode) for episode in episodes]
    shared: dict[str, tuple[str, Goals]] = {}
    for episode, record in zip(episodes, records, strict=True):
        if category := episode.object_category:
            key = goals_key(record["scene_id"], category)
            _, goals = shared.get(key, (category, ()))
            if goals is not episode.object_goals:  # each storey of a building brings its own
                shared[key] = category, _merged(goals, episode.object_goals)
    if shared:
        by_category = {key: [goal_to_record(g, name) for g in goals] for key, (name, goals) in shared.items()}
        header = header | {"goals_by_category": by_category}
    lines = ",\n".join(json.dumps(record, allow_nan=False) for record in records)
    content = f'{json.dumps(header, allow_nan=False)[:-1]}, "episodes": [\n{lines}\n]}}\n'.encode()
    write_atomically(path, gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def _merged(first: Goals, second: Goals) -> Goals:
    return tuple(dict.fromkeys(first + second)) if first else second


def _content_folder(path: Path, pattern: object) -> Path:
    """An index may name its folder, as in "{data_path}/content/{scene}.json.gz"."""
    parts = PurePosixPath(pattern).parts if isinstance(pattern, str) else ()
    is_below = len(parts) > 2 and parts[0] == "{data_path}" and ".." not in parts
    return path.parent.joinpath(*parts[1:-1]) if is_below else path.parent / _CONTENT


def _content_files(folder: Path) -> list[Path]:
    try:
        names = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"{folder}: cannot list it ({error.strerror}). Check its permissions.") from None
    visible = [path for path in names if not path.name.startswith(".")]
    packed = {path.stem: path for path in visible if path.name.lower().endswith(".json.gz")}
    # An unpacked copy beside its original must not count twice.
    plain = {path.name: path for path in visible if path.suffix.lower() == ".json"}
    return sorted((plain | packed).values())


def _read_file(path: Path) -> tuple[list[Episode], Record]:
    document = read_json(path, what="episode file", max_bytes=MAX_FILE_BYTES)
    with naming(path):
        if not isinstance(document, dict) or not isinstance(document.get("episodes"), list):
            raise InputError(
                'expected Habitat episodes: a JSON object with a list called "episodes". '
                "`hogwild scenes episodes` writes such a file."
            )
        ours = VERSION_KEY in document
        if ours and as_number(document[VERSION_KEY], VERSION_KEY) > FORMAT_VERSION:
            raise InputError(
                f"its format version is {document[VERSION_KEY]}, newer than the {FORMAT_VERSION} that "
                "this release reads. Upgrade hogwild."
            )
        shared_goals = _read_shared_goals(document.get("goals_by_category") or {})
        episodes = []
        for index, record in enumerate(document["episodes"]):
            with naming(f"episodes[{index}]"):
                episodes.append(from_record(record, index, shared_goals, ours=ours))
    return episodes, document


def _read_shared_goals(by_category: Any) -> dict[str, Goals]:
    if not isinstance(by_category, dict):
        raise InputError('"goals_by_category" must give a list of goals for each scene and category.')
    goals = {}
    for key, records in by_category.items():
        with naming(f"goals_by_category[{key!r}]"):
            goals[key] = goals_from_records(records)
    return goals
