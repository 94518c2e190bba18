"""A map's image as brightness and opacity, whatever its depth, palette and format."""

import io
import re
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, errors_about, read_bytes

MAX_IMAGE_BYTES = 512 * MEGABYTE
MAX_PIXELS = 150_000_000
WHITE = 3 * 255  # brightness is the sum of three 8-bit channels, so that their mean stays exact

IMAGE_SUFFIXES = (".pgm", ".ppm", ".pbm", ".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".webp")

# None of Pillow's readers that start another program. TGA has no signature, so it is tried last.
_FORMATS = ("PNG", "PPM", "BMP", "JPEG", "TIFF", "GIF", "WEBP", "JPEG2000", "PCX", "SGI", "SUN", "XPM", "TGA")
_GAP = rb"(?:\s|#[^\r\n]*+)++"
_PGM_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?P([25])" + 3 * (_GAP + rb"(\d{1,12})") + rb"(?: *#[^\r\n]*+)?(?=\s)"
)


@dataclass(frozen=True, eq=False)
class MapImage:
    """Rows run from the top of the picture down."""

    brightness: NDArray[np.uint16]  # [H, W], from 0 to WHITE
    alpha: NDArray[np.uint8] | None = None  # [H, W]; 255 is opaque


def read_image(path: Path) -> MapImage:
    content = read_bytes(path, what="map image", max_bytes=MAX_IMAGE_BYTES)
    with errors_about(path):
        header = _PGM_HEADER.match(content)
        return _decode_pgm(content, header) if header else _decode_with_pillow(content)


def _check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise InputError("the image has no pixels. Save the map again.")
    if width * height > MAX_PIXELS:
        raise _too_many_pixels()


def _too_many_pixels() -> InputError:
    return InputError(
        f"the image has more than {MAX_PIXELS:,} pixels. Crop it, or save it with larger cells."
    )


def _rescaled(samples: NDArray[np.integer], maximum: int) -> NDArray[np.uint16]:
    return np.rint(np.arange(maximum + 1) * (WHITE / maximum)).astype(np.uint16)[samples]


def _decode_pgm(content: bytes, header: re.Match[bytes]) -> MapImage:
    """Pillow misreads a PGM whose header has CRLF line ends, and is slow on ASCII and odd maxima."""
    kind, width, height, maximum = map(int, header.groups())
    _check_size(width, height)
    if not 0 < maximum < 65536:
        raise InputError(f"the PGM's largest value is given as {maximum}; it must be from 1 to 65535.")
    count, start = width * height, header.end()
    if kind == 2:
        samples = _ascii_samples(content[start:])
    else:
        dtype = np.dtype(">u2" if maximum > 255 else "u1")
        has_crlf = (
            content[start : start + 2] == b"\r\n" and len(content) - start >= count * dtype.itemsize + 2
        )
        start += 2 if has_crlf else 1
        samples = np.frombuffer(content, dtype, (len(content) - start) // dtype.itemsize, start)
    if len(samples) < count:
        raise InputError(f"the image is cut short: {len(samples):,} of {count:,} pixels. Copy it again.")
    samples = samples[:count]
    if samples.max() > maximum:
        raise InputError(f"the PGM has pixels above its stated largest value, {maximum}. Save it again.")
    return MapImage(_rescaled(samples, maximum).reshape(height, width))


def _ascii_samples(body: bytes) -> NDArray[np.integer]:
    body = re.sub(rb"#[^\r\n]*", b"", body).strip()
    if re.search(rb"[^\d\s]|\d{10}", body):
        raise InputError("the ASCII PGM has something other than whole numbers for pixels. Save it again.")
    return np.fromstring(body, dtype=np.int32, sep=" ")


def _decode_with_pillow(content: bytes) -> MapImage:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about metadata, and about sizes within our own limit
            with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
                _check_size(*image.size)
                return _from_pillow(image)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except Image.UnidentifiedImageError:
        raise InputError(
            "this is not a PGM, PNG, BMP or JPEG image, nor a TIFF, GIF or other kind that can be read. "
            "Save the map as PGM or PNG."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, struct.error) as error:
        raise InputError(f"the image is cut short or damaged ({error}). Copy or save it again.") from None


def _from_deep_grey(image: Image.Image) -> MapImage:
    """More than 8 bits, or floats from 0 to 1."""
    from PIL.TiffImagePlugin import TiffImageFile  # slow to import, and seldom needed

    tags = dict(image.tag_v2) if isinstance(image, TiffImageFile) else {}
    samples = np.asarray(image)
    (bits, *_) = tags.get(Base.BitsPerSample, (16,))
    white = 1 if image.mode == "F" else 2**bits - 1
    if image.mode == "I" and bits == 32 and tags.get(Base.SampleFormat, (1,))[0] == 1:
        samples = samples.view(np.uint32)  # Pillow holds them as signed
    if not (samples.min() >= 0 and samples.max() <= white):
        raise InputError(
            f"it has pixels outside the range from 0 to {white}. Save the map with 8 or 16 bits."
        )
    brightness = np.rint(samples * np.float32(WHITE / white)).astype(np.uint16)
    if tags.get(Base.PhotometricInterpretation) == 0:  # Pillow inverts only up to 8 bits
        brightness = WHITE - brightness
    clear = image.info.get("transparency")
    return MapImage(brightness, None if clear is None else np.uint8(255) * (samples != clear))


def _from_pillow(image: Image.Image) -> MapImage:
    if image.mode[0] in "IF":  # `convert` would clip these to 255
        return _from_deep_grey(image)
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return MapImage(np.asarray(image.convert("L")) * np.uint16(3))
    pixels = np.asarray(image.convert("RGBA"))
    brightness = pixels[..., 0].astype(np.uint16) + pixels[..., 1] + pixels[..., 2]
    return MapImage(brightness, pixels[..., 3] if image.has_transparency_data else None)
