"""The main job's rate against the processor's limit, and with more workers and more scenes.

It needs an idle machine, and takes about twelve minutes.
"""

import argparse
import functools
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from common import (
    SLIDING_SETTINGS,
    SLIDING_TASK,
    Results,
    command,
    fresh_run,
    in_turns,
    metrics_of,
    rate_after,
    ratios,
    spread,
    steady_rate,
    table,
)

from hogwild import builders
from hogwild.config.resolve import resolve
from hogwild.fused import rounded
from hogwild.fused.fixed_point import extra_rows, round_weights
from hogwild.fused.matmul import padded, product
from hogwild.processes.machine import usable_cores
from hogwild_envs.sim.lanes import aligned_zeros

SETTLED_SECONDS = 10  # by when sixteen workers have all started


def operations_per_step() -> int:
    """A multiplication and an addition for each weight: forward, for its gradient, and for its input's."""
    config = resolve(SLIDING_SETTINGS)
    task = builders.build_task(config)
    model = builders.model_maker(config, task, task.find_spaces())()
    matrices = [parameter.numel() for parameter in model.parameters() if parameter.ndim == 2]
    return 2 * (3 * sum(matrices) - matrices[0])  # the features need no gradient


def product_rate(kind: str) -> float:
    """One core's operations per second, on matrices that stay in its cache."""
    size = 512 if kind == "OpenBLAS" else 128
    a, b, out = (aligned_zeros(size + extra_rows(size) + 1, padded(size)) for _ in range(3))
    a[:], b[:] = np.random.default_rng(0).standard_normal((2, *a.shape))
    round_weights(b, size, size)
    pairs = rounded.room_for_factors(size, size)
    square = a[:size, :size].copy()
    multiply: Callable[[], object] = {
        "OpenBLAS": lambda: square @ square,
        "ours, float32": lambda: product(a, b, out, size, size, size),
        "ours, 16 bits": lambda: rounded.rounded_product(a, b, out, size, size, size, pairs),
    }[kind]
    with threadpoolctl.threadpool_limits(1):
        multiply()
        began, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < 2:
            multiply()
            calls += 1
    return 2 * size**3 * calls / seconds


def machine_rate(kind: str) -> float:
    with ProcessPoolExecutor(usable_cores()) as pool:
        return sum(pool.map(product_rate, [kind] * usable_cores()))


def stage_shares(results: Results) -> dict[str, float]:
    run = results.folder / "run"
    fresh_run(run, *SLIDING_TASK, "--mode", "train", "--minutes", 0.5, "--trace")
    rows, totals = metrics_of(run), Counter[str]()
    for row in rows:
        totals.update({name[5:]: share for name, share in row.items() if name.startswith("time/")})
    return {name: total / len(rows) for name, total in totals.most_common()}


def limit(results: Results, repeats: int) -> str:
    kinds = ["OpenBLAS", "ours, float32", *["ours, 16 bits"] * rounded.is_faster()]
    measures: dict[str, Callable[[], Any]] = {kind: functools.partial(machine_rate, kind) for kind in kinds}
    trainings: dict[str, Callable[[], Any]] = {
        flag: functools.partial(steady_rate, results.folder / "run", flag)
        for flag in ("--bfloat16", "--no-bfloat16")
    }
    *peaks, rates, exact_rates = in_turns(results, repeats, measures | trainings)
    each = operations_per_step()
    reached = [[each * rate for rate in found] for found in (rates, exact_rates)]
    rows = [
        (kind, spread((one / 1e9 for one in peak), ".0f"), *(ratios(ours, peak, ".0%") for ours in reached))
        for kind, peak in zip(kinds, peaks, strict=True)
    ]
    shares = results.get("stages", lambda: stage_shares(results))
    return "\n\n".join(
        [
            f"{each:,} operations a step, at {spread(rates, ',.0f')} steps a second.",
            table(
                ("Product", "GFLOP/s on all cores", "Share that training reaches", "With --no-bfloat16"), rows
            ),
            table(("Stage", "Share of the time"), [(name, f"{share:.1%}") for name, share in shares.items()]),
        ]
    )


def settled(results: Results, *flags: object) -> dict[str, float]:
    run = results.folder / "run"
    summary = fresh_run(run, *SLIDING_TASK, "--mode", "train", "--minutes", 0.5, "--log-seconds", 2, *flags)
    return {"rate": rate_after(run, SETTLED_SECONDS), "memory": summary["peak_memory_mb"]}


def workers(results: Results, repeats: int) -> str:
    measures: dict[str, Callable[[], Any]] = {
        f"{count} workers": functools.partial(settled, results, "--num-processes", count)
        for count in (1, 2, 16)
    }
    one, two, many = ([run["rate"] for run in runs] for runs in in_turns(results, repeats, measures))
    rows = [
        (1, spread(one, ",.0f"), ""),
        (2, spread(two, ",.0f"), ratios(two, one)),
        (16, spread(many, ",.0f"), ratios(many, two)),
    ]
    return table(("Workers", "Steps per second", "Over the row above"), rows)


def scenes(results: Results, repeats: int) -> str:
    measures: dict[str, Callable[[], Any]] = {}
    for count in (1000, 10_000):
        pack = results.folder / f"houses-{count}.h5"
        if not pack.exists():
            subprocess.run(command("scenes", "generate", "--count", count, "--out", pack), check=True)
        measures[f"{count} scenes"] = functools.partial(settled, results, "--scenes", pack)
    found, rows = in_turns(results, repeats, measures), []
    for label, name in (("Steps per second", "rate"), ("Peak memory, MB", "memory")):
        few, many = ([run[name] for run in runs] for runs in found)
        rows.append((label, spread(few, ",.0f"), spread(many, ",.0f"), ratios(many, few)))
    return table(("", "1,000 scenes", "10,000 scenes", "Ratio"), rows)


def main() -> None:
    parts = {part.__name__: part for part in (limit, workers, scenes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/engine"))
    options = parser.parse_args()
    results = Results(options.out)
    for name in options.parts:
        print(parts[name](results, options.repeats), end="\n\n", flush=True)
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
