"""The Jackal in Gazebo Classic 11, which runs in a child process: see gazebo_server.cc."""

import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jackals import figures
from jackals.gazebo_build import is_installed, prefix, program
from jackals.gazebo_model import with_jackal
from jackals.interface import Pose
from jackals.onboard import SimulatedJackal, Stretch, Truth
from jackals.worlds import GROUND, physics_step, read_world, spaced

__all__ = ["GazeboJackal", "is_installed"]


class GazeboJackal(SimulatedJackal):
    def __init__(self, world_path: Path | str, start: Pose, seed: int = 0) -> None:
        root = read_world(world_path)
        super().__init__(start, physics_step(root))
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jackal-")))
            world, self._log = home / "jackal.world", home / "output.log"
            world.write_bytes(with_jackal(root))
            self._process = subprocess.Popen(
                [program(), world, GROUND],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self._log.open("wb")),
                env=_environment(home),
            )
            stack.callback(self._stop)
            self.reset(seed)
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def _stop(self) -> None:
        self._process.kill()  # it has nothing to save
        self._process.communicate()

    def _place(self) -> None:
        x, y, yaw = self._start
        self._ask(f"place {spaced(x, y, figures.GROUND_CLEARANCE, yaw)}", 0)

    def _simulate(self, stretches: list[Stretch]) -> list[Truth]:
        truths = []
        for steps, left, right in stretches:
            x, y, yaw, angle, touched = self._ask(f"drive {steps} {spaced(left, right)}", 5).tolist()
            truths.append(Truth(x, y, yaw, angle, bool(touched)))
        return truths

    def _scan(self) -> NDArray[np.float64]:
        return self._ask("scan", len(figures.LASER_ANGLES))

    def _ask(self, request: str, numbers: int) -> NDArray[np.float64]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # the missing answer is reported instead
            self._process.stdin.write(f"{request}\n".encode())
            self._process.stdin.flush()
        answer = self._process.stdout.read(8 * numbers)
        if len(answer) < 8 * numbers:
            status, log = self._process.wait(), self._log.read_text(errors="replace")
            raise RuntimeError(f"Gazebo ended with status {status}:\n{log[-3000:]}")
        return np.frombuffer(answer)


def _environment(home: Path) -> dict[str, str]:
    """Nothing is inherited, so there is no display to open, master to join or database to fetch from."""
    return {
        "HOME": str(home),
        "TMPDIR": str(home),
        "GAZEBO_RESOURCE_PATH": str(prefix() / "share/gazebo-11"),
        "GAZEBO_MODEL_DATABASE_URI": "",
        "GAZEBO_IP": "127.0.0.1",
        "IGN_IP": "127.0.0.1",
        "IGN_PARTITION": home.name,
    }
