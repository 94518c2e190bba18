"""The default folder of built questions, networks and features stays within bounds."""

import numpy as np
import pytest
from torch import nn

from envs.aged import age, filled
from hogwild.algorithms.imitation.loader import FeatureFiles
from hogwild.tasks.eqa.cache import CACHE_BYTES
from tasks.eqa.small import workshop_of


@pytest.mark.parametrize("named", [False, True])
def test_stale_files_leave_the_default_folder_and_no_other(settings, split, tmp_path, monkeypatch, named):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "hogwild" / "eqa"
    workshop = workshop_of(settings | {"eqa": settings["eqa"] | {"data": folder if named else None}})
    disk = FeatureFiles(workshop.features_folder(), nn.Identity())
    for shown in split.demonstrations[:2]:
        disk.write(shown, np.zeros(3))
    for path in folder.rglob("*.npy"):
        age(path, days=3)
    large = age(filled(folder / f"encoder-{'0' * 12}.pt", CACHE_BYTES), days=2)
    users = age(filled(folder / "questions-mine.h5", 1), days=99)
    disk.read(split.demonstrations[0])

    workshop.features_folder()
    assert [disk.read(shown) is not None for shown in split.demonstrations[:2]] == [True, named]
    assert (large.exists(), users.exists()) == (named, True)
