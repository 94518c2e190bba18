"""Top-down pictures of scenes: the canvas, what is drawn on it, and picture files."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFont, PngImagePlugin

from hogwild_envs.errors import check_range
from hogwild_envs.files import SIGNATURE, OutputKind
from hogwild_envs.scenes.scene import Floats, Room, Scene, SceneObject

PAPER = (255, 255, 255)
FLOOR = (243, 240, 233)
WALL = (52, 58, 70)
_EDGE = (190, 186, 176)  # of a floor that ends without a wall
_INK = (84, 90, 102)
ROOM_TINTS = {
    "living_room": (250, 232, 204),
    "dining_room": (248, 222, 206),
    "kitchen": (246, 240, 196),
    "bedroom": (226, 222, 242),
    "bathroom": (206, 232, 242),
    "laundry": (212, 236, 232),
    "office": (216, 236, 210),
    "storage": (230, 224, 214),
    "garage": (220, 223, 227),
}

_WALL_REACH_M = 0.14  # how far behind its face a wall is shaded
_OVERHEAD_M = 1.5  # a wall that starts above this is a lintel
_RAISED_M = 0.1  # the lowest body passes under a wall that starts here
_WITH_BACKS = {"sofa": 0.25, "armchair": 0.25, "chair": 0.2, "bed": 0.04, "toilet": 0.3}

Paint = Sequence[int] | str  # RGB, RGBA, or a name that Pillow knows, such as "#ff000080"

_SAMPLES = 3  # each way in a pixel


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


def draw_scene(
    scene: Scene, *, pixels: int = 640, labels: bool = False, title: str = "", around: ArrayLike | None = None
) -> Canvas:
    """A square picture of the whole scene, or of the part `around` some points.

    `labels` names its rooms, and objects that have space.
    """
    check_range("pixels", pixels, 16, 4096)
    points = np.concatenate([*scene.floor, scene.walls.segments.reshape(-1, 2)])
    points = points if around is None else np.asarray(around)
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 2))
    span_m = (float(np.max(high - low)) + 2 * _WALL_REACH_M) / 0.86
    centre = (low + high) / 2
    canvas = Canvas(Image.new("RGB", (pixels, pixels), PAPER), centre, pixels / span_m)

    is_overhead = scene.walls.heights_m[:, 0] > _OVERHEAD_M
    is_low = scene.walls.heights_m[:, 1] < _OVERHEAD_M
    is_furniture = ~is_overhead & (is_low | (scene.walls.heights_m[:, 0] > 0)) & (scene.source == "mesh")
    objects = scene.objects
    if scene.source == "gazebo":  # its objects only fill what its walls outline, and a roof would hide all
        is_furniture, objects = ~is_overhead & (scene.walls.heights_m[:, 0] >= _RAISED_M), ()
    faces = scene.walls.segments[~is_overhead & ~is_furniture]
    if scene.source in ("mesh", "gazebo"):
        canvas.segments(np.concatenate([np.empty((0, 4)), *map(_sides, scene.floor)]), _EDGE, 2.0)
    # The floor covers the inner half of these strokes, which leaves solid wall behind each face.
    canvas.segments(faces, WALL, max(2 * _WALL_REACH_M * canvas.pixels_per_m, 2.0))
    # Rooms can take in more than floor: a column, or in imported plans even the outside.
    flooring = Canvas(Image.new("RGB", (pixels, pixels), FLOOR), centre, canvas.pixels_per_m)
    for room in scene.rooms:
        flooring.polygon(room.outline, ROOM_TINTS.get(room.kind, FLOOR))
    canvas.region(scene.floor, flooring)
    canvas.segments(scene.walls.segments[is_overhead], (*WALL, 50), 0.7)
    canvas.segments(scene.walls.segments[is_furniture], _INK, 0.8)
    for item in sorted(objects, key=lambda item: item.top_m):
        _draw_object(canvas, item)
    # ProcTHOR's inner walls have no thickness to shade.
    canvas.segments(faces, WALL, max(0.08 * canvas.pixels_per_m, 1.0) if scene.source == "procthor" else 1.0)

    if labels:
        _draw_labels(canvas, scene)
    if pixels >= 160:
        text_size = max(pixels // 56, 10)
        _draw_scale_bar(canvas, centre - 0.47 * span_m, span_m, text_size)
        canvas.text(centre + np.array([-0.47, 0.47]) * span_m, title, _INK, text_size, anchor="lm")
    return canvas


def draw_contact_sheet(scenes: Sequence[Scene], *, pixels: int = 320) -> Image.Image:
    """A grid of titled scenes, each `pixels` square."""
    columns = math.ceil(math.sqrt(len(scenes)))
    sheet = Image.new("RGB", (columns * pixels, math.ceil(len(scenes) / columns) * pixels), PAPER)
    for index, scene in enumerate(scenes):
        row, column = divmod(index, columns)
        picture = draw_scene(scene, pixels=pixels, title=scene.name).image()
        sheet.paste(picture, (column * pixels, row * pixels))
    return sheet


def is_signed(path: Path) -> bool:
    """Whether a PNG, JPEG or GIF has the comment that marks it as ours."""
    try:
        with Image.open(path) as picture:
            return picture.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except (ValueError, Image.DecompressionBombError):
        return False


PICTURE = OutputKind("a picture", is_signed, (".png", ".jpg", ".jpeg"))


def write_picture(path: Path, picture: Image.Image) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", SIGNATURE)
    with PICTURE.writing(path) as partial:
        picture.save(
            partial, Image.registered_extensions()[path.suffix.lower()], pnginfo=text, comment=SIGNATURE
        )


def _sides(ring: Floats) -> Floats:
    return np.hstack([ring, np.roll(ring, -1, axis=0)])


def _draw_object(canvas: Canvas, item: SceneObject) -> None:
    corners = item.footprint()
    shade = [int(channel * 0.6) for channel in item.colour]
    canvas.polygon(corners, item.colour)
    if share := _WITH_BACKS.get(item.category):
        forward = (corners[3] - corners[0]) * share
        canvas.polygon([corners[0], corners[1], corners[1] + forward, corners[0] + forward], (*shade, 110))
    canvas.line([*corners, corners[0]], shade, 0.8)


def _draw_labels(canvas: Canvas, scene: Scene) -> None:
    for item in scene.objects:
        width = np.ptp(item.footprint()[:, 0]) * canvas.pixels_per_m
        if item.bottom_m == 0 and width > 5 * len(item.category):
            colour = PAPER if sum(item.colour) < 450 else WALL
            canvas.text(item.centre, item.category.replace("_", " "), colour, size=9)
    for index, room in enumerate(scene.rooms):
        obstacles = [item.footprint() for item in scene.objects if item.room == index]
        canvas.text(_roomiest_point(room, obstacles), room.kind.replace("_", " "), _INK, size=11)


def _roomiest_point(room: Room, obstacles: list[Floats]) -> Floats:
    """Of a grid of points in the room, the one with the most space around it for a line of text."""
    low, high = room.outline.min(axis=0), room.outline.max(axis=0)
    shares = np.linspace(0.1, 0.9, 17)
    points = low + (high - low) * np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2)
    rings = [room.outline, *obstacles]
    starts = np.concatenate(rings)
    edges = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]) - starts
    offsets = points[:, None] - starts  # [P, E, 2]
    straddles = (offsets[..., 1] >= 0) != (offsets[..., 1] >= edges[:, 1])
    is_left = (edges[:, 0] * offsets[..., 1] > edges[:, 1] * offsets[..., 0]) == (edges[:, 1] > 0)
    is_inside = (straddles & is_left).sum(axis=1) % 2 == 1
    along = np.clip((offsets * edges).sum(axis=-1) / np.maximum((edges**2).sum(axis=-1), 1e-12), 0, 1)
    clearance = np.linalg.norm((offsets - along[..., None] * edges) * (0.5, 1), axis=-1).min(axis=1)
    off_centre = np.linalg.norm(points - (low + high) / 2, axis=-1)
    return points[np.argmax(np.where(is_inside, clearance - 0.02 * off_centre, -np.inf))]


def _draw_scale_bar(canvas: Canvas, start: Floats, span_m: float, text_size: int) -> None:
    decade_m = 10.0 ** math.floor(math.log10(span_m / 5))
    length_m = max(step * decade_m for step in (1, 2, 5) if step * decade_m <= span_m / 4.99)
    x, y = start
    canvas.line([(x, y), (x + length_m, y)], _INK, 2)
    canvas.text((x + length_m + span_m / 60, y), f"{length_m:g} m", _INK, text_size, anchor="lm")


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _pillow_colour(colour: Paint) -> str | tuple[int, ...]:
    return colour if isinstance(colour, str) else tuple(int(channel) for channel in colour)
