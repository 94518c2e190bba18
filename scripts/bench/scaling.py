"""Speed and learning with a worker on each core of a larger machine, and what a GPU adds.

python scripts/bench/scaling.py [--parts workers learning gpu]
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from common import SLIDING_TASK, Results, fresh_run, in_turns, rate_after, ratios, read_flags, spread, table

from hogwild.processes.machine import usable_cores
from hogwild_envs.settings import Section, setting

Part = Literal["workers", "learning", "gpu"]

JOBS: dict[str, tuple[object, ...]] = {"The default run": (), "The sliding task": SLIDING_TASK}
NETWORKS = {
    "The default network": "",
    "`rgb` and `depth`, `resnet`": "--sensors rgb depth --network.encoder resnet",
}


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    parts: tuple[Part, ...] = setting(get_args(Part))
    repeats: int = setting(3)
    seconds: float = setting(10.0, "Of each timed run. Its first half, in which workers start, is left out.")
    gpu_workers: int = setting(4, "On both sides of the comparison with a GPU.")
    out: Path = setting(Path("runs/bench/scaling"))


def rate(flags: Flags, seconds: float, *settings: object) -> float:
    run = flags.out / "run"
    fresh_run(run, "--mode", "train", "--minutes", seconds / 60, "--log-seconds", 1, *settings)
    return rate_after(run, seconds / 2)


def workers(results: Results, flags: Flags) -> str:
    counts, rows = [2**power for power in range(usable_cores().bit_length())], []
    for job, settings in JOBS.items():
        timed = functools.partial(rate, flags, flags.seconds, *settings, "--num-processes")
        measures = {f"{job}, {count} workers": functools.partial(timed, count) for count in counts}
        found = in_turns(results, flags.repeats, measures)
        rows += [
            (job if count == 1 else "", count, spread(rates, ",.0f"), ratios(rates, found[0], ".1f"))
            for count, rates in zip(counts, found, strict=True)
        ]
    return table(("Job", "Workers", "Steps per second", "Over one worker's"), rows)


def learning(results: Results, flags: Flags) -> str:
    def whole_run(seed: int) -> dict[str, Any]:
        train = functools.partial(fresh_run, flags.out / "run", "--num-processes", 16, "--seed", seed)
        return results.get(f"default-{seed}", train)

    runs = [whole_run(seed) for seed in range(flags.repeats)]
    rows = [
        ("Training time, s", spread((run["seconds"] for run in runs), ".0f")),
        ("Mean staleness, updates", spread((run["staleness_mean"] for run in runs), ".1f")),
        ("SPL in the validation houses", spread(run["eval"]["spl"] for run in runs)),
    ]
    return table(("", "`hogwild train --num-processes 16`"), rows)


def gpu(results: Results, flags: Flags) -> str:
    rows = []
    for network, settings in NETWORKS.items():
        usual = (*settings.split(), "--num-processes", flags.gpu_workers, "--device")
        timed = functools.partial(rate, flags, 2 * flags.seconds, *usual)
        measures = {f"{network} on {device}": functools.partial(timed, device) for device in ("cpu", "cuda")}
        on_cpu, on_gpu = in_turns(results, flags.repeats, measures)
        rows.append((network, spread(on_cpu, ",.0f"), spread(on_gpu, ",.0f"), ratios(on_gpu, on_cpu)))
    return table(("", "Steps per second, `--device cpu`", "`--device cuda`", "Ratio"), rows)


def main(flags: Flags) -> None:
    results = Results(flags.out)
    for part in flags.parts:
        print({"workers": workers, "learning": learning, "gpu": gpu}[part](results, flags), end="\n\n")
    print(results.values["hardware"])


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
