"""How closely the built-in simulator agrees with habitat-sim, and how much of an agent's score carries over.

It needs habitat-sim, and habitat-lab for the row that compares the measures.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import Results, evaluate, table
from habitat_lab_measures import largest_difference

from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.install import import_habitat
from hogwild_envs.scenes.episodes import Episode, write_episodes
from hogwild_envs.scenes.library import SceneLibrary, open_scenes
from hogwild_envs.scenes.mesh_export import write_glb
from hogwild_envs.tasks.pointnav import PointNavEpisodes, sample_episodes

SENSORS = ("depth", "scan", "semantic")
TOLERANCE_M, RANGE_M = 0.05, 10.0
RESAMPLES = 2000


def sensor_agreement(library: SceneLibrary, episodes: list[Episode]) -> dict[str, list[float]]:
    """For each house, the share of readings that agree, at habitat-sim's pose for each episode's start."""
    shares: dict[str, list[float]] = {name: [] for name in SENSORS}
    for house in dict.fromkeys(episode.scene for episode in episodes):
        chosen = [episode for episode in episodes if episode.scene == house]
        run = on_habitat(PointNavEpisodes)(library, chosen, sensors=SENSORS)
        theirs, played = run.reset(), ~run.done
        moved = [Episode("", house, (x, y), turn, (x, y)) for x, y, turn in run.poses()[played].tolist()]
        ours = PointNavEpisodes(library, moved, sensors=SENSORS).reset()
        gaps = {name: np.abs(ours[name] - theirs[name][played]) for name in SENSORS}
        shares["depth"].append(float(np.mean(RANGE_M * gaps["depth"] <= TOLERANCE_M)))
        shares["scan"].append(float(np.mean(gaps["scan"] <= TOLERANCE_M)))
        shares["semantic"].append(float(np.mean(~gaps["semantic"].any(axis=-1))))
    return shares


def played(*flags: object) -> dict[str, list[float | None]]:
    """Columns of results, with None for an episode that could not be run."""
    with tempfile.TemporaryDirectory() as folder:
        evaluate(
            *flags, "--num-processes", 1, "--hang-seconds", 600, "--out", out := Path(folder, "rows.csv")
        )
        with out.open() as file:
            rows = list(csv.DictReader(file))
    return {
        name: [float(row[name]) if row[name] else None for row in rows]
        for name in ("spl", "success", "geodesic_m")
    }


def transfer_row(name: str, ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """An episode that habitat-sim cannot run counts as a failure there."""
    spl, success, geodesic_m = (
        np.array([ours[column], theirs[column]], float) for column in ("spl", "success", "geodesic_m")
    )
    spl, success = np.nan_to_num(spl), np.nan_to_num(success)
    picks = np.random.default_rng(0).integers(spl.shape[1], size=(RESAMPLES, spl.shape[1]))
    low, high = np.percentile(spl[1, picks].sum(axis=1) / spl[0, picks].sum(axis=1), [2.5, 97.5])
    gaps = np.abs(geodesic_m[1] / geodesic_m[0] - 1)
    return [
        name,
        f"{np.isfinite(gaps).sum()} of {len(gaps)}",
        "{:.2%} ({:.1%})".format(*np.nanpercentile(gaps, [50, 95])),
        "{:.3f} / {:.3f}".format(*success.mean(axis=1)),
        "{:.3f} / {:.3f}".format(*spl.mean(axis=1)),
        f"{spl[1].sum() / spl[0].sum():.3f} ({low:.3f} to {high:.3f})",
    ]


def export_houses(library: SceneLibrary, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for index in range(len(library)):
        name = library.name(index)
        write_glb(library.load(index), folder / f"{name}.glb")
        stage = {"render_asset": f"{name}.glb", "up": [0, 1, 0], "front": [0, 0, -1]}
        (folder / f"{name}.stage_config.json").write_text(json.dumps(stage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a PointNav agent from the built-in simulator")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/habitat_agreement"))
    parser.add_argument("--houses", type=int, default=15)
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--plans", type=Path, help="more scenes to compare in, such as HouseExpo's")
    options = parser.parse_args()
    results, houses = Results(options.out), f"generated:test:{options.houses}"
    library, meshes, split = open_scenes(houses), options.out / "meshes", options.out / "episodes.json.gz"
    episodes = sample_episodes(library, options.episodes)
    write_episodes(split, episodes)
    export_houses(library, meshes)

    shares = results.get("sensors", lambda: sensor_agreement(library, episodes))
    settings = {  # the episodes, and the scenes for each back end
        "Generated houses": (split, houses, houses),
        "The same as GLB files, with Habitat's default navmesh": (split, houses, meshes),
    }
    if options.plans:
        settings[options.plans.name] = options.episodes, options.plans, options.plans
    rows = []
    for name, (chosen, *sources) in settings.items():
        columns = []
        for backend, scenes in zip(("builtin", "habitat"), sources, strict=True):
            flags = "--checkpoint", options.checkpoint, "--episodes", chosen, "--scenes", scenes
            key = f"{backend} in {Path(str(scenes)).name}"
            columns.append(results.get(key, lambda: played(*flags, "--backend", backend)))  # noqa: B023
        rows.append(transfer_row(name, *columns))
    measures = results.get("measures", lambda: largest_difference(options.checkpoint, meshes, split))

    print(f"{results.values['hardware']}; habitat-sim reports {import_habitat().__version__}\n")
    agreed = [[name, f"{np.mean(each):.3%}", f"{min(each):.3%}"] for name, each in shares.items()]
    print(table(["Sensor", "Readings that agree", "In the worst house"], agreed), "\n")
    header = ["Scenes", "Episodes run", "Geodesic gap: median (95th percentile)"]
    print(table([*header, "Success: built-in / habitat-sim", "SPL", "SPL ratio (95% interval)"], rows))
    print(f"\nLargest difference from habitat-lab's measures: {measures}")


if __name__ == "__main__":
    main()
