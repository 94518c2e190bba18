"""64×64 RGB-D frames per second beside MuJoCo and Mesa, and agreement with a triangle ray caster."""

import argparse
import multiprocessing
import runpy
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from common import HOUSEEXPO, Results, spread, table
from rendering_peers import BATCH, RENDERERS, SETTINGS, SIDE

from hogwild.processes.machine import usable_cores
from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.camera import Camera, CameraSettings, build_stage
from hogwild_envs.sim.camera.preview import random_poses

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "cameras" / "reference.py"
SOURCES: dict[str, str | Path] = {
    "generated, furnished": "generated:val",
    "ProcTHOR": HOUSEEXPO.with_name("procthor"),
    "HouseExpo": HOUSEEXPO,
}
POSES, ROUNDS, SECONDS = 256, 3, 0.2
PITCHES_DEG = (0, 0, 0, -30, 30, -60)
COSTS = (
    (32, ("depth",)),
    (32, ("depth", "semantic")),
    (64, ("depth", "rgb")),
    (256, ("depth", "rgb", "semantic")),
)


def houses(source: str, count: int) -> list[Scene]:
    scenes = usable_scenes(open_scenes(str(SOURCES[source])))
    return list(islice((scene for scene in scenes if scene.objects or scene.source != "generated"), count))


def race(scene: Scene, barrier: Any) -> dict[str, Any]:
    """One process's frames per second with each renderer, while the other processes run the same one."""
    poses = random_poses(scene, POSES, np.random.default_rng(0))
    rates: dict[str, list[float]] = {name: [] for name in RENDERERS}
    with ExitStack() as stack:
        renderers = {name: stack.enter_context(make(scene, poses)) for name, make in RENDERERS.items()}
        depths_m = {}
        for name, renderer in renderers.items():
            for first in reversed(range(0, POSES, BATCH)):
                renderer.draw(first)
            depths_m[name] = renderer.images()[1].copy()
        for name, renderer in list(renderers.items()) * ROUNDS:
            barrier.wait(60)
            began, frames = time.perf_counter(), 0
            while (seconds := time.perf_counter() - began) < SECONDS or frames % POSES:
                renderer.draw(frames % POSES)
                frames += BATCH
            rates[name].append(frames / seconds)
    return {
        name: {"rate": np.median(rates[name]), "alike": np.mean(abs(depth_m - depths_m["hogwild"]) < 0.02)}
        for name, depth_m in depths_m.items()
    }


def speeds(scenes: list[Scene]) -> list[dict[str, Any]]:
    context, cores, found = multiprocessing.get_context("spawn"), usable_cores(), []
    with context.Manager() as manager, ProcessPoolExecutor(cores, context) as pool:
        barrier = manager.Barrier(cores)
        for scene in scenes:
            runs = list(pool.map(race, [scene] * cores, [barrier] * cores))
            if min(peer["alike"] for peer in runs[0].values()) < 0.99:
                raise SystemExit(f"The renderers do not show the same in {scene.name}: {runs[0]}")
            found.append({name: float(sum(run[name]["rate"] for run in runs)) for name in RENDERERS})
    return found


def accuracy(scenes: list[Scene]) -> list[list[float]]:
    """For each scene, the shares of pixels within 2 cm of the ray caster's, and with its ids."""
    agreement, shares = runpy.run_path(str(REFERENCE))["agreement"], []
    camera = Camera(SETTINGS, slots=1)
    for seed, scene in enumerate(scenes):
        camera.stages[0] = build_stage(scene)
        poses = random_poses(scene, len(PITCHES_DEG), np.random.default_rng(seed))
        errors_m, same_ids = agreement(scene, camera, np.vstack([poses, np.radians(PITCHES_DEG)]))
        shares.append([np.mean(errors_m < 0.02), same_ids.mean()])
    return shares


def costs_us(scenes: list[Scene]) -> list[list[float]]:
    """CPU time for a frame of each of COSTS, level and looking down, with the scenes mixed in a batch."""
    random = np.random.default_rng(0)
    poses = np.stack([random_poses(scene, 64, random) for scene in scenes], axis=2).swapaxes(0, 1)
    slots, found = np.arange(len(scenes)), []
    for side, kinds in COSTS:
        camera = Camera(CameraSettings(width=side, height=side), len(scenes))
        for slot, scene in enumerate(scenes):
            camera.stages[slot] = build_stage(scene)
        images, seconds = camera.new_images(len(scenes), kinds), np.zeros((5, 2))
        for place, pitch_rad in zip(np.ndindex(seconds.shape), cycle(np.radians([0, -30]))):
            began = time.process_time()
            for x, y, heading_rad in poses:
                camera.render(slots, x, y, heading_rad, pitch_rad, None, **images)
            seconds[place] = time.process_time() - began
        found.append((1e6 * np.median(seconds, axis=0) / poses[:, 0].size).tolist())
    return found


def speed_cells(found: list[dict[str, float]]) -> list[str]:
    rates = [spread((house[name] for house in found), ",.0f") for name in RENDERERS]
    return rates + [
        spread((house["hogwild"] / house[peer] for house in found), ".1f") for peer in ("MuJoCo", "Mesa")
    ]


def accuracy_cells(found: list[list[float]]) -> list[str]:
    pixels = len(found) * len(PITCHES_DEG) * SIDE**2
    return [f"{pixels:,}", *(f"{round(share * pixels):,} ({share:.4%})" for share in np.mean(found, axis=0))]


def cost_cells(found: list[list[float]]) -> list[str]:
    return [f"{level:.1f} / {pitched:.1f}" for level, pitched in found]


# How to measure, in how many houses of each source, the columns, and how to fill them.
PARTS: dict[str, tuple[Callable[..., Any], int, list[str], Callable[..., list[str]]]] = {
    "speed": (speeds, 5, [*(f"{name}, frames/s" for name in RENDERERS), "× MuJoCo", "× Mesa"], speed_cells),
    "accuracy": (accuracy, 19, ["Pixels", "Depth within 2 cm", "Same category and instance"], accuracy_cells),
    "cost": (costs_us, 19, [f"{side}×{side} {'+'.join(kinds)}, µs" for side, kinds in COSTS], cost_cells),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/rendering"))
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=PARTS, help="speed needs a quiet machine"
    )
    parser.add_argument("--houses", type=int, help="of each source; by default 5 for speed and otherwise 19")
    options = parser.parse_args()
    results = Results(options.out)
    print(results.values["hardware"])
    for part in options.parts:
        measure, count, columns, cells = PARTS[part]
        rows = []
        for source, path in SOURCES.items():
            if isinstance(path, str) or path.is_dir():
                scenes = houses(source, options.houses or count)
                found = results.get(f"{part}, {source}, {len(scenes)}", partial(measure, scenes))
                rows.append([f"{source} ({len(scenes)})", *cells(found)])
        print(f"\n{table(['Houses', *columns], rows)}")


if __name__ == "__main__":
    main()
