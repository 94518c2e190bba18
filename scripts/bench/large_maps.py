"""CPU time from a map's file to its first episodes, for maps of several shapes and sizes."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav.rules import PointNavRules

CELL_M = 0.05
EPISODES = 10


def clutter(free: np.ndarray, rng: np.random.Generator) -> None:
    """A box of up to 0.6 m for every 2 m²."""
    count = free.size // 800
    for (y, x), (h, w) in zip(
        rng.integers(len(free), size=(count, 2)), rng.integers(2, 13, (count, 2)), strict=True
    ):
        free[y : y + h, x : x + w] = False


def pillars(free: np.ndarray, rng: np.random.Generator) -> None:
    """A pillar every 4 m, so that most see each other."""
    is_pillar = np.arange(len(free)) % 80 >= 74
    free[np.ix_(is_pillar, is_pillar)] = False


def hall(free: np.ndarray, rng: np.random.Generator) -> None:
    """Empty, with ragged walls."""
    for _ in range(4):
        free = np.rot90(free)
        for start in range(0, len(free), 6):
            free[: rng.integers(2, 10), start : start + 6] = False


def aisles(free: np.ndarray, rng: np.random.Generator) -> None:
    """One corridor that winds to and fro between ragged walls."""
    for number, y in enumerate(range(100, len(free) - 50, 100)):
        row = free[:, :: 1 if number % 2 else -1]
        for start in range(60, len(free), 10):
            row[y - rng.integers(1, 6) : y + rng.integers(1, 6), start : start + 10] = False


def maze(free: np.ndarray, rng: np.random.Generator) -> None:
    """Squares of 2 m, each with a wall on one of two sides."""
    for y in range(40, len(free), 40):
        for x in range(40, len(free), 40):
            h, w = (2, 42) if rng.random() < 0.5 else (42, 2)
            free[y : y + h, x : x + w] = False


SHAPES = {shape.__name__: shape for shape in (clutter, pillars, hall, aisles, maze)}


def write_map(folder: Path, shape: Callable[..., None], side_m: int) -> Path:
    free = np.ones((round(side_m / CELL_M),) * 2, bool)
    shape(free, np.random.default_rng(0))
    Image.fromarray(np.pad(free, 2)).save(folder / "map.png")
    (folder / "map.yaml").write_text(f"image: map.png\nresolution: {CELL_M}\n")
    return folder / "map.yaml"


def measure(path: Path) -> str:
    task, times = PointNavRules(), [time.process_time()]
    scene = open_scenes(path).load(0)
    times.append(time.process_time())
    task.load_scene(0, prepared := task.prepare_checked(scene))
    times.append(time.process_time())
    for _ in range(EPISODES):
        task.restart(np.ones(1, bool))
    times.append(time.process_time())
    seconds = "".join(f"{span:10.2f}" for span in np.diff(times))
    return f"{len(scene.walls.segments):10,}{seconds}{prepared.nbytes / 1e6:10.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=SHAPES)
    parser.add_argument("--sides-m", nargs="+", type=int, default=[63, 200])
    parser.add_argument("--maps", nargs="+", type=Path, default=[], help="YAML files to measure as well")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(write_map(Path(name), clutter, 63))  # compiles the kernels
        print(f"{'':16}" + "".join(f"{h:>10}" for h in ("walls", "load s", "prepare s", "draw s", "MB")))
        for shape in options.shapes:
            for side_m in options.sides_m:
                print(f"{shape:10}{side_m:4} m{measure(write_map(Path(name), SHAPES[shape], side_m))}")
    for path in options.maps:
        print(f"{path.stem:16}{measure(path)}")


if __name__ == "__main__":
    main()
