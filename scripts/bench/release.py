"""Start-up and steps per second, beside those of an earlier release, on the sliding task.

It needs a clone with its history and an idle machine, and takes about seven minutes.
"""

import functools
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from common import SLIDING_TASK, Results, command, in_turns, rate_after, ratios, read_flags, spread, table

from hogwild_envs.settings import Section, setting

ROOT = Path(__file__).resolve().parents[2]
ONLY_ITS_PACKAGES = ("tyro", "docstring_parser", "typeguard", "shtab")


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    revision: str = setting("8eb5e87", "The commit of release 0.1.0, whose default is the sliding task.")
    repeats: int = setting(3)
    out: Path = setting(Path("runs/bench/release"))


@dataclass(frozen=True)
class Side:
    tree: Path
    task: tuple[str, ...]
    run: Path
    late_seconds: float = 0.0  # by which it overstates its own start-up

    def seconds_of(self, *arguments: object, cache: str = "") -> float:
        paths = os.pathsep.join(map(str, (self.tree, self.tree / "envs")))
        variables = os.environ | {"PYTHONPATH": paths} | ({"NUMBA_CACHE_DIR": cache} if cache else {})
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        began = time.monotonic()
        subprocess.run(command(*arguments), cwd=self.tree, env=variables, check=True, capture_output=True)
        return time.monotonic() - began

    def start_up(self, *flags: object, cache: str = "") -> float:
        shutil.rmtree(self.run, ignore_errors=True)
        self.seconds_of("train", "--run-dir", self.run, *self.task, *flags, cache=cache)
        return json.loads((self.run / "summary.json").read_text())["startup_seconds"] - self.late_seconds

    def warm(self) -> float:
        return self.start_up("--steps", 20_000)

    def cold(self) -> float:
        with tempfile.TemporaryDirectory() as empty:
            return self.start_up("--steps", 20_000, cache=empty)

    def rate(self) -> float:
        self.start_up("--mode", "train", "--minutes", 0.25, "--log-seconds", 3)
        return rate_after(self.run, 3)

    def eval(self) -> float:
        return self.seconds_of("eval", "--checkpoint", self.run, "--episodes", 20)

    def export(self) -> float:
        return self.seconds_of("export", self.run)


MEASURES: dict[str, tuple[Callable[[Side], float], str]] = {
    "Seconds to the first update, with an empty cache": (Side.cold, ".1f"),
    "Seconds to the first update, with kernels compiled": (Side.warm, ".1f"),
    "Steps per second": (Side.rate, ",.0f"),
    "Seconds for `eval` of 20 episodes": (Side.eval, ".1f"),
    "Seconds for `export`": (Side.export, ".1f"),
}


def checked_out(revision: str, folder: Path) -> Path:
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            archive = subprocess.run(
                ["git", "archive", revision], cwd=ROOT, stdout=subprocess.PIPE, check=True
            )
            tree = Path(scratch, "tree")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(tree, filter="data")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(tree)]
            subprocess.run([*pip, *ONLY_ITS_PACKAGES], check=True)
            tree.rename(folder)
    return folder


def main(flags: Flags) -> None:
    results, out = Results(flags.out), flags.out.resolve()
    # That release counts from the date of the boot, which Linux rounds down to a second.
    rounding = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    sides = {
        "now": Side(ROOT, SLIDING_TASK, out / "run"),
        "then": Side(checked_out(flags.revision, out / flags.revision), (), out / "earlier-run", rounding),
    }
    for side in sides.values():  # to compile all that the measures need
        side.warm(), side.eval(), side.export()
    rows = []
    for label, (measure, form) in MEASURES.items():
        measures: dict[str, Callable[[], Any]] = {
            f"{label}, {name}": functools.partial(measure, side) for name, side in sides.items()
        }
        now, then = in_turns(results, flags.repeats, measures)
        rows.append((label, spread(then, form), spread(now, form), ratios(now, then)))
    print(table(("", flags.revision, "Now", "Ratio"), rows), results.values["hardware"], sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
