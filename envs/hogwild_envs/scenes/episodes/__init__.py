"""Navigation episodes, Habitat's file format for them, and their places among a library's scenes."""

from hogwild_envs.scenes.episodes.episode import Episode, ObjectGoal, habitat_position, habitat_rotation
from hogwild_envs.scenes.episodes.episode_files import read_episodes, write_episodes
from hogwild_envs.scenes.episodes.placing import in_source_frame, open_split, place_episodes

__all__ = [
    "Episode",
    "ObjectGoal",
    "habitat_position",
    "habitat_rotation",
    "in_source_frame",
    "open_split",
    "place_episodes",
    "read_episodes",
    "write_episodes",
]
