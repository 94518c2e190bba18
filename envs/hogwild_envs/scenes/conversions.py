"""Files that are slow to open, converted once into the user's cache folder for all processes to share.

A mesh becomes a pack of its storeys. A file of many houses becomes a zip archive with a member for
each, because a gzipped file can only be read from its start.
"""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from hogwild_envs.caching import HEX, evict, mark_used, private_cache_folder
from hogwild_envs.errors import InputError
from hogwild_envs.files import replacing
from hogwild_envs.scenes.import_options import ImportOptions, stage_config_of
from hogwild_envs.scenes.importers import import_house, read_scenes, with_referenced_files
from hogwild_envs.scenes.importers.procthor import house_texts
from hogwild_envs.scenes.pack import PackReader, write_pack
from hogwild_envs.scenes.scene import Scene

T = TypeVar("T")

CACHE_BYTES = 4 * 2**30
# Importers draw on much of the package, so all of it counts. It is read on import, because an upgrade
# during a run must not file the old code's conversions under the new code.
_CODE = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
).digest()


def open_mesh(path: Path, options: ImportOptions) -> PackReader:
    def convert(target: Path) -> None:
        write_pack(target, read_scenes(path, options))

    others = sorted(filter(os.path.isfile, {stage_config_of(path), *with_referenced_files([path])} - {path}))
    settings = options.up, options.scale, [other.stat().st_mtime_ns for other in others]
    return _opened(path, settings, ".h5", convert, PackReader)


class HouseArchive:
    """A file of many houses, open for reading any one. Each process needs its own."""

    def __init__(self, path: Path, options: ImportOptions) -> None:
        self._path, self._options = path, options
        self._archive = _opened(path, None, ".zip", self._convert, zipfile.ZipFile)

    def __len__(self) -> int:
        return len(self._archive.infolist())

    def read(self, index: int) -> Scene:
        try:
            text = self._archive.read(str(index)).decode()
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self._archive.filename} is damaged ({error}); delete it.") from None
        return import_house(text, index, self._path, self._options)

    def _convert(self, target: Path) -> None:
        with replacing(target) as partial, zipfile.ZipFile(partial, "w") as archive:
            for index, text in enumerate(house_texts(self._path)):
                archive.writestr(str(index), text, zipfile.ZIP_DEFLATED, compresslevel=1)


def _opened(
    source: Path, setting: object, suffix: str, convert: Callable[[Path], None], read: Callable[[Path], T]
) -> T:
    """Read the converted file, after making it if it is missing, damaged or older than its source."""
    try:
        status = source.stat()
    except OSError as error:
        raise InputError(f"Cannot read {source} ({error.strerror}); check the path.") from None
    stem = _digest(str(source), setting, _CODE)
    try:
        if (cache := private_cache_folder()) is None:
            raise PermissionError("no folder is writable")
        target = cache / "scenes" / f"{stem}-{_digest(status.st_size, status.st_mtime_ns)}{suffix}"
        mark_used(target)
        with suppress(InputError, OSError, zipfile.BadZipFile):
            return read(target)
        target.parent.mkdir(exist_ok=True)
        _remove_stale(target, stem)
        convert(target)
        return read(target)
    except OSError as error:
        raise InputError(
            f"Cannot keep a converted copy of {source} ({error.strerror or error}); "
            "point XDG_CACHE_HOME at a writable folder with free space."
        ) from None


def _remove_stale(target: Path, stem: str) -> None:
    """Remove older conversions of the same file, and whatever the cache has no room for."""
    for other in set(target.parent.glob(f"{stem}-*")) - {target}:
        with suppress(OSError):
            other.unlink()
    patterns = [f"{HEX * 16}-{HEX * 16}{suffix}" for suffix in (".h5", ".zip")]
    evict(target.parent, patterns, limit_bytes=CACHE_BYTES)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
