"""An antialiased picture that is drawn on in plan coordinates."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFont

from hogwild_envs.scenes.scene import Floats

Paint = Sequence[int] | str  # RGB, RGBA, or a name that Pillow knows, such as "#ff000080"

_SAMPLES = 3  # each way in a pixel


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class Canvas:
    """Positions and radii are in metres, with +y up; line widths and text sizes are in pixels.

    Each shape is supersampled within its own bounds alone, so small ones cost little.
    """

    def __init__(self, picture: Image.Image, centre: ArrayLike, pixels_per_m: float) -> None:
        self._picture = picture
        self._centre = np.asarray(centre, dtype=np.float64)
        self.pixels_per_m = pixels_per_m

    def copy(self) -> "Canvas":
        return Canvas(self._picture.copy(), self._centre, self.pixels_per_m)

    def image(self) -> Image.Image:
        return self._picture.copy()

    def array(self) -> NDArray[np.uint8]:
        """[H, W, 3]"""
        return np.array(self._picture)

    def to_pixels(self, points: ArrayLike) -> Floats:
        """[K, 2] columns and rows, from the picture's top left corner."""
        offsets = np.asarray(points, dtype=np.float64).reshape(-1, 2) - self._centre
        return offsets * (self.pixels_per_m, -self.pixels_per_m) + np.divide(self._picture.size, 2)

    def line(self, points: ArrayLike, colour: Paint, width: float = 2.0) -> None:
        """A path through [K, 2] points, with round ends and joints."""
        path = np.asarray(points, dtype=np.float64).reshape(-1, 2)
        self.segments(np.hstack([path, np.concatenate([path[1:], path[-1:]])]), colour, width)

    def segments(self, segments: ArrayLike, colour: Paint, width: float = 2.0) -> None:
        """Separate [N, 4] lines."""
        radius = width * _SAMPLES / 2
        with self._stencil(segments, colour, margin=width / 2) as (mask, points):
            draw = ImageDraw.Draw(mask)
            for ends in points.reshape(-1, 4).tolist():
                draw.line(ends, fill=255, width=max(round(2 * radius), 1))
            for x, y in set(map(tuple, points.tolist())) if radius > 2 else ():
                draw.ellipse((x - radius + 0.5, y - radius + 0.5, x + radius - 0.5, y + radius - 0.5), 255)

    def disc(self, centre: ArrayLike, radius_m: float, colour: Paint) -> None:
        self.segments(np.tile(centre, 2), colour, max(2 * radius_m * self.pixels_per_m, 1.5))

    def polygon(self, points: ArrayLike, colour: Paint) -> None:
        self.region([points], colour)

    def region(self, rings: Sequence[ArrayLike], colour: "Paint | Canvas") -> None:
        """Fill what lies inside an odd number of rings, with a colour or from a canvas like this one."""
        arrays = [np.reshape(ring, (-1, 2)) for ring in rings]
        with self._stencil(np.concatenate([np.empty((0, 2)), *arrays]), colour) as (mask, points):
            for ring in np.split(points, np.cumsum([len(ring) for ring in arrays], dtype=int)):
                if len(ring) < 3:
                    continue
                low = np.clip(np.floor(ring.min(axis=0)), 0, mask.size).astype(int)
                high = np.clip(np.ceil(ring.max(axis=0)) + 1, 0, mask.size).astype(int)
                bounds = (*low.tolist(), *high.tolist())
                inside = Image.new("L", (bounds[2] - bounds[0], bounds[3] - bounds[1]))
                ImageDraw.Draw(inside).polygon((ring - low).ravel().tolist(), fill=255)
                mask.paste(ImageChops.difference(mask.crop(bounds), inside), bounds)

    def text(
        self, position: ArrayLike, text: str, colour: Paint = (40, 44, 52), size: int = 12, anchor: str = "mm"
    ) -> None:
        """`anchor` is Pillow's: "mm" centres the text on `position`, "la" starts it there."""
        x, y = self.to_pixels(position)[0]
        printable = text.encode(errors="replace").decode()
        draw = ImageDraw.Draw(self._picture, "RGBA")
        draw.text((x, y), printable, fill=_pillow_colour(colour), font=_font(size), anchor=anchor)

    @contextmanager
    def _stencil(
        self, points: ArrayLike, colour: "Paint | Canvas", margin: float = 0.0
    ) -> Iterator[tuple[Image.Image, Floats]]:
        """Yield a fine mask around `points`, and where they lie on it; then paint through the mask."""
        pixels = self.to_pixels(points)
        low, high = (pixels.min(axis=0), pixels.max(axis=0)) if len(pixels) else np.zeros((2, 2))
        width, height = self._picture.size
        left, top = (max(math.floor(edge - margin - 1), 0) for edge in low)
        right, bottom = (
            min(math.ceil(high[0] + margin + 1), width),
            min(math.ceil(high[1] + margin + 1), height),
        )
        mask = Image.new("L", (max(right - left, 1) * _SAMPLES, max(bottom - top, 1) * _SAMPLES))
        yield mask, (pixels - (left, top)) * _SAMPLES
        coverage = mask.reduce(_SAMPLES)
        bounds = left, top, left + coverage.width, top + coverage.height
        if isinstance(colour, Canvas):
            self._picture.paste(colour._picture.crop(bounds), bounds, coverage)
            return
        *rgb, alpha = Image.new("RGBA", (1, 1), _pillow_colour(colour)).tobytes()
        if alpha < 255:
            coverage = coverage.point([level * alpha // 255 for level in range(256)])
        self._picture.paste(tuple(rgb), bounds, coverage)


def _pillow_colour(colour: Paint) -> str | tuple[int, ...]:
    return colour if isinstance(colour, str) else tuple(int(channel) for channel in colour)
