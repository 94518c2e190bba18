"""Picture files, signed so that they can be told from a user's own maps and photographs."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from hogwild_envs.outputs import SIGNATURE, Output


def is_signed(path: Path) -> bool:
    """For PNG, JPEG and GIF."""
    try:
        with Image.open(path) as picture:
            return picture.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except (ValueError, Image.DecompressionBombError):
        return False


PICTURE = Output("a picture", is_signed, (".png", ".jpg", ".jpeg"))


def write_picture(path: Path, picture: Image.Image) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", SIGNATURE)
    with PICTURE.writing(path) as partial:
        picture.save(
            partial, Image.registered_extensions()[path.suffix.lower()], pnginfo=text, comment=SIGNATURE
        )
