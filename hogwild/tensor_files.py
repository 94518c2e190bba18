"""Files of tensors and plain data. Opening one runs nothing."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

MAX_EXPANSION = 100
FOLDER_ATTRIBUTE = 0x10


class DamagedFile(ValueError):
    """Its text goes on from the file's name."""


def tensor_bytes(content: dict[str, Any]) -> bytes:
    stream = io.BytesIO()
    torch.save(content, stream)
    return stream.getvalue()


def read_tensors(path: Path) -> Any:
    """Raises OSError if the file cannot be opened."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check(archive, path.stat().st_size)
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise DamagedFile("holds more than tensors and plain data, so it was not opened") from None
        except Exception as error:  # damaged bytes can fail anywhere in either reader
            raise DamagedFile(f"is damaged, cut short or another kind of file ({error!s:.200})") from None


def _check(archive: zipfile.ZipFile, size: int) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_EXPANSION * size:
        raise zipfile.BadZipFile(f"it unpacks to over {MAX_EXPANSION} times its size")
    if damaged := archive.testzip():  # torch writes checksums, but does not check them
        raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
    for member in archive.infolist():
        if member.external_attr & FOLDER_ATTRIBUTE and member.file_size:  # torch would leave it unread
            raise zipfile.BadZipFile(f"{member.filename} is marked as a folder")
