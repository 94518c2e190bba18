"""Built questions, networks and features are found again, and the default folder stays within bounds."""

import numpy as np
import pytest
from torch import nn

from envs.aged import age, filled
from envs.tasks.eqa.samples import assert_same
from hogwild.algorithms.imitation.loader import FeatureFiles
from hogwild.tasks.eqa.cache import CACHE_BYTES
from tasks.eqa.small import cache_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("named", [False, True])
def test_stale_files_leave_the_default_folder_and_no_other(settings, split, tmp_path, monkeypatch, named):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "hogwild" / "eqa"
    cache = cache_of(settings | {"eqa": settings["eqa"] | {"data": folder if named else None}})
    disk = FeatureFiles(cache.features_folder(), nn.Identity())
    for demo in split.demonstrations[:2]:
        disk.write(demo, np.zeros(3))
    for path in folder.rglob("*.npy"):
        age(path, days=3)
    large = age(filled(folder / f"encoder-{'0' * 12}.pt", CACHE_BYTES), days=2)
    users = age(filled(folder / "questions-mine.h5", 1), days=99)
    disk.read(split.demonstrations[0])

    cache.features_folder()
    assert [disk.read(demo) is not None for demo in split.demonstrations[:2]] == [True, named]
    assert (large.exists(), users.exists()) == (named, True)


def test_built_files_are_reused_unless_damaged_or_of_other_settings(settings, tmp_path):
    few = {"eqa": {"data": tmp_path, "houses": 3}}
    first = cache_of(settings, few).training_split()
    (path,) = tmp_path.iterdir()
    written = path.stat().st_ino
    cache_of(settings, few, {"seed": 5, "sim": {"max_steps": 7}}).training_split()
    assert [file.stat().st_ino for file in tmp_path.iterdir()] == [written]
    path.write_bytes(b"spoilt")
    assert_same(first, cache_of(settings, few).training_split())
    assert cache_of(settings, few, {"sim": {"turn_deg": 30}}).training_split().turn_deg == 30


def test_the_names_of_built_files_stay_as_users_have_them(settings, tmp_path):
    """A changed name would have everybody build their files again."""
    cache = cache_of(settings, {"eqa": {"data": tmp_path}})
    cache.answerer()
    names = {path.name for path in (*tmp_path.iterdir(), cache.features_folder())}
    assert names == {
        "questions-fdb93434b65d.h5",
        "encoder-24e00fe64fc4.pt",
        "answerer-b1ed652e4fa4.pt",
        "features-65829c0a03af",
    }
