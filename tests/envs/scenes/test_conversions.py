"""The folder of converted scenes stays within bounds."""

from envs.aged import age, filled
from hogwild_envs.scenes import conversions
from hogwild_envs.scenes.library import open_scenes


def test_stale_conversions_make_way_and_those_in_use_stay(tmp_path, monkeypatch):
    house = open_scenes("generated:val").load(0)
    monkeypatch.setattr("hogwild_envs.scenes.conversions.private_cache_folder", lambda: tmp_path)
    monkeypatch.setattr(conversions, "read_scenes", lambda *_: [house])
    open_scenes(filled(tmp_path / "first.obj", 1)).load(0)
    (in_use,) = (tmp_path / "scenes").iterdir()
    age(in_use, days=40)
    large = age(filled(in_use.with_name(f"{'0' * 16}-{'0' * 16}.zip"), conversions.CACHE_BYTES), days=2)
    users = age(filled(in_use.with_name("house.h5"), 1), days=99)
    open_scenes(tmp_path / "first.obj").load(0)
    open_scenes(filled(tmp_path / "second.obj", 1)).load(0)
    assert [path.exists() for path in (in_use, large, users)] == [True, False, True]
