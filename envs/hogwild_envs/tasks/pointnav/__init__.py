"""PointNav: walk to a point given relative to the agent, and stop there."""

from hogwild_envs.tasks.pointnav.baselines import BASELINES
from hogwild_envs.tasks.pointnav.evaluation import PointNavEpisodes
from hogwild_envs.tasks.pointnav.sampling import sample_episodes
from hogwild_envs.tasks.pointnav.single import PointNavEnv
from hogwild_envs.tasks.pointnav.spaces import action_space, observation_space
from hogwild_envs.tasks.pointnav.vector import PointNavVectorEnv

__all__ = [
    "BASELINES",
    "PointNavEnv",
    "PointNavEpisodes",
    "PointNavVectorEnv",
    "action_space",
    "observation_space",
    "sample_episodes",
]
