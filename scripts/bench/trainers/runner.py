"""Runs one trainer against the clock. The clock and the trainer both stand still while weights are scored."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from common import memory_mb

from hogwild import builders
from hogwild.evaluation.player import Player, PlayRequest
from trainers.entries import Entry, Settings
from trainers.shared import config_for, new_model

SILENCE_SECONDS = 90  # without a snapshot; a first run may have much to compile
CRITIC = ("critic.", "heads.value.", "log_value_scale")  # no use in acting
# Its games need downloads; without them, PufferLib's setup.py reads a name that it never set.
WITHOUT_GAMES = "import builtins; builtins.c_extension_paths = []"
QUOTED_CHARACTERS = 1500


class CannotRun(Exception):
    @classmethod
    def from_output(cls, output: str) -> "CannotRun":
        """Quotes up to the first error, or else the end."""
        error = re.search(r"^\s*\w*Error: .*", output, re.MULTILINE)
        return cls(output[: error.end() if error else None][-QUOTED_CHARACTERS:] or "It saved nothing.")


def install(packages: str, folder: Path) -> str:
    """Put a peer's packages under a prefix of its own, and return the path to import them from.

    They are imported over our torch, numpy and gymnasium.
    """
    path = sysconfig.get_path("platlib", "posix_prefix", {"platbase": str(folder)})
    if not packages or folder.exists():
        return path
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        Path(scratch, "sitecustomize.py").write_text(WITHOUT_GAMES)
        # With nvcc on the path, PufferLib would build for CUDA.
        variables = os.environ | {"NO_OCEAN": "1", "PYTHONPATH": scratch, "PATH": os.defpath}
        target = Path(scratch, "target")
        options = ["--no-deps", "--ignore-installed", "--prefix", str(target)]
        options += ["--no-build-isolation"] * ("pufferlib" in packages)  # which builds against our torch
        pip = [sys.executable, "-m", "pip", "install", *options, *packages.split()]
        done = subprocess.run(pip, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise CannotRun.from_output(done.stderr)
        target.rename(folder)
    return path


class Snapshot(NamedTuple):
    seconds: float  # since the command, without the pauses
    env_steps: int
    weights: dict[str, torch.Tensor]


class TimedRun:
    """A trainer's processes, for as long as this is entered."""

    def __init__(self, entry: Entry, settings: Settings, seed: int, out: Path) -> None:
        self._entry, self._folder, self._seen = entry, out / "run", 0
        self._command = entry.command(settings, seed)
        self._packages = out.resolve() / "packages" / entry.name
        self.memory_mb = 0.0

    def __enter__(self) -> "TimedRun":
        packages = install(self._entry.packages, self._packages)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        paths = [
            str(Path(__file__).resolve().parents[1]),
            packages,
            os.environ.get("PYTHONPATH", ""),
        ]
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PATH": os.defpath}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        with (self._folder / "output.log").open("w") as log:
            self._began = time.monotonic()
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, env=variables, stdout=log, stderr=log
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()

    def snapshot_after(self, seconds: float) -> Snapshot | None:
        """The first that is written after then. If the run ends first, its last, and from then on None."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, seconds - self._seconds()))
        too_early = self._newest()[0]
        deadline = self._seconds() + SILENCE_SECONDS
        while True:
            status, (written, path) = self._process.poll(), self._newest()
            if path and written > max(self._seen, too_early if status is None else 0):
                self._seen, seconds = written, min(self._seconds(), written / 1e9 - self._epoch())
                if (found := self._read(path, seconds)).env_steps:
                    return found
            elif status == 0:
                return None
            elif status is not None or self._seconds() > deadline:
                raise CannotRun.from_output((self._folder / "output.log").read_text())
            time.sleep(0.05)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._signal(signal.SIGSTOP)
        stopped = time.monotonic()
        self.memory_mb = max(self.memory_mb, memory_mb(self._process.pid))
        yield
        self._began += time.monotonic() - stopped
        self._signal(signal.SIGCONT)

    def is_newest(self) -> bool:
        """Whether the file still holds the last snapshot that was given."""
        return self._newest()[0] == self._seen

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _epoch(self) -> float:
        return time.time() - self._seconds()

    def _newest(self) -> tuple[int, Path | None]:
        found: list[tuple[int, Path]] = []
        for path in self._folder.glob(self._entry.snapshots):
            with suppress(FileNotFoundError):
                found.append((path.stat().st_mtime_ns, path))
        return max(found, default=(0, None))

    def _read(self, path: Path, seconds: float) -> Snapshot:
        content, weights = torch.load(path, weights_only=True), {}
        for name, tensor in content["model"].items():
            for theirs, ours in self._entry.renamed.items():
                name = name.replace(theirs, ours)
            weights[name.removesuffix("_l0")] = tensor
        return Snapshot(seconds, content.get("counters", content)["env_steps"], weights)

    def _signal(self, number: int) -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(self._process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.send_signal(number)


class Scorer:
    """Plays every trainer's weights through our evaluator, on the same episodes."""

    def __init__(self, scenes: str, episodes: int, seed: int) -> None:
        task = builders.build_task(config_for("gru"))
        self._spaces = task.find_spaces()
        self._player = Player(task.episodes(scenes, episodes, seed), lambda _: self._policy, seed, kept={})

    def score(self, entry: Entry, snapshot: Snapshot) -> dict[str, Any]:
        weights, sizes = snapshot.weights, None
        if "core.weight_hh" in weights:
            widths = [
                len(bias) for name, bias in weights.items() if re.fullmatch(r"encoder\.\d+\.bias", name)
            ]
            sizes = [*widths, weights["core.weight_hh"].shape[1]]
        model = new_model(entry.model, sizes)
        missing = model.load_state_dict(snapshot.weights, strict=False).missing_keys
        if needed := [name for name in missing if not name.startswith(CRITIC)]:
            raise CannotRun(f"Its snapshot lacks {needed}, and has {list(snapshot.weights)}.")
        self._policy: Any = builders.build_policy(model, self._spaces, greedy=False)
        rows = [
            row
            for part in self._player.episodes.batches
            for row in self._player(PlayRequest(part), lambda: None)
        ]
        scores = {name: float(np.mean([row[name] for row in rows])) for name in ("success", "spl")}
        return {"seconds": snapshot.seconds, "env_steps": snapshot.env_steps, **scores}
