"""Record what the real habitat-sim does in a few generated houses, for tests that run without it.

It moves with habitat-sim's own agent and actions, on a navmesh with habitat-sim's default settings.
"""

import argparse
import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.habitat.install import import_habitat
from hogwild_envs.habitat.simulators import camera_spec, open_simulator
from hogwild_envs.scenes.episodes import Episode, habitat_position, habitat_rotation, write_episodes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.mesh_export import write_glb
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT
from hogwild_envs.tasks.pointnav import sample_episodes

FORMAT_VERSION = 1
FOLDER = Path(__file__).resolve().parents[1] / "tests" / "envs" / "habitat" / "recorded"
HOUSES, EPISODES, STEPS, PIXELS = 3, 45, 24, 32
ACTION_NAMES = {FORWARD: "move_forward", LEFT: "turn_left", RIGHT: "turn_right"}
CONFIG = SimConfig()  # which is also habitat-sim's default agent


def open_house(scene: Scene, folder: Path) -> Any:
    write_glb(scene, folder / "house.glb")
    stage = folder / "house.stage_config.json"
    stage.write_text(json.dumps({"render_asset": "house.glb", "up": [0, 1, 0], "front": [0, 0, -1]}))
    camera = camera_spec("depth", "DEPTH", width=PIXELS, height=PIXELS, hfov_deg=CONFIG.hfov_deg)
    camera.position = [0.0, CONFIG.camera_height_m, 0.0]
    simulator = open_simulator(str(stage), [[camera]])
    simulator.recompute_navmesh(simulator.pathfinder, import_habitat().NavMeshSettings())
    return simulator


def stand(simulator: Any, position: Any, heading_rad: float) -> None:
    state = import_habitat().AgentState(np.array(position), habitat_rotation(heading_rad))
    simulator.get_agent(0).set_state(state)


def pose(simulator: Any) -> tuple[float, float, float]:
    state = simulator.get_agent(0).get_state()
    yaw_rad = 2 * math.atan2(state.rotation.y, state.rotation.w)
    return state.position[0], -state.position[2], yaw_rad + math.pi / 2


def record(simulator: Any, episode: Episode, actions: np.ndarray) -> dict[str, Any]:
    on_floor = habitat_position(episode.start, 0.0)
    stand(simulator, on_floor, episode.heading_rad)
    depth_mm = 1000 * simulator.get_sensor_observations()["depth"].clip(0, CONFIG.max_depth_m)
    path, snap = import_habitat().ShortestPath(), simulator.pathfinder.snap_point
    path.requested_start, path.requested_end = snap(on_floor), snap(habitat_position(episode.goal, 0.0))
    simulator.pathfinder.find_path(path)
    found = {"actions": actions, "depth_mm": depth_mm.round().astype(np.uint16)}
    for name, sliding in ("sliding", True), ("stopping", False):
        simulator.config.sim_cfg.allow_sliding = sliding
        stand(simulator, path.requested_start, episode.heading_rad)
        poses, collided = [pose(simulator)], []
        for action in actions:
            collided.append(simulator.step(ACTION_NAMES[action])["collided"])
            poses.append(pose(simulator))
        found |= {f"{name}_poses": np.array(poses, np.float32), f"{name}_collided": collided}
    return found | {"geodesic_m": path.geodesic_distance}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FOLDER)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    library, rng = open_scenes(f"generated:val:{HOUSES}"), np.random.default_rng(0)
    houses = [library.load(index) for index in range(HOUSES)]
    episodes, columns = sample_episodes(library, EPISODES), defaultdict(list)
    for house in houses:
        with tempfile.TemporaryDirectory() as folder, open_house(house, Path(folder)) as simulator:
            for episode in (episode for episode in episodes if episode.scene == house.name):
                actions = rng.choice(list(ACTION_NAMES), STEPS, p=(0.7, 0.2, 0.1)).astype(np.uint8)
                for name, value in record(simulator, episode, actions).items():
                    columns[name].append(value)
    write_pack(out / "houses.h5", houses)  # so that a change to the generator does not outdate the rest
    write_episodes(out / "episodes.json.gz", episodes)
    labels: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "habitat_sim_reports": import_habitat().__version__,
    }
    np.savez_compressed(out / "outputs.npz", **labels | columns)
    print(f"Recorded {len(episodes)} episodes in {out}")


if __name__ == "__main__":
    main()
