import dataclasses
import fcntl
import subprocess
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild_envs.errors import InputError
from hogwild_envs.scenes import pack
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import PackReader, write_pack
from hogwild_envs.scenes.scene import Scene, Walls

HOUSES = [generate_house("test", index) for index in range(6)]
NO_WALLS = Walls(segments=np.empty((0, 4)), heights_m=np.empty((0, 2)), surfaces=np.empty(0, np.int32))


def plain(value):
    """Every field, with its type, in a form that == compares."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.flags.c_contiguous, value.tolist()
    return tuple(map(plain, value)) if isinstance(value, tuple) else (type(value), value)


def read_all(path):
    with PackReader(path) as reader:
        return [reader.read(index) for index in range(len(reader))]


@pytest.fixture
def path(tmp_path):
    write_pack(tmp_path / "houses.h5", HOUSES)
    return tmp_path / "houses.h5"


def test_every_field_survives_across_several_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "_ROWS_PER_WRITE", 500)
    unusual = dataclasses.replace(
        HOUSES[0],
        name="étage/2 <b>",
        storey=-2,
        mesh="maisons/é.glb",
        to_source=np.arange(16.0).reshape(4, 4),
    )
    scenes = [Scene(name="empty", floor=(), walls=NO_WALLS), *HOUSES, unusual]
    assert any(scene.objects for scene in scenes)
    assert write_pack(tmp_path / "a.h5", iter(scenes)) == 8
    assert list(map(plain, read_all(tmp_path / "a.h5"))) == list(map(plain, scenes))


def test_a_failed_write_keeps_the_old_pack(path):
    with pytest.raises(InputError, match="Two scenes are called 'test-000000'"):
        write_pack(path, [HOUSES[0], HOUSES[0]])
    with pytest.raises(InputError, match="no scenes"):
        write_pack(path, [])
    with pytest.raises(InputError, match="ceiling_m is not finite"):
        write_pack(path, [dataclasses.replace(HOUSES[0], ceiling_m=np.nan)])
    assert len(read_all(path)) == 6
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_running_out_of_space_is_an_os_error_and_keeps_the_old_pack(path):
    code = f"""
import resource
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
try:
    write_pack({str(path)!r}, (generate_house("val", index) for index in range(60)))
except OSError as error:
    print(error.strerror)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "File too large\n", "")
    assert len(read_all(path)) == 6
    assert list(path.parent.iterdir()) == [path]


def test_reading_needs_no_lock_and_no_write_permission(path):
    path.chmod(0o444)
    with path.open("rb") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert len(read_all(path)) == 6


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_pack_is_named(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=r"houses\.h5 is damaged, cut short"):
        read_all(path)


def test_a_pack_opens_while_its_owner_is_looking_into_it(path):
    with h5py.File(path), PackReader(path) as reader:
        assert reader.read(0).name == HOUSES[0].name


def test_foreign_and_newer_files_are_told_apart(path, tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file.attrs["format"] = "keras"
    with pytest.raises(InputError, match="not a scene pack"):
        PackReader(tmp_path / "weights.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        PackReader(path)


@pytest.mark.parametrize("kind", ["link", "virtual", "external", "lzf"])
def test_tables_in_other_files_or_behind_plug_ins_are_refused(path, tmp_path, kind):
    other = tmp_path / "other.h5"
    write_pack(other, HOUSES)
    with h5py.File(path, "r+") as file:
        rows = file.pop("walls")[:]
        if kind == "link":
            file["walls"] = h5py.ExternalLink(str(other), "walls")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(rows.shape, rows.dtype)
            layout[:] = h5py.VirtualSource(str(other), "walls", rows.shape)
            file.create_virtual_dataset("walls", layout)
        elif kind == "external":
            file.create_dataset("walls", data=rows, external=[(tmp_path / "raw", 0, rows.nbytes)])
        else:
            file.create_dataset("walls", data=rows, compression="lzf")
    with pytest.raises(InputError, match="`walls`"):
        PackReader(path)


@pytest.mark.parametrize("table", ["names", "words", "walls"])
def test_huge_claims_are_refused_before_allocation(path, table):
    with h5py.File(path, "r+") as file:
        file[table].resize((10**12,))
        last = file["offsets"][-1]
        last["walls"] = 10**12
        file["offsets"][-1] = last
    with pytest.raises(InputError, match="limit"):
        read_all(path)


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ("walls", "surface", 99),
        ("walls", "segment", np.inf),
        ("rooms", "kind", -1),
        ("rings", "point_count", 3),
    ],
)
def test_a_bad_row_spoils_only_its_own_scene(path, table, field, value):
    with h5py.File(path, "r+") as file:
        rows = file[table][:1]
        rows[field] = value
        file[table][:1] = rows
    with PackReader(path) as reader:
        with pytest.raises(InputError, match="test-000000"):
            reader.read(0)
        assert plain(reader.read(1)) == plain(HOUSES[1])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "original.h5"
    write_pack(path, HOUSES[:2])
    return path


@given(st.randoms(use_true_random=True))
def test_a_flipped_byte_is_refused_or_harmless(original, random):
    content = bytearray(original.read_bytes())
    content[random.randrange(len(content))] ^= random.randrange(1, 256)
    damaged = original.with_name("damaged.h5")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(content)
    try:
        scenes = read_all(damaged)
    except InputError:
        return
    assert list(map(plain, scenes)) == list(map(plain, HOUSES[:2]))
