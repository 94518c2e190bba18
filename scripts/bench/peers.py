"""Time to a good PointNav agent, beside other trainers on the same cores, simulator and size of network.

It needs pip install ".[bench]", a C++ compiler and an idle machine, and takes about two hours.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from common import HOUSEEXPO, Results, read_flags, table
from trainers import summary
from trainers.entries import ENTRIES, Entry, Settings
from trainers.runner import CannotRun, Scorer, TimedRun

from hogwild.tasks.task import VALIDATION_SEED
from hogwild_envs.settings import Section, setting

EPISODES_PER_PLAN, VALIDATION_EPISODES = 20, 500
SWEEP_SEED = 100
EARLY_VALIDATION_SPL = 0.6  # the validation houses are harder than the plans


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    quick: bool = setting(False, "Only steps per second, with each peer's first settings.")
    only: tuple[str, ...] = setting((), "Names of the peers to race; by default, all.")
    rate_seconds: float = setting(6)
    sweep_seconds: float = setting(60)
    limit_seconds: float = setting(900)
    plans: Path = setting(HOUSEEXPO, "A folder of HouseExpo plans.")
    out: Path = setting(Path("runs/bench/peers"))


def measure_rate(flags: Flags, entry: Entry, layout: Settings) -> float:
    with TimedRun(entry, layout, SWEEP_SEED, flags.out) as timed:
        timed.snapshot_after(0)
        first = timed.snapshot_after(0)  # by the second, every worker has started
        last = first and timed.snapshot_after(first.seconds + flags.rate_seconds - 1)
    assert first and last
    return (last.env_steps - first.env_steps) / (last.seconds - first.seconds)


def race(
    flags: Flags,
    scorer: Callable[[], Scorer],
    entry: Entry,
    settings: Settings,
    seed: int,
    least_seconds: float,
    limit_seconds: float,
) -> dict[str, Any]:
    """For `least_seconds`, and then until the last goal or the limit."""
    curve, due = [], 0.0
    scorer()
    with TimedRun(entry, settings, seed, flags.out) as timed:
        while snapshot := timed.snapshot_after(due):
            with timed.paused():
                curve.append(scorer().score(entry, snapshot))
            now, arrived = snapshot.seconds, max(point["spl"] for point in curve) >= summary.GOALS[-1]
            if len(curve) > 1 and now >= (least_seconds if arrived else limit_seconds):
                break
            due = min(
                now * (1.25 if arrived else 1.1), least_seconds if now < least_seconds else limit_seconds
            )
    return {"settings": entry.base | settings, "curve": curve, "memory_mb": timed.memory_mb}


class Comparison:
    """Each method measures only what the results lack."""

    def __init__(self, flags: Flags) -> None:
        self.flags, self.results = flags, Results(flags.out)
        episodes = EPISODES_PER_PLAN * len(list(flags.plans.glob("*.json")))
        if not episodes and not flags.quick:
            raise SystemExit(f"{flags.plans} holds no HouseExpo plans. Give --plans; see data/README.md.")
        self._validation = functools.cache(
            lambda: Scorer("generated:val", VALIDATION_EPISODES, VALIDATION_SEED)
        )
        self._plans = functools.cache(lambda: Scorer(str(flags.plans), episodes, VALIDATION_SEED + 1))

    def _get(self, key: str, measure: Callable[..., Any], *arguments: object) -> Any:
        return self.results.get(key, functools.partial(measure, self.flags, *arguments))

    def rates(self, entry: Entry) -> list[float]:
        return [self._get(f"{entry.name} rate {each}", measure_rate, entry, each) for each in entry.layouts]

    def best_settings(self, entry: Entry) -> tuple[Settings, list[Settings]]:
        """Those that have learned most by the end of a trial, and all of them by how soon they learn."""
        rates, seconds = self.rates(entry), self.flags.sweep_seconds
        choices = [entry.layouts[rates.index(max(rates))] | changes for changes in entry.sweep]
        if len(choices) == 1:
            return choices[0], choices
        trials = [
            self._get(
                f"{entry.name} sweep {each}",
                race,
                self._validation,
                entry,
                each,
                SWEEP_SEED,
                seconds,
                seconds,
            )
            for each in choices
        ]
        scores = [summary.spl_at(trial, seconds) for trial in trials]
        times = [
            (summary.seconds_to(trial, EARLY_VALIDATION_SPL), -score)
            for trial, score in zip(trials, scores, strict=True)
        ]
        order = sorted(range(len(choices)), key=times.__getitem__)
        return choices[scores.index(max(scores))], [choices[index] for index in order]

    def runs(self, entry: Entry) -> dict[str, list[dict[str, Any]]]:
        """By the row's name. One trial is too noisy to tell which settings learn soonest, so two race.

        A peer's go on only until the last goal.
        """
        best, by_time = self.best_settings(entry)
        limit = self.flags.limit_seconds
        whole = min(summary.CHECK_SECONDS, limit)
        rows = {entry.name: (best, whole)}
        for place, settings in zip(("soonest", "next soonest"), by_time, strict=False):
            if settings != best:
                rows[f"{entry.name}, {place}"] = settings, 0 if entry.module else whole
        return {
            name: [
                self._get(
                    f"{entry.name} {settings} seed {seed} for {least:g} s",
                    race,
                    self._plans,
                    entry,
                    settings,
                    seed,
                    least,
                    limit,
                )
                for seed in entry.seeds
            ]
            for name, (settings, least) in rows.items()
        }


def main(flags: Flags) -> None:
    names = [entry.name for entry in ENTRIES]
    if unknown := set(flags.only) - set(names):
        raise SystemExit(f"There is no trainer {', '.join(unknown)}. Choose from {', '.join(names)}.")
    torch.set_num_threads(1)
    comparison, ours, rates, failures = Comparison(flags), ENTRIES[0], {}, {}
    for entry in ENTRIES:
        if entry is ours or entry.name in (flags.only or names):
            try:
                rates[entry.name] = max(comparison.rates(entry))
            except CannotRun as error:
                failures[entry.name] = f"{entry.name} cannot run here:\n\n```\n{error}\n```"
    comparison.results.put("failures", failures)
    if ours.name in failures:
        raise SystemExit(failures[ours.name])
    if flags.quick:
        rows = [(name, f"{rate:,.0f}", f"{rates[ours.name] / rate:.1f}") for name, rate in rates.items()]
        text = table(("Trainer", "Steps/s", "Ours over theirs"), rows)
    else:
        entries = [entry for entry in ENTRIES if entry.name in rates]
        runs = {name: found for entry in entries for name, found in comparison.runs(entry).items()}
        text = summary.results_table(runs, flags.limit_seconds)
        summary.plot(runs, flags.out / "spl.png")
    text = "\n\n".join([text, *failures.values(), comparison.results.values["hardware"]])
    (flags.out / ("quick.md" if flags.quick else "table.md")).write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
