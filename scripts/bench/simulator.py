"""The simulator alone, on one core: steps per second, and the worst error of its geodesic distances."""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from common import HOUSEEXPO
from gymnasium.vector import AutoresetMode

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import SceneLibrary, open_scenes
from hogwild_envs.tasks.pointnav import PointNavVectorEnv, sample_episodes

ROOT = Path(__file__).resolve().parents[2]
ACTION_SHARES = (0.0125, 0.6, 0.19375, 0.19375)  # episodes of 80 steps, mostly forward, as in training


def steps_per_second(library: SceneLibrary, envs: int, sensor: str, steps: int) -> float:
    """By CPU time, with resets and the loading of later scenes included."""
    env = PointNavVectorEnv(
        envs, library, sensors=(sensor,), autoreset_mode=AutoresetMode.SAME_STEP, copy=False
    )
    actions = np.random.default_rng(0).choice(4, (steps // envs, envs), p=ACTION_SHARES)
    env.reset(seed=0)
    env.step(actions[0])
    began = time.process_time()
    for chosen in actions:
        env.step(chosen)
    return actions.size / (time.process_time() - began)


def geodesic_errors(library: SceneLibrary, scenes: int) -> np.ndarray:
    """Relative errors against the tests' visibility graph, which has finely rounded corners."""
    reference = runpy.run_path(str(ROOT / "tests" / "envs" / "reference.py"))
    errors = []
    for index in range(min(scenes, len(library))):
        try:
            scene = library.load(index)
            episodes = sample_episodes(open_scenes(scene), 25)
        except InputError as error:
            print(f"Skipping {library.name(index)}: {error}")
            continue
        starts, goals = [e.start for e in episodes], [e.goal for e in episodes]
        exact_m = reference["shortest_distances"](reference["exact_free_space"](scene, 0.1), starts, goals)
        errors += list(abs(np.array([e.geodesic_m for e in episodes]) / exact_m - 1))
    return np.array(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", help="default: generated houses, and HouseExpo if present")
    parser.add_argument("--steps", type=int, default=3_000_000, help="for each rate")
    parser.add_argument("--checked-scenes", type=int, default=46, help="for the geodesic error")
    options = parser.parse_args()
    for source in options.scenes or ["generated:train", *([HOUSEEXPO] if HOUSEEXPO.is_dir() else [])]:
        library = open_scenes(source)
        print(source)
        for envs, sensor in (64, "scan"), (8, "scan"), (64, "lidar"):
            rate = steps_per_second(library, envs, sensor, options.steps)
            print(f"  {envs:3} environments, {sensor:5}: {rate:9,.0f} steps/s, {1e6 / rate:.2f} µs each")
        errors = geodesic_errors(library, options.checked_scenes)
        if len(errors):
            print(f"  error of {len(errors)} geodesics: mean {errors.mean():.2%}, worst {errors.max():.2%}")


if __name__ == "__main__":
    main()
