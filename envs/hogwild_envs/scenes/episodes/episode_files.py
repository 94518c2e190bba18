"""Habitat's episode files: one file, or an index with a file for each scene in a folder beside it."""

import gzip
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.files import OutputKind, replacing, starts_with
from hogwild_envs.reading import MEGABYTE, as_number, errors_about, read_json
from hogwild_envs.scenes.episodes.episode import (
    Episode,
    Goals,
    Record,
    from_record,
    goal_to_record,
    goals_from_records,
    goals_key,
    to_record,
)
from hogwild_envs.scenes.scene_names import path_parts

FORMAT_VERSION = 1
VERSION_KEY = "hogwild_episodes_version"  # at the top level, where Habitat ignores unknown keys
MAX_FILE_BYTES = 512 * MEGABYTE

EPISODES = OutputKind(
    "an episode file", starts_with(b'[{]"%b"' % VERSION_KEY.encode()), (".json", ".json.gz")
)

_CONTENT = "content"
_NO_CONTENT = "no_content"  # a folder that is never made
_FOLDER_KEY = "content_scenes_path"
_INDEX_KEY = "hogwild_index"  # in a scene's file: the name of the index that it was written for
_CATEGORY_KEYS = ("category_to_task_category_id", "category_to_scene_annotation_category_id")


def read_episodes(path: str | Path) -> list[Episode]:
    """The episodes in a file, followed by those in its `content` folder, as in Habitat."""
    episodes, parts = read_index(Path(path))
    for part in parts:
        episodes += read_part(part)
    if not episodes:
        raise no_episodes(path)
    return episodes


def read_index(path: Path) -> tuple[list[Episode], list[Path]]:
    """A file's own episodes, and the files that hold the rest."""
    episodes, document = _read_file(path)
    if episodes and VERSION_KEY in document:  # a file of ours that holds episodes has no `content` folder
        return episodes, []
    folder = _content_folder(path, document)
    parts = [part for part in _content_files(folder) if not part.samefile(path)]
    if not (episodes or parts):
        raise no_episodes(path, folder.name)
    return episodes, parts


def read_part(path: Path) -> list[Episode]:
    """The episodes in one file of a `content` folder."""
    return _read_file(path)[0]


def write_episodes(
    path: str | Path, episodes: Iterable[Episode], *, per_scene: bool = False, categories: Sequence[str] = ()
) -> None:
    """Write one file, gzipped if its name ends in `.gz`, or with `per_scene` an index and its folder.

    That folder is `content`, unless it belongs to another split. ObjectNav's categories are numbered in
    the order of `categories`, and any others after them by the alphabet. Equal episodes give equal bytes.
    """
    path, episodes = Path(path), list(episodes)
    used = sorted({episode.object_category for episode in episodes} - {""})
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*categories, *used]))}
    header = {VERSION_KEY: FORMAT_VERSION} | dict.fromkeys(_CATEGORY_KEYS if used else (), numbers)
    with errors_about(path):
        try:
            _write_split(path, header, episodes, per_scene)
        except OSError as error:
            raise InputError(
                f"the episodes cannot be written ({error.strerror}). "
                "Choose a file in a writable folder with free space."
            ) from None


def _write_split(path: Path, header: Record, episodes: list[Episode], per_scene: bool) -> None:
    folders = {_content_folder(path, _document(path))}  # those that may hold this file's earlier episodes
    taken = _folders_of_others(path) if per_scene or any(map(Path.is_dir, folders)) else set()
    parts = defaultdict(list)
    index_header = header
    if per_scene:
        folders.add(folder := _free_folder(path, taken))
        folder.mkdir(exist_ok=True)
        index_header = header | _pointer_to(folder.name)
        for episode in episodes:
            parts[folder / f"{path_parts(episode.scene_id or episode.scene)[-1]}.json.gz"].append(episode)
    elif (path.parent / _CONTENT).exists():  # habitat-lab would add those episodes to these
        index_header = header | _pointer_to(_NO_CONTENT)

    files = [(path, index_header, [] if per_scene else episodes)]
    files += [(part, header | {_INDEX_KEY: path.name}, group) for part, group in parts.items()]
    with ExitStack() as renames:  # none until all are written, so that a full disk mixes no two splits
        for file, top, group in files:
            content = _encoded(top, group)
            packed = gzip.compress(content, mtime=0) if file.suffix.lower() == ".gz" else content
            renames.enter_context(replacing(file)).write_bytes(packed)
    for part in itertools.chain(*map(_json_files, folders)):
        if part not in parts and _is_written_for(path, part, taken):
            part.unlink()
            with suppress(OSError):  # unless it was the last
                part.parent.rmdir()


