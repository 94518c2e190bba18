"""What `--trace` found: each stage's cost in each process, as a table, stages.json and trace.json."""

import dataclasses
import json
import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from hogwild.metrics.growth import LEAST_SNAPSHOTS, growing_stages
from hogwild.metrics.telemetry import Report
from hogwild.metrics.timeline import EvenSample, Timeline
from hogwild.metrics.tracing import NOT_WORK, Snapshot, StageCost
from hogwild.runs.folder import STAGES, TRACE
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

FORMAT_VERSION = 1
MAX_SNAPSHOTS = 100  # for each process
REPLAY_BYTES = "replay/bytes"

Key = tuple[str, str]  # a kind of process, and a stage


class _Process:
    """One name's costs, over all the processes that have had it. Growth is judged in each life."""

    def __init__(self) -> None:
        self.costs: dict[str, StageCost] = defaultdict(StageCost)
        self.memory: EvenSample[tuple[Snapshot, float]] = EvenSample(MAX_SNAPSHOTS)
        self._pid = 0
        self._grew_before: set[str] = set()

    def absorb(self, report: Report, cached_bytes: float) -> None:
        assert report.trace
        if report.trace.pid != self._pid:
            self._grew_before, self._pid = self.growing(), report.trace.pid
            self.memory = EvenSample(MAX_SNAPSHOTS)
        for name, cost in report.trace.costs.items():
            self.costs[name].add(cost)
        for snapshot in report.trace.snapshots:
            self.memory.add((snapshot, cached_bytes))

    def snapshots(self) -> list[Snapshot]:
        return [snapshot for snapshot, _ in self.memory.items]

    def growing(self) -> set[str]:
        cached_bytes = [cached for _, cached in self.memory.items]
        return self._grew_before | growing_stages(self.snapshots(), cached_bytes)


class StageLog:
    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder, self._timeline = folder, Timeline()
        self._processes: dict[str, _Process] = defaultdict(_Process)
        self._shard_bytes: dict[str, float] = {}  # by worker

    def absorb(self, sender: str, report: Report) -> None:
        if report.trace:
            self._processes[sender].absorb(report, self._cached_bytes(sender, report))
            self._timeline.add(sender, report.trace)

    def _cached_bytes(self, sender: str, report: Report) -> float:
        """What fills up by design. Workers sample every shard of a replay, and the parent saves them all."""
        held = {name: value for name, value in report.levels.items() if name.endswith("/bytes")}
        if REPLAY_BYTES in held:
            self._shard_bytes[sender] = held[REPLAY_BYTES]
        if _kind(sender) in ("workers", "parent"):
            held[REPLAY_BYTES] = sum(self._shard_bytes.values())
        return sum(held.values())

    def close(self) -> None:
        """Log the table, and write the files."""
        names = sorted(self._processes, key=lambda name: (_kind(name) != "workers", len(name), name))
        growing = {name: self._processes[name].growing() for name in names}
        totals: dict[Key, StageCost] = defaultdict(StageCost)
        stages = []
        for name in names:
            for stage, cost in self._processes[name].costs.items():
                totals[_kind(name), stage].add(cost)
                figures = dataclasses.asdict(cost)
                stages.append({"process": name, "stage": stage, **figures, "growing": stage in growing[name]})
        memory = {name: self._processes[name].snapshots() for name in names}
        grown = {(_kind(name), stage) for name in names for stage in growing[name]}
        judged = any(len(memory[name]) >= LEAST_SNAPSHOTS for name in names if _kind(name) == "workers")
        log.info("Time and memory by stage:\n%s\n%s", _table(totals, grown), _verdict(totals, grown, judged))

        content = json.dumps({"format_version": FORMAT_VERSION, "stages": stages}, indent=1)
        folder = self._folder()
        try:
            STAGES.write(folder / "stages.json", content.encode() + b"\n")
            TRACE.write(folder / "trace.json", self._timeline.to_json(memory))
        except InputError as error:
            log.warning("%s", error)
        else:
            log.info("Open %s in Perfetto or chrome://tracing", folder.resolve() / "trace.json")


def _kind(process: str) -> str:
    return "workers" if process.startswith("worker ") else process


def _share_of_work(totals: dict[Key, StageCost], key: Key) -> str:
    work_s = sum(c.wall_s for (kind, stage), c in totals.items() if kind == key[0] and stage not in NOT_WORK)
    return "" if key[1] in NOT_WORK or not work_s else f"{totals[key].wall_s / work_s:.1%}"


def _table(totals: dict[Key, StageCost], grown: set[Key]) -> str:
    kinds = [kind for kind, _ in totals]
    rows = [("process", "stage", "calls", "wall s", "of work", "CPU s", "memory MB", "")]
    for key in sorted(totals, key=lambda key: (kinds.index(key[0]), key[1] in NOT_WORK, -totals[key].wall_s)):
        cost = totals[key]
        times = f"{cost.wall_s:.2f}", _share_of_work(totals, key), f"{cost.cpu_s:.2f}"
        memory = f"{cost.memory_bytes / 2**20:+.1f}", "growing" if key in grown else ""
        rows.append((*key, f"{cost.calls:,}", *times, *memory))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if k < 2 else '>'}{widths[k]}}" for k, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _verdict(totals: dict[Key, StageCost], grown: set[Key], judged: bool) -> str:
    lines = []
    if work := [key for key in totals if key[1] not in NOT_WORK]:
        kind, stage = key = max(work, key=lambda key: totals[key].wall_s)
        share = _share_of_work(totals, key)
        lines.append(f"Costliest stage: {stage} ({kind}), {totals[key].wall_s:.2f} s, {share} of the work.")
    lines += [f"Memory keeps growing in: {stage} ({kind})." for kind, stage in sorted(grown)]
    if not grown:
        lines.append("No stage keeps taking memory." if judged else "The run was too short to judge memory.")
    return "\n".join(lines)
