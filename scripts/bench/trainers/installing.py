"""Puts a peer's packages in a folder of its own, to be imported over our torch, numpy and gymnasium."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Its games need downloads; without them, PufferLib's setup.py reads a name that it never set.
WITHOUT_GAMES = "import builtins; builtins.c_extension_paths = []"
QUOTED_CHARACTERS = 1500


class CannotRun(Exception):
    @classmethod
    def from_output(cls, output: str) -> "CannotRun":
        """Quotes up to the first error, or else the end."""
        error = re.search(r"^\s*\w*Error: .*", output, re.MULTILINE)
        return cls(output[: error.end() if error else None][-QUOTED_CHARACTERS:] or "It saved nothing.")


def install(packages: str, folder: Path) -> None:
    if not packages or folder.exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        Path(scratch, "sitecustomize.py").write_text(WITHOUT_GAMES)
        # With nvcc on the path, PufferLib would build for CUDA.
        variables = os.environ | {"NO_OCEAN": "1", "PYTHONPATH": scratch, "PATH": os.defpath}
        target = Path(scratch, "target")
        options = ["--no-deps", "--no-build-isolation", "--target", str(target)]
        pip = [sys.executable, "-m", "pip", "install", *options, *packages.split()]
        done = subprocess.run(pip, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise CannotRun.from_output(done.stderr)
        target.rename(folder)
