"""Our success, SPL and SoftSPL beside habitat-lab's own, at the same positions in habitat-sim."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.config.run import EvalConfig
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.player import play
from hogwild.processes.child import one_thread
from hogwild_envs.habitat.pathfinder import position, to_habitat
from hogwild_envs.scenes.episodes import habitat_rotation

MEASURES = ("success", "spl", "soft_spl", "distance_to_goal")


@one_thread()
def our_walks(checkpoint: Path, meshes: Path, split: Path) -> dict[tuple[str, str], tuple[Any, Any]]:
    """Each episode's results and its positions after each step, by scene and id."""
    config = EvalConfig(checkpoint=checkpoint, scenes=str(meshes), episodes=split, backend="habitat")
    evaluation = prepare_evaluation(config)
    player, walks = evaluation.player, {}
    for indices in player.episodes.batches:
        run: Any = player.episodes.open(indices, lambda: None)
        places: list[Any] = []

        def note(_: object, run: Any = run, places: list[Any] = places) -> None:
            places.append(to_habitat([position(agent) for agent in run.batch.agents]))

        observation = run.reset()
        note(observation)
        play(run, observation, player.policy(evaluation.weights), indices, player.seed, note)
        for k, row in enumerate(run.results()):
            if "invalid" not in row:
                walks[row["scene"], row["episode_id"]] = row, np.array(places)[: row["steps"] + 1, k]
    return walks


def lab_episodes(meshes: Path, split: Path) -> Iterator[tuple[Any, Any]]:
    """Each episode, with habitat-lab's PointNav in its scene. That has no cameras, and its own navmesh."""
    import habitat

    config = habitat.get_config("benchmark/nav/pointnav/pointnav_gibson.yaml")
    with habitat.config.read_write(config):
        settings = config.habitat
        settings.dataset.data_path, settings.dataset.scenes_dir = str(split), str(meshes)
        settings.simulator.agents.main_agent.sim_sensors = {}
        settings.simulator.habitat_sim_v0.gpu_device_id = -1
        settings.simulator.habitat_sim_v0.enable_physics = False
        soft_spl = habitat.config.default_structured_configs.SoftSPLMeasurementConfig()
        settings.task.measurements.soft_spl = soft_spl
    dataset = habitat.make_dataset(settings.dataset.type, config=settings.dataset)
    for scene_id in dataset.scene_ids:  # without a renderer, it crashes on changing scene
        part = copy.copy(dataset)
        part.episodes = dataset.get_scene_episodes(scene_id)
        with habitat.Env(config, part) as lab:
            yield from ((lab, episode) for episode in part.episodes)


def largest_difference(checkpoint: Path, meshes: Path, split: Path) -> dict[str, Any]:
    walks, gaps = our_walks(checkpoint, meshes, split), []
    for lab, episode in lab_episodes(meshes, split):
        if not (walk := walks.get((Path(episode.scene_id).stem, episode.episode_id))):
            continue
        row, places = walk
        # Ours moves a start and a goal onto the navmesh, and habitat-lab expects them there already.
        (goal,) = episode.goals
        goal.position = list(lab.sim.pathfinder.snap_point(goal.position))
        episode.start_position, lab.current_episode = places[0].tolist(), episode
        observation = lab.reset()
        for step, place in enumerate(places[1:], 1):
            lab.sim.set_agent_state(place, habitat_rotation(0.0))
            lab.task.is_stop_called = row["stopped"] and step == row["steps"]
            lab.task.measurements.update_measures(
                episode=episode, action=None, task=lab.task, observations=observation
            )
        theirs = lab.get_metrics()
        gaps.append([abs(theirs[name] - row[name]) for name in MEASURES])
    successes = sum(row["success"] for row, _ in walks.values())
    largest = dict(zip(MEASURES, np.max(gaps, axis=0).tolist(), strict=True))
    return {"episodes": len(gaps), "successes": successes, **largest}
