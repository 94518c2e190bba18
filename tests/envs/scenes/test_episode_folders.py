"""Several splits in one folder: writing one never changes another."""

import errno
import gzip
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hogwild.cli.scenes import main
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode, read_episodes, write_episodes
from hogwild_envs.scenes.episodes.episode import to_record
from hogwild_envs.scenes.episodes.episode_files import VERSION_KEY


def split(label, scenes):
    return [Episode(f"{label} {scene}", scene, (1, 1), 0.0, (2, 2)) for scene in sorted(scenes)]


def ids(path):
    return [episode.episode_id for episode in read_episodes(path)]


def ids_in_habitat_lab(path):
    """Its rule: the file's episodes, and those in the folder that it names, or else in `content`."""
    index = json.loads(gzip.decompress(path.read_bytes()))
    pattern = index.get("content_scenes_path", "{data_path}/content/{scene}.json.gz")
    parts = sorted(path.parent.glob(pattern.format(data_path=".", scene="*")))
    documents = [index, *(json.loads(gzip.decompress(part.read_bytes())) for part in parts)]
    assert not any("content_scenes_path" in part for part in documents[1:])  # it would follow that instead
    return [record["episode_id"] for document in documents for record in document["episodes"]]


def write_plainly(path, episodes, **header):
    path.parent.mkdir(exist_ok=True)
    document = header | {"episodes": list(map(to_record, episodes))}
    path.write_bytes(gzip.compress(json.dumps(document).encode()))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


NAMES = ["val.json.gz", "train.json.gz", "val.v2.json.gz", "{x}.json.gz"]
WRITES = st.tuples(st.sampled_from(NAMES), st.sets(st.sampled_from("abc"), min_size=1), st.booleans())


@pytest.mark.slow
@given(st.lists(WRITES, min_size=2, max_size=6))
@example([("val.json.gz", {"a"}, True), ("train.json.gz", {"a"}, True)])
def test_each_file_reads_as_it_was_last_written_and_nothing_else_remains(writes):
    with tempfile.TemporaryDirectory() as temporary:
        folder, expected, file_counts = Path(temporary), {}, {}
        for label, (name, scenes, per_scene) in enumerate(writes):
            write_episodes(folder / name, episodes := split(label, scenes), per_scene=per_scene)
            expected[name] = [episode.episode_id for episode in episodes]
            file_counts[name] = 1 + len(scenes) * per_scene
            assert {name: ids(folder / name) for name in expected} == expected
            assert {name: ids_in_habitat_lab(folder / name) for name in expected} == expected
            assert len(files_in(folder)) == sum(file_counts.values())


@pytest.mark.parametrize("header", [{}, {VERSION_KEY: 1}], ids=["Habitat's", "ours, naming no folder"])
@pytest.mark.parametrize("layout", ["one file", "per scene", "content alone"])
@pytest.mark.parametrize("scenes", ["a", "b"])
def test_a_split_that_was_there_is_left_as_it_is(tmp_path, header, layout, scenes):
    val, episodes = tmp_path / "val.json.gz", split("val", "a")
    write_plainly(val if layout == "one file" else tmp_path / "content" / "a.json.gz", episodes, **header)
    if layout == "per scene":
        write_plainly(val, [], **header)
    before = files_in(tmp_path)
    write_episodes(tmp_path / "train.json.gz", split("train", scenes), per_scene=True)
    assert before.items() <= files_in(tmp_path).items()
    assert ids(tmp_path / "train.json.gz") == [f"train {scenes}"]
    if layout != "content alone":
        assert ids(val) == ids_in_habitat_lab(val) == ["val a"]


def test_a_copy_of_an_index_keeps_its_episodes(tmp_path):
    write_episodes(val := tmp_path / "val.json.gz", split("old", "a"), per_scene=True)
    shutil.copy(val, tmp_path / "kept.json.gz")
    write_episodes(val, split("new", "a"), per_scene=True)
    assert (ids(val), ids(tmp_path / "kept.json.gz")) == (["new a"], ["old a"])


def test_a_file_added_by_hand_is_kept_and_is_no_part_of_the_new_split(tmp_path):
    write_episodes(val := tmp_path / "val.json.gz", split("old", "a"), per_scene=True)
    write_episodes(added := tmp_path / "content" / "b.json.gz", split("added", "b"))
    write_episodes(val, split("new", "b"), per_scene=True)
    assert (ids(val), ids(added)) == (["new b"], ["added b"])


def test_the_files_of_a_deleted_index_do_not_join_its_successor(tmp_path):
    for name in ("val", "train"):
        write_episodes(path := tmp_path / f"{name}.json.gz", split(name, "ab"), per_scene=True)
    path.unlink()
    write_episodes(path, split("new", "b"), per_scene=True)
    assert ids(path) == ["new b"]


def test_a_full_disk_leaves_the_old_split_whole(tmp_path, monkeypatch):
    write_episodes(val := tmp_path / "val.json.gz", split("old", "ab"), per_scene=True)
    before, write_bytes = files_in(tmp_path), Path.write_bytes

    def fill_up(path, content):
        if b"new b" in gzip.decompress(content):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(InputError, match="No space left"):
        write_episodes(val, split("new", "ab"), per_scene=True)
    assert files_in(tmp_path) == before


def test_the_command_writes_two_splits_into_one_folder_and_repeats_itself(tmp_path):
    def write(name, count):
        out = tmp_path / name
        main(["episodes", "generated:val:1", "--per-scene", "--count", str(count), "--out", str(out)])

    write("val.json.gz", 2)
    write("train.json.gz", 5)
    assert (len(ids(tmp_path / "val.json.gz")), len(ids(tmp_path / "train.json.gz"))) == (2, 5)
    before = files_in(tmp_path)
    write("val.json.gz", 2)
    write("train.json.gz", 5)
    assert files_in(tmp_path) == before
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"content", "content_train"}
