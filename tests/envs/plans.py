"""Hand-made scenes, and ways to play them."""

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.scene import NO_INDEX, Scene, SceneObject, Walls
from hogwild_envs.tasks.pointnav import BASELINES, PointNavEpisodes

STOP, FORWARD, LEFT, RIGHT = range(4)


def room(width=8.0, depth=6.0, *, walls=(), objects=(), name="room", corner=(0, 0)):
    """A rectangle. Each of `walls` is x0, y0, x1, y1 and optionally a bottom and a top."""
    ring = np.array([[0, 0], [width, 0], [width, depth], [0, depth]], float)
    sides = np.hstack([ring, np.roll(ring, -1, axis=0)])
    rows = np.array([[*wall, 0, 2.5][:6] for wall in [*sides, *walls]], float)
    return Scene(
        name=name,
        floor=(ring + corner,),
        walls=Walls(
            segments=rows[:, :4] + np.tile(corner, 2),
            heights_m=rows[:, 4:],
            surfaces=np.full(len(rows), NO_INDEX, np.int32),
        ),
        objects=tuple(objects),
    )


def box(x, y, size=1.0, *, yaw=0.0, bottom=0.0, top=1.0):
    return SceneObject(
        category="box", centre=(x, y), size_m=(size, size), yaw_rad=yaw, bottom_m=bottom, top_m=top
    )


def one_episode(scene, start, heading, goal, *, sensors=("scan",), **settings):
    episodes = [Episode("0", scene.name, start, heading, goal)]
    return PointNavEpisodes(open_scenes(scene), episodes, sensors=sensors, config=SimConfig(**settings))


def follow(run, actions):
    """Play a single episode, and return its last observation."""
    for action in actions:
        observation, _ = run.step([action])
    return {name: values[0] for name, values in observation.items()}


def play(run, baseline, baselines=BASELINES):
    policy, rng = baselines[baseline](run), np.random.default_rng(0)
    observation, state = run.reset(), policy.initial_state(len(run))
    while not run.done.all():
        actions, state = policy.act(observation, state, rng.random((len(run), policy.noise_size)))
        observation, _ = run.step(actions)
    return run.results()


def mean(results, name):
    return np.mean([result[name] for result in results])
