"""What a house's `assetId`s are: ProcTHOR's asset database, or failing that, their names."""

import functools
import importlib.util
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hogwild_envs.categories import category_name
from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, naming, read_json
from hogwild_envs.scenes.importers.procthor.fields import Record, Vector, each_record, vector, words_of
from hogwild_envs.scenes.importers.procthor.looks import colour_in_name
from hogwild_envs.scenes.importers.procthor.typical import TYPICAL

logger = logging.getLogger("hogwild_envs")

DATABASE_NAME = "asset-database.json"
MAX_DATABASE_BYTES = 256 * MEGABYTE

_FOLDERS_UP = 2
_HASH = re.compile(r"[0-9a-f]{32}")  # Objaverse's ids, which can spell "bed" or "cd" by chance


class Asset(NamedTuple):
    category: str
    size_m: Vector | None = None  # width, depth and height
    colour_name: str = ""


class Assets:
    """The assets of the houses in one folder."""

    def __init__(self, database: Path | None, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._known = _read_database(database, database.stat().st_mtime_ns) if database else {}

    def find(self, record: Record) -> Asset:
        asset_id = str(record.get("assetId"))
        if asset := self._known.get(asset_id):
            return asset
        _give_notice(self._database, self._folder)
        # Newer houses begin an object's id with its type, and Holodeck's with a description.
        own_name = re.split(r"[|(]", str(record.get("id")))[0]  # the rest says where it is
        names = (str(record.get("objectType")), own_name, *_shortenings(_HASH.sub("", asset_id)))
        return Asset(next((kind for kind in map(category_name, names) if kind in TYPICAL), "other"))


def assets_for(house: Path, given: Path | None) -> Assets:
    folder = house.absolute().parent
    given = given and given.expanduser()
    if given is not None and not given.is_file():
        raise InputError(f"there is no asset database at {given}. Point --assets at {DATABASE_NAME}.")
    return Assets(given or next(filter(os.path.isfile, _likely_places(folder)), None), folder)


def _likely_places(folder: Path) -> Iterator[Path]:
    folders = [folder, *folder.parents[:_FOLDERS_UP]]
    with suppress(ImportError, ValueError):
        if package := importlib.util.find_spec("procthor"):  # finds it without running it
            folders += map(Path, package.submodule_search_locations or ())
    for place in folders:
        for below in ("", "databases", "procthor/databases"):
            yield place / below / DATABASE_NAME
            yield place / below / f"{DATABASE_NAME}.gz"


@functools.lru_cache(2)
def _read_database(path: Path, modified_ns: int) -> dict[str, Asset]:
    document = read_json(path, what="asset database", max_bytes=MAX_DATABASE_BYTES)
    with naming(path):
        if not isinstance(document, dict):
            raise InputError(f"expected a list of assets for each type, as in ProcTHOR's {DATABASE_NAME}.")
        return dict(
            entry
            for kind in document
            for entry in each_record(document, kind, functools.partial(_entry, kind))
        )


def _entry(kind: str, record: Record) -> tuple[str, Asset]:
    width_m, depth_m, height_m = map(abs, vector(record.get("boundingBox"), "boundingBox"))
    # Only where all the materials agree: which of several covers most of it is not recorded.
    materials = record.get("materials") if isinstance(record.get("materials"), list) else None
    colours = {colour_in_name(str(pair[-1])) for pair in materials or () if isinstance(pair, list) and pair}
    colour_name = colours.pop() if len(colours) == 1 else ""
    return str(record.get("assetId")), Asset(category_name(kind), (width_m, depth_m, height_m), colour_name)


def _shortenings(asset_id: str) -> list[str]:
    """An asset's id may end in the name of its model, as "RoboTHOR_side_table_strind" does."""
    words = words_of(asset_id)[:12]
    return [" ".join(words[:count]) for count in range(len(words), 0, -1)]


@functools.cache  # once is enough for ten thousand houses
def _give_notice(database: Path | None, folder: Path) -> None:
    if database:
        logger.warning(
            "Some objects in %s are not in %s, and get typical sizes for their kind.", folder, database
        )
    else:
        logger.warning(
            "There is no %s in or near %s, so objects get typical sizes for their kind. "
            "For their true sizes, copy it there from ProcTHOR's procthor/databases.",
            DATABASE_NAME,
            folder,
        )
