"""What the fork server imports, so that every child starts with these modules and shares their kernels."""

import pydantic

import hogwild.builders
import hogwild.engine.worker
import hogwild.evaluation.player
import hogwild.processes.pool  # noqa: F401
from hogwild.registry import ALGORITHMS, GENERATOR_FUNCTION, TASKS, load

pydantic.TypeAdapter(int)  # it imports most of itself on first use
for name in TASKS.values():
    load(load(name).build)
for name in (*ALGORITHMS.values(), GENERATOR_FUNCTION):
    load(load(name).build_model)
    load(load(name).build)
