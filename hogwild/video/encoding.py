"""Frames to a GIF or an MP4 file."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from PIL import Image

from hogwild_envs.errors import import_extra
from hogwild_envs.files import SIGNATURE, OutputKind, starts_with
from hogwild_envs.scenes.drawing import is_signed

HOLD_SECONDS = 1.5  # on the last frame
MAX_GIF_FPS = 50  # browsers slow down anything faster

_GIF = OutputKind("a video", is_signed)
_MP4 = OutputKind("a video", starts_with(b"....ftyp.*" + SIGNATURE.encode()))


def import_mp4_writer() -> ModuleType:
    return import_extra("imageio_ffmpeg", extra="mp4", needed_for="--video-format mp4")


def write_video(path: Path, frames: Iterable[Image.Image], fps: float) -> None:
    """The suffix chooses the format. Frames are RGB, and of one size."""
    kind, write = (_MP4, _write_mp4) if path.suffix == ".mp4" else (_GIF, _write_gif)
    with kind.writing(path) as partial:
        write(partial, frames, fps)


def _write_gif(path: Path, frames: Iterable[Image.Image], fps: float) -> None:
    kept = list(frames)
    # With one palette, what stands still does not flicker, and is stored once.
    samples = [*kept[:: max(1, len(kept) // 4)], kept[-1]]
    sheet = Image.new("RGB", (kept[0].width, kept[0].height * len(samples)))
    for row, frame in enumerate(samples):
        sheet.paste(frame, (0, row * frame.height))
    palette = sheet.quantize(255)
    first, *rest = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in kept]
    milliseconds = [1000 / min(fps, MAX_GIF_FPS)] * len(rest) + [1000 * HOLD_SECONDS]
    duration = milliseconds if rest else milliseconds[0]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, comment=SIGNATURE)


def _write_mp4(path: Path, frames: Iterable[Image.Image], fps: float) -> None:
    stream = iter(frames)
    frame = next(stream)
    size = (frame.width + frame.width % 2, frame.height + frame.height % 2)  # H.264 wants even sides
    options = ["-f", "mp4", "-movflags", "+faststart", "-threads", "1", "-metadata", f"comment={SIGNATURE}"]
    writer = import_mp4_writer().write_frames(
        str(path.absolute()), size, fps=fps, quality=7, macro_block_size=2, output_params=options
    )
    writer.send(None)
    try:
        for shown in itertools.chain([frame], stream):
            content = shown.resize(size).tobytes()
            writer.send(content)
        for _ in range(round(HOLD_SECONDS * fps)):
            writer.send(content)
    finally:
        writer.close()
