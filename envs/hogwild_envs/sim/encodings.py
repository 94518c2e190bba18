"""How a sensor's reading becomes a network's input. This only describes; the trainer does the arithmetic."""

from enum import IntEnum
from typing import NamedTuple


class EncodingKind(IntEnum):
    SCALED = 0  # the values, times the parameter
    RANGES = 1  # square roots of metres, centred, so that near things stand out
    ANGLES = 2  # sines, then cosines
    GOAL = 3  # six features of a distance and a bearing; the parameter is the distance that is a success
    CAMERA = 4  # an image, stacked with those of the other cameras for one convolutional network
    MAP = 5  # an image with a network of its own


class Encoding(NamedTuple):
    kind: EncodingKind
    parameter: float = 1.0


def scaled(factor: float) -> Encoding:
    """Choose a factor that brings the readings to about -1 to 1."""
    return Encoding(EncodingKind.SCALED, float(factor))


UNCHANGED = scaled(1)
RANGES = Encoding(EncodingKind.RANGES)
ANGLES = Encoding(EncodingKind.ANGLES)
