"""Finding habitat-sim, and the devices that it can render on."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

from hogwild_envs.errors import InputError

SUPPORTED = "0.3.4"
REPORTED_VERSIONS = ("0.3.3", "0.3.4")  # the 0.3.4 release still calls itself 0.3.3
SOURCE = "https://github.com/facebookresearch/habitat-sim"
HOW_TO_BUILD = (
    f"Build tag v{SUPPORTED} of {SOURCE} in this Python environment with HABITAT_BUILD_GUI_VIEWERS=OFF, "
    "as docs/habitat.md describes"
)
CPU = -1  # the device number that lets EGL choose, which without a GPU is Mesa's software renderer

# Without the last, Mesa starts a thread for each core in every worker.
_ENVIRONMENT = {"HABITAT_SIM_LOG": "quiet", "MAGNUM_LOG": "quiet", "LP_NUM_THREADS": "0"}


@functools.cache
def import_habitat() -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # habitat-sim makes the libraries loaded after it global, and pillow's own libxcb then breaks GLX.
    importlib.import_module("PIL.Image")
    try:
        import habitat_sim
    except ImportError as error:
        raise InputError(
            f"--backend habitat needs habitat-sim {SUPPORTED}, which cannot be imported ({error}). "
            f"{HOW_TO_BUILD}, or use --backend builtin."
        ) from None
    return habitat_sim


def import_magnum() -> Any:
    """The mathematics library that comes with habitat-sim."""
    import_habitat()
    return importlib.import_module("magnum")


def needs_display() -> bool:
    """Whether this build renders through GLX, on an X display's device, instead of through EGL."""
    return not import_magnum().TARGET_EGL


def version_warning() -> str:
    """Empty if the installed version is a supported one."""
    if (version := import_habitat().__version__) in REPORTED_VERSIONS:
        return ""
    return f"habitat-sim {version} has not been tested with hogwild; if it fails, install {SUPPORTED}."


def gpu_count(devices: Path = Path("/dev")) -> int:
    present = len(list(devices.glob("nvidia[0-9]*")))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    names = [name.strip() for name in visible.split(",")]
    usable = [bool(name) and not name.startswith("-") for name in names]
    return min(present, [*usable, False].index(False))  # CUDA stops reading at an invalid entry


def device_for(turn: int, gpus: int) -> int:
    return turn % gpus if gpus else CPU
