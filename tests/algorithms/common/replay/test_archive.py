import errno
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from algorithms.common.replay.naive_replay import (
    NaiveReplay,
    at_each_line,
    drawable,
    first_frames,
    new_replay,
)
from hogwild.algorithms.common.replay import archive as archive_module
from hogwild.algorithms.common.replay.archive import ReplayArchive
from hogwild.algorithms.common.replay.sum_tree import leaves_of
from hogwild_envs.errors import InputError

ROOMY = {"steps": 1000, "frames": 3, "exponent": 0.5}


def saved(folder, counts, **shape):
    naive = NaiveReplay(new_replay(**shape))
    archive = ReplayArchive(naive.replay, folder)
    for count in counts:
        naive.write(count)
        archive.save()
    return naive, archive


def restored(folder, **shape):
    replay = new_replay(**shape)
    ReplayArchive(replay, folder).restore()
    return replay


def parts(folder):
    return sorted(folder.glob("0*.npz"))


def rewrite_header(folder, **changes):
    index = dict(np.load(folder / "index.npz"))
    header = json.loads(index["header"].item()) | changes
    np.savez(folder / "index.npz", **index | {"header": np.array(json.dumps(header))})


@pytest.mark.parametrize("part_bytes", [500, 2**20])
@pytest.mark.parametrize("counts", [[1], [5, 1, 30], [50, 50, 200, 7]])
def test_every_step_comes_back(tmp_path, monkeypatch, counts, part_bytes):
    monkeypatch.setattr(archive_module, "PART_BYTES", part_bytes)
    naive, _ = saved(tmp_path, counts, frames=3)
    replay = restored(tmp_path, frames=3)
    naive.check(replay)
    assert drawable(replay) == drawable(naive.replay)


def test_a_save_writes_only_new_steps_and_drops_overwritten_ones(tmp_path):
    naive, archive = saved(tmp_path, [40])
    (first,) = parts(tmp_path)
    written = first.stat().st_mtime_ns, naive.replay.arrays["written"].sum()
    archive.save()
    naive.write(5)
    archive.save()
    _, second = parts(tmp_path)
    new_slots = naive.replay.arrays["written"].sum() - written[1]
    assert first.stat().st_mtime_ns == written[0]
    assert len(np.load(second)["kind"]) == new_slots + 4 * archive_module.UNSETTLED_SLOTS
    naive.write(70)
    archive.save()
    assert not first.exists() and not second.exists()


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 90)), min_size=2, max_size=3))
def test_a_run_goes_on_with_any_workers(tmp_path_factory, lives):
    folder, naive = tmp_path_factory.mktemp("replay"), NaiveReplay(new_replay())
    for shards, rings, count in lives:
        naive.attach(new_replay(200, shards=shards, rings=rings, frames=3, exponent=0.5))
        archive = ReplayArchive(naive.replay, folder)
        archive.restore()
        naive.write(count)
        naive.check(whole=False)
        archive.save()


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_steps_keep_their_priorities_with_any_workers(tmp_path, shards):
    naive, archive = saved(tmp_path, [60], **ROOMY)
    sample = naive.check(count=len(naive.replay))
    naive.replay.set_priorities(sample, (first_frames(sample) % 5 + 1.0) ** 2)
    ranked = set(naive.steps)
    naive.write(1, [0])
    archive.save()
    replay = restored(tmp_path, shards=shards, **ROOMY)
    assert drawable(replay) == set(naive.steps) and len(replay) == len(naive.steps)
    sample = naive.check(replay, whole=False)
    expected = [number % 5 + 1 if number in ranked else 5 for number in first_frames(sample)]
    assert leaves_of(replay.arrays["tree"])[sample.indices] == pytest.approx(expected)
    assert replay.arrays["highest_priority"] == pytest.approx([5])


def test_a_smaller_replay_keeps_the_newest_steps(tmp_path):
    naive, _ = saved(tmp_path, [200], steps=1000)
    kept = drawable(restored(tmp_path, steps=300))
    assert len(kept) > 250 and kept <= set(sorted(naive.steps)[-320:])


def test_steps_are_repacked_in_memory_if_the_disk_has_no_room(tmp_path, monkeypatch):
    naive, _ = saved(tmp_path, [20])
    places, make = [], archive_module.ReplayBuffer
    monkeypatch.setattr(
        archive_module, "ReplayBuffer", lambda *a, on_disk: places.append(on_disk) or make(*a)
    )
    for free in (2**30, 0):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert drawable(restored(tmp_path, shards=3)) == set(naive.steps)
    assert places == [tmp_path, None]


@pytest.mark.parametrize("pace", [0.02, 0.1, 1])
def test_a_save_is_whole_though_the_workers_go_on(tmp_path, pace):
    naive, archive = saved(tmp_path, [70], shards=1, frames=3)
    random = np.random.default_rng(0)
    for _ in range(3):
        naive.write(50)
        with at_each_line(archive_module, lambda: naive.write(int(random.random() < pace / 3))):
            archive.save()
        naive.check(restored(tmp_path, shards=1, frames=3), whole=False)


