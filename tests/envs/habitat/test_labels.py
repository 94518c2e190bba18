from types import SimpleNamespace

from hogwild_envs.categories import CATEGORIES
from hogwild_envs.habitat.stages import labels_of


def test_raw_labels_reach_the_goals_that_they_stand_for():
    names = {"office chair": "chair", "armchair": "chair", "toilet brush": "other", "kitchen wall": "wall"}
    objects = [
        SimpleNamespace(semantic_id=number, category=SimpleNamespace(name=name.lower))
        for number, name in enumerate(names)
    ]
    labels = labels_of(SimpleNamespace(semantic_scene=SimpleNamespace(objects=objects)))
    assert [CATEGORIES[category] for category in labels[:, 0]] == list(names.values())
