import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest
import torch

from hogwild.algorithms.imitation.dagger import DaggerBuffer, mixed
from hogwild.algorithms.imitation.loader import DemonstrationLoader, FeatureFiles
from hogwild.training.preparation import prepare
from tasks.eqa.small import config_of, context

STOP, FORWARD, LEFT, RIGHT = range(4)


@pytest.fixture(scope="module")
def setup(settings):
    return prepare(config_of(settings, {"mode": "train"}), None)


def loader(setup, place, cache_bytes, disk=None):
    return DemonstrationLoader(
        setup.task.open_dataset(), setup.model.encoder, place, window=2, cache_bytes=cache_bytes, disk=disk
    )


def name(walk):
    return walk.question, walk.actions.tobytes()


@pytest.mark.parametrize("workers", [1, 3, 7])
def test_an_epoch_covers_every_episode_once(setup, split, workers):
    loaders = [loader(setup, context(index, workers), 0) for index in range(workers)]
    served = [lesson for one in loaders for batch in one.epoch(3) for lesson in batch]
    assert Counter(map(name, served)) == Counter(map(name, split.demonstrations))


def test_the_cache_changes_no_batch_and_ends_the_loading(setup, split):
    total, houses = len(split.demonstrations), len({shown.scene for shown in split.demonstrations})
    served, reports = {}, {}
    for limit in (0, 100_000, 10**9):
        place = context()
        one = loader(setup, place, limit)
        served[limit] = [batch for _ in range(3) for batch in one.epoch(3)]
        reports[limit] = place.telemetry.drain()
        assert reports[limit].levels["cache/bytes"] <= limit
        for ours, theirs in zip(served[0], served[limit], strict=True):
            assert [(name(one), one.features.tobytes()) for one in ours] == [
                (name(one), one.features.tobytes()) for one in theirs
            ]
    none, some, everything = (report.levels["cache/cached_episodes"] for report in reports.values())
    assert 0 == none < some < everything == total == reports[0].levels["cache/total_episodes"]
    assert (reports[0].counts["cache/loads"], reports[10**9].counts["cache/loads"]) == (3 * houses, houses)


def test_features_on_disk_serve_later_runs_of_the_same_encoder(setup, tmp_path):
    def epoch(encoder):
        place = context()
        batches = loader(setup, place, 0, FeatureFiles(tmp_path, encoder)).epoch(3)
        features = [lesson.features.tobytes() for batch in batches for lesson in batch]
        return features, place.telemetry.drain().counts["cache/loads"]

    features, loads = epoch(setup.model.encoder)
    assert epoch(setup.model.encoder) == (features, 0)
    next(tmp_path.glob("*/*.npy")).write_bytes(b"spoilt")
    assert epoch(setup.model.encoder) == (features, 1)
    assert epoch(setup.algorithm.build_model().encoder)[1] == loads > 1


@pytest.mark.parametrize(("epochs", "scored"), [(0.9, 5), (2, 15)])
def test_the_curriculum_scores_five_more_actions_each_epoch(setup, epochs, scored):
    algorithm = dataclasses.replace(
        setup.algorithm, settings=dataclasses.replace(setup.algorithm.settings, curriculum=True)
    )
    place = context(env_steps=lambda: epochs * algorithm.steps_per_epoch)
    walks = algorithm.build_worker(setup.model, place)[0].collect().walks
    for actions, mask in zip(walks.actions.T, walks.scored.T, strict=True):
        length = actions.tolist().index(STOP) + 1
        assert mask.nonzero()[:, 0].tolist() == list(range(max(0, length - scored), length))


def test_the_learner_takes_over_gradually_and_never_stops():
    expert, own, draws = np.array([1, 1, 1, STOP]), np.array([2, 2, STOP, 2]), np.array([0.1, 0.6, 0.1, 0.1])
    assert mixed(expert, own, draws, 1.0, 0.0).tolist() == [1, 1, 1, STOP]
    assert mixed(expert, own, draws, 1.0, 0.25).tolist() == [2, 1, 1, STOP]
    assert mixed(expert, own, draws, 1.0, 0.9).tolist() == [2, 2, 1, STOP]


def test_dagger_labels_the_learners_own_walks(setup):
    dataset, agent = setup.task.open_dataset(), setup.algorithm.build_model()
    shown = max(dataset.demonstrations, key=len)
    with torch.no_grad():
        agent.navigator.head.bias[LEFT] = 100

    def walk(share):
        aggregate = DaggerBuffer(
            dataset, [shown], agent, context(progress=lambda: 1), share=share, limit_bytes=1
        )
        return aggregate.sample(1)[0]

    guided, spinning = walk(0.0), walk(1.0)
    assert guided.actions.tolist() == guided.labels.tolist() == shown.actions[:12].tolist()
    assert spinning.actions.tolist() == [LEFT] * 12
    assert len(list(itertools.groupby(spinning.labels))) > 1  # as it turns, the expert's advice changes
