#!/usr/bin/env python3
"""`hogwild train`, from a clone: it uses the environment that `make setup` built, if this one lacks it."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OLDEST_PYTHON = (3, 11)

if __name__ == "__main__":
    sys.path[:0] = [str(ROOT), str(ROOT / "envs")]
    missing = [name for name in ("torch", "numba", "gymnasium", "pydantic", "shapely") if not find_spec(name)]
    if sys.version_info[:2] < OLDEST_PYTHON:
        missing = ["Python 3.11 or later"]
    if missing:
        python = ROOT / ".venv/bin/python"
        if not python.exists() or Path(sys.prefix).resolve() == python.parents[1].resolve():
            sys.exit(f"hogwild needs {', '.join(missing)}. In {ROOT}, run `make setup`.")
        os.execv(python, [str(python), *sys.argv])

    from hogwild.cli.main import main

    main(["train", *sys.argv[1:]])
