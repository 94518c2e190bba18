"""Small HDF5 files of plain arrays, read and written whole."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.files import SIGNATURE, Output, write_atomically
from hogwild_envs.reading import MEGABYTE, read_bytes

MAX_BYTES = 2048 * MEGABYTE
WHAT = "question file"
FORMAT = "hogwild-questions"
SIGNED = {"comment": SIGNATURE}  # for files in the original's layout, whose readers pass over it


def _is_ours(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        return str(file.attrs.get("format")) == FORMAT or str(file.attrs.get("comment")) == SIGNATURE


QUESTIONS = Output(f"a {WHAT}", _is_ours)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], **attributes: Any) -> None:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip", fletcher32=True)
    write_file(path, content.getvalue())


def write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays at the top of the file, without any that lie in other files, and its attributes."""
    content = read_bytes(path, what=WHAT, max_bytes=MAX_BYTES)
    with explaining_damage(path), h5py.File(io.BytesIO(content), "r") as file:
        items = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
        tables = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external)
        }
        if sum(table.nbytes for table in tables.values()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // MEGABYTE} MB")
        return {name: np.asarray(table[()]) for name, table in tables.items()}, dict(file.attrs)


def whole_numbers(array: np.ndarray, name: str, dimensions: int, limit: float = np.inf) -> np.ndarray:
    """As int64, whatever type they were saved in. Each must lie from 0 up to `limit`."""
    if array.ndim != dimensions or array.dtype.kind not in "iuf":
        raise ValueError(f"`{name}` is not a table of numbers with {dimensions} dimensions")
    if not ((array >= 0) & (array < limit) & (array == np.round(array))).all():
        raise ValueError(f"`{name}` holds a number that is not whole or not from 0 to {limit - 1:g}")
    return array.astype(np.int64)


@contextmanager
def explaining_damage(path: Path, what: str = WHAT) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RuntimeError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, cut short or not a {what} ({cause}). "
            "Copy it again, or make it with `hogwild eqa build`."
        ) from error
