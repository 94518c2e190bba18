"""What the scripted explorers share."""

from hogwild_envs.tasks.core.baselines import Scripted
from hogwild_envs.tasks.explore.evaluation import ExploreEpisodes

GO_FORWARD, TURN_LEFT, TURN_RIGHT = range(3)


class Explorer(Scripted):
    episodes: ExploreEpisodes
