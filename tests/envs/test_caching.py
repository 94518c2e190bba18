"""Where caches are kept on disk, and that they stay within bounds."""

import os
import signal
import socket
import tempfile

import pytest

from envs.aged import age, filled
from hogwild.cluster.launch import scratch_folder
from hogwild_envs.caching import HEX, evict, mark_used, private_cache_folder, user_cache_folder

PATTERNS = [f"{HEX}.bin", f"set-{HEX}/{HEX}.bin"]


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Chooses the private folder afresh, with a home and a temporary folder of the test's own."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return private_cache_folder.__wrapped__


def test_the_folder_follows_the_environment(choose, tmp_path, monkeypatch):
    assert choose() == user_cache_folder() == tmp_path / "home" / ".cache" / "hogwild"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert choose() == user_cache_folder() == tmp_path / "xdg" / "hogwild"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    assert choose() == tmp_path / "numba" / "hogwild"


def test_a_home_that_cannot_be_written_gives_way_to_a_temporary_folder(choose, tmp_path):
    (tmp_path / "home").touch()
    assert choose() == tmp_path / "tmp" / f"hogwild-{os.getuid()}"
    assert choose().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_write_is_not_used(choose, mode):
    for _ in ("home", "temporary"):
        choose().chmod(mode)
    assert choose() is None


def test_another_users_folder_is_not_used(choose, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    assert choose() is None


def left_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("limit", "spared_days", "kept"),
    [(99, 0, "0123"), (30, 0, "013"), (29, 0, "03"), (0, 0, ""), (0, 1, "03")],
)
def test_the_least_recently_used_go_first(tmp_path, limit, spared_days, kept):
    for name, days in enumerate([0.5, 2, 29, 40, 31]):
        age(filled(tmp_path / f"{name}.bin", 10), days=days)
    mark_used(tmp_path / "3.bin")
    evict(tmp_path, PATTERNS, limit_bytes=limit, spared_seconds=spared_days * 24 * 3600)
    assert left_in(tmp_path) == {f"{name}.bin" for name in kept}


def test_only_its_own_files_go_and_unfinished_ones_once_they_are_abandoned(tmp_path):
    others = ["notes.bin", ".notes.bin.01234567.partial", "set-1/notes.txt"]
    for name in [*others, "set-1/a.bin", "set-2/a.bin", "set-2/.b.bin.01234567.partial"]:
        age(filled(tmp_path / name, 10), days=2)
    filled(tmp_path / ".c.bin.01234567.partial", 10)
    evict(tmp_path, PATTERNS, limit_bytes=0)
    assert left_in(tmp_path) == {*others, "set-1", ".c.bin.01234567.partial"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_process_leaves_its_scratch_folder_only_until_the_next_is_made(tmp_path):
    if not (child := os.fork()):
        try:
            with scratch_folder(str(tmp_path)) as folder:
                filled(folder / "scenes" / "house.h5", 10)
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert len(list(tmp_path.rglob("house.h5"))) == 1
    users = filled(tmp_path / f"hogwild-{socket.gethostname()}@home" / "notes.txt", 10).parent
    with scratch_folder(str(tmp_path)) as first, scratch_folder(str(tmp_path)) as second:
        assert set(tmp_path.iterdir()) == {first, second, users}
    assert list(tmp_path.iterdir()) == [users]