def _folders_of_others(path: Path) -> set[str]:
    """The real paths of the folders that we or habitat-lab read for the other episode files beside it."""
    others = ((other, _document(other)) for other in _json_files(path.parent) if other != path)
    return {
        os.path.realpath(_content_folder(other, document))
        for other, document in others
        if not document or "episodes" in document  # habitat-lab may read a file that we cannot
    }


def _free_folder(index: Path, taken: set[str]) -> Path:
    own = _CONTENT + "_" + re.sub(r"[^\w-]", "_", index.name.partition(".")[0])
    names = itertools.chain([_CONTENT, own], (f"{own}_{number}" for number in itertools.count(2)))
    return next(
        folder
        for folder in map(index.with_name, names)
        if not (os.path.realpath(folder) in taken or folder.is_symlink() or folder.is_file())
        and all(_is_written_for(index, part, taken) for part in _json_files(folder))
    )


def _is_written_for(index: Path, part: Path, taken: set[str]) -> bool:
    """Whether we wrote the file for this index, and no other reads it."""
    is_shared = os.path.realpath(part.parent) in taken or part.parent.is_symlink()
    return not is_shared and part.suffix == ".gz" and _document(part).get(_INDEX_KEY) == index.name


def _document(path: Path) -> Record:
    """Empty if the file is absent or cannot be read as a JSON object."""
    with suppress(InputError):
        if isinstance(document := read_json(path, what="episode file", max_bytes=MAX_FILE_BYTES), dict):
            return document
    return {}


def _pointer_to(folder: str) -> Record:
    return {_FOLDER_KEY: f"{{data_path}}/{folder}/{{scene}}.json.gz"}


def no_episodes(path: str | Path, folder: str = _CONTENT) -> InputError:
    return InputError(
        f"{path}: there are no episodes in it. If this is a split with one file for each scene, "
        f"put its `{folder}` folder beside it."
    )


def _encoded(header: Record, episodes: list[Episode]) -> bytes:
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
    return f'{json.dumps(header, allow_nan=False)[:-1]}, "episodes": [\n{lines}\n]}}\n'.encode()


def _merged(first: Goals, second: Goals) -> Goals:
    return tuple(dict.fromkeys(first + second)) if first else second


def _content_folder(path: Path, document: Record) -> Path:
    """An index may name its folder, as in "{data_path}/content/{scene}.json.gz"."""
    pattern = document.get(_FOLDER_KEY)
    parts = PurePosixPath(pattern).parts if isinstance(pattern, str) else ()
    is_below = len(parts) > 2 and parts[0] == "{data_path}" and ".." not in parts
    return path.parent.joinpath(*parts[1:-1]) if is_below else path.parent / _CONTENT


def _json_files(folder: Path) -> list[Path]:
    try:
        names = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"{folder}: cannot list it ({error.strerror}). Check its permissions.") from None
    visible = (path for path in names if not path.name.startswith("."))
    return [path for path in visible if path.name.lower().endswith((".json", ".json.gz"))]


def _content_files(folder: Path) -> list[Path]:
    """An unpacked copy beside its original must not count twice."""
    files = _json_files(folder)
    packed = {path.stem: path for path in files if path.suffix.lower() == ".gz"}
    plain = {path.name: path for path in files if path.suffix.lower() == ".json"}
    return sorted((plain | packed).values())


def _read_file(path: Path) -> tuple[list[Episode], Record]:
    document = read_json(path, what="episode file", max_bytes=MAX_FILE_BYTES)
    with errors_about(path):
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
            with errors_about(f"episodes[{index}]"):
                episodes.append(from_record(record, index, shared_goals, ours=ours))
    return episodes, document


def _read_shared_goals(by_category: Any) -> dict[str, Goals]:
    if not isinstance(by_category, dict):
        raise InputError('"goals_by_category" must give a list of goals for each scene and category.')
    goals = {}
    for key, records in by_category.items():
        with errors_about(f"goals_by_category[{key!r}]"):
            goals[key] = goals_from_records(records)
    return goals
