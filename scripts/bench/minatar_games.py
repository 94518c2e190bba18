"""Registers MinAtar's games, for `--task minatar_games:MinAtar/Breakout-v1` with this folder on PYTHONPATH.

MinAtar is under the GPL, so only benchmarks use it: pip install minatar
"""

import importlib

importlib.import_module("minatar.gym").register_envs()
