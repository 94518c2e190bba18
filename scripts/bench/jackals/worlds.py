"""Reading Gazebo's world files, and writing numbers into XML."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

GROUND = "ground_plane"  # the one model that may be touched, as in BARN's harness


def read_world(path: Path | str) -> ElementTree.Element:
    """The root of an SDF file, which may be gzipped."""
    content = Path(path).read_bytes()
    root = ElementTree.fromstring(gzip.decompress(content) if Path(path).suffix == ".gz" else content)
    if root.find(f"world/model[@name='{GROUND}']") is None:
        raise ValueError(f"{path} has no world with a model named {GROUND}.")
    return root


def physics_step(root: ElementTree.Element) -> float:
    return float(root.findtext("world/physics/max_step_size", "0.001"))


def spaced(*numbers: float) -> str:
    return " ".join(repr(float(number)) for number in numbers)