@pytest.mark.parametrize("writes", [0, 1])
def test_a_failed_save_leaves_the_earlier_one(tmp_path, monkeypatch, writes):
    naive, archive = saved(tmp_path, [20])
    before, files, write = set(naive.steps), set(tmp_path.iterdir()), archive_module.write_atomically
    allowed = iter([write] * writes)

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    naive.write(20)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(archive_module, "write_atomically", lambda *both: next(allowed, refuse)(*both))
        archive.save()
    assert set(tmp_path.iterdir()) == files and drawable(restored(tmp_path)) == before
    archive.save()
    assert drawable(restored(tmp_path)) == set(naive.steps)


@pytest.mark.slow
@settings(max_examples=30)
@example([5, 1, 1], {1})
@given(st.lists(st.sampled_from([1, 2, 5, 30]), min_size=1, max_size=6), st.sets(st.integers(0, 6)))
def test_no_window_runs_into_a_lost_part(tmp_path_factory, counts, lost):
    folder = tmp_path_factory.mktemp("replay")
    naive, _ = saved(folder, [10, *counts], shards=1, frames=6)
    for number, path in enumerate(parts(folder)):
        if number in lost:
            path.unlink()
    naive.attach(restored(folder, shards=1, frames=6))
    naive.write(2)
    naive.check(whole=False)


def test_a_damaged_part_costs_only_its_own_steps(tmp_path, caplog):
    naive, _ = saved(tmp_path, [30, 30, 30], **ROOMY)
    parts(tmp_path)[1].write_bytes(b"")
    assert len(restored(tmp_path, **ROOMY)) == pytest.approx(2 / 3 * len(naive.steps), rel=0.1)
    assert "00000002.npz is unusable" in caplog.text


@pytest.mark.parametrize("name", ["index.npz", "00000001.npz"])
def test_damage_to_any_byte_is_harmless_or_reported(tmp_path, caplog, name):
    shape = {"steps": 5000, "shards": 1, "rings": 20, "exponent": 0.5}
    saved(tmp_path, [110], **shape)
    intact, content = restored(tmp_path, **shape), (tmp_path / name).read_bytes()
    headers = [place + k for place in (content.rfind(b"descr"), content.rfind(b"PK\1\2")) for k in range(40)]
    damaged = [content[:-30], content.replace(b"<f4", b"<f2"), b"text"]
    damaged += [content[:k] + bytes([content[k] ^ 33]) + content[k + 1 :] for k in [*headers, 3000]]
    for changed in damaged:
        (tmp_path / name).write_bytes(changed)
        caplog.clear()
        replay = restored(tmp_path, **shape)
        if f"{name} is unusable" in caplog.text:
            assert not len(replay)
        else:
            assert all((array == intact.arrays[key]).all() for key, array in replay.arrays.items())


def test_a_pickle_is_not_run(tmp_path, caplog):
    class Touching:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "index.npz", header=np.array([Touching()]))
    assert not len(restored(tmp_path)) and not (tmp_path / "ran").exists()
    assert "is unusable" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [{"columns": {}}, {"length": 0}, {"shards": 1}, {"parts": [[1, []]]}, {"parts": [[1, [[0, -1, 9]]]]}],
)
def test_an_index_that_does_not_fit_is_set_aside(tmp_path, caplog, changes):
    saved(tmp_path, [10])
    rewrite_header(tmp_path, **changes)
    assert not len(restored(tmp_path)) and "is unusable" in caplog.text


def test_a_newer_format_is_refused(tmp_path):
    saved(tmp_path, [10])
    rewrite_header(tmp_path, format_version=99)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        restored(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_users_files_stay_whatever_their_names(tmp_path):
    for name in ("notes.npz", "00000001.npz", "00000003.npz", "20240131.npz", "99999999.npz"):
        np.savez(tmp_path / name, action=[1], reward=[2])
    for name in ("00000004.npz", ".download.partial"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    ReplayArchive(new_replay(), tmp_path).delete()  # as a new run does
    naive, _ = saved(tmp_path, [10, 10, 10, 200, 5])
    assert drawable(restored(tmp_path)) == drawable(naive.replay)
    ReplayArchive(new_replay(), tmp_path).delete()
    assert contents(tmp_path) == before


def test_a_users_index_is_neither_replaced_nor_deleted(tmp_path):
    np.savez(tmp_path / "index.npz", header=np.array(json.dumps({"parts": [[1, []]]})))
    np.savez(tmp_path / "00000001.npz", frames=[1])
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="move that file"):
        saved(tmp_path, [10])
    ReplayArchive(new_replay(), tmp_path).delete()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damaged", ["index.npz", "00000001.npz", ".00000003.npz.0123abcd.partial"])
def test_its_own_damaged_files_are_replaced_and_deleted(tmp_path, damaged):
    folder = tmp_path / "replay"
    for counts in ([], [10]):
        saved(folder, [10, 10])
        (folder / damaged).write_bytes(b"")
        saved(folder, counts)[1].delete()
        assert not folder.exists()


def test_a_folder_that_held_nothing_of_its_own_stays(tmp_path):
    ReplayArchive(new_replay(), tmp_path).delete()
    assert tmp_path.is_dir()
