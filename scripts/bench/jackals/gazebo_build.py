"""Finding Gazebo Classic, and compiling the program that embeds it."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from hogwild_envs.caching import private_cache_folder

SOURCES = [Path(__file__).with_name(name) for name in ("gazebo_server.cc", "loopback.cc")]
# Named here because pkg-config takes half a minute to walk protobuf's dependencies.
HEADERS = ("", "gazebo-11", "sdformat-9*", "ignition/*")
LIBRARIES = "gazebo gazebo_common gazebo_ode gazebo_physics gazebo_sensors gazebo_transport tbb"


def is_installed() -> bool:
    """Whether g++ and gzserver are on PATH, and the latter's prefix has Gazebo 11's headers."""
    return all(map(shutil.which, ("g++", "gzserver"))) and (prefix() / "include/gazebo-11").is_dir()


def prefix() -> Path:
    if (server := shutil.which("gzserver")) is None:
        raise RuntimeError("gzserver is not on PATH. conda-forge has it, in gazebo=11.15.1.")
    return Path(server).resolve().parents[1]


def program() -> Path:
    """Compiled once for each version of the sources and installation of Gazebo."""
    if (cache := private_cache_folder()) is None:
        raise RuntimeError("There is no cache folder to compile into.")
    root = prefix()
    flags = ["-std=c++17", "-w", "-pthread", "-rdynamic", f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}"]
    flags += [f"-I{folder}" for name in HEADERS for folder in sorted(root.glob(f"include/{name}"))]
    flags += [f"-l{name}" for name in LIBRARIES.split()]
    installed = (root / "bin/gzserver").stat().st_ctime_ns
    key = hashlib.sha256(repr([flags, installed, *map(Path.read_bytes, SOURCES)]).encode()).hexdigest()
    path = cache / f"jackal-gazebo-{key[:16]}"
    with (cache / "jackal-gazebo.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # of several that start at once, one compiles
        if not path.exists():
            partial = path.with_suffix(".partial")
            done = subprocess.run(["g++", *SOURCES, "-o", partial, *flags], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"Gazebo's server did not compile:\n{done.stderr[-3000:]}")
            partial.replace(path)
    return path
