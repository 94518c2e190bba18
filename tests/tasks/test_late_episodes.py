import pickle

import pytest

from hogwild import InputError, builders
from hogwild.config.resolve import resolve
from hogwild.tasks.navigation.task import LateEpisodes


@pytest.mark.parametrize("settings", [{}, {"task": "objectnav"}, {"task": "explore"}], ids=str)
def test_validation_episodes_that_are_drawn_late_are_the_usual_ones(settings):
    task, beats = builders.build_task(resolve(settings)), []
    usual, late = (draw("generated:val:4", 6, 3) for draw in (task.episodes, task.validation_episodes))
    assert isinstance(late.episodes, LateEpisodes) and late.batches == usual.batches
    in_a_child = pickle.loads(pickle.dumps(late.episodes))
    assert repr(in_a_child.drawn(lambda: beats.append(1))) == repr(usual.episodes) and len(beats) == 4


def test_houses_without_an_episode_are_refused_at_once():
    task = builders.build_task(resolve({"sim.min_episode_m": 900, "sim.max_episode_m": 901}))
    with pytest.raises(InputError, match="has no path"):
        task.validation_episodes("generated:val:2", 6, 0)
