"""What logging and tracing cost the default PointNav worker.

Four workers with the same seed do exactly the same work, taking turns one iteration at a time, so that
a noisy machine slows them alike. Two have their telemetry cut out of the source. Each is charged its
CPU time, with that of sending its reports and of the parent's merging and writing them.
"""

import ast
import inspect
import pickle
import re
import statistics
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import scipy.stats
import threadpoolctl
import torch
from common import SLIDING_SETTINGS, Results, read_flags, table

from hogwild.config.request import Request
from hogwild.engine.store import Store
from hogwild.engine.worker import WorkerLoop, WorkerPlan
from hogwild.metrics.telemetry import FEW_ITERATIONS
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import prepare
from hogwild.training.run import open_metrics
from hogwild_envs.settings import Section, setting

STAGES = r"\b(staged?|iteration)\("
METRICS = r"telemetry\.(mean|spread|histogram|count|level)\(|^record_losses\(|episodes\.add_|_record_layers\("
NOTHING = r"(?!)"
CUT = {"bare": f"{STAGES}|{METRICS}", "no stages": STAGES, "default": None, "traced": None}
COMPARISONS = {
    "Default logging, against no telemetry": ("default", "bare", "2%"),
    "Tracing off, against no stage marks": ("default", "no stages", "1%"),
    "Tracing on, against off": ("traced", "default", ""),
}
ITERATIONS_PER_REPORT = 20  # about one turn, which is as often as a worker reports
REPORTS_PER_ROW = 10  # each of two busy workers' half of the five seconds between rows
REPORTS_PER_REPEAT = 3  # many short repeats, since each worker's luck in memory lasts for one
DISTURBED = 0.4  # a pair further than this from the median counts as only this far; a timed one is nearer


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    seconds: float = setting(300, "Begin no repeat after this long, once there are three.")
    out: Path = setting(Path("runs/bench/overhead"))


class CallRemover(ast.NodeTransformer):
    """Drops the calls that match, and unwraps the `with` blocks that do."""

    def __init__(self, pattern: str) -> None:
        self._pattern, self.cuts = re.compile(pattern), 0

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        return node.body if self._matches(node.items[0]) else node

    def visit_Expr(self, node: ast.Expr) -> Any:
        return ast.Pass() if isinstance(node.value, ast.Call) and self._matches(node) else node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        return node.args[1] if ast.unparse(node.func) == "staged" and self._matches(node) else node

    def _matches(self, node: ast.AST) -> bool:
        found = bool(self._pattern.search(ast.unparse(node)))
        self.cuts += found
        return found


def cut_out(target: Any, pattern: str | None, seen: set[int]) -> int:
    """Give `target`, and each object of ours that it holds, a subclass without what matches."""
    if isinstance(target, dict):
        return sum(cut_out(part, pattern, seen) for part in target.values())
    kind = type(target)
    if id(target) in seen or not re.match(r"hogwild\.(algorithms|engine\.(worker|replica))", kind.__module__):
        return 0
    seen.add(id(target))
    methods: dict[str, Any] = {}
    cuts = 0
    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not name.startswith("__"):
            remover = CallRemover(pattern or NOTHING)
            tree = remover.visit(ast.parse(textwrap.dedent(inspect.getsource(method))))
            # Even with no cut: Python tunes code to the classes it meets, so shared code is slower.
            exec(compile(ast.fix_missing_locations(tree), name, "exec"), method.__globals__, methods)
            cuts += remover.cuts

    class Stripped(kind):  # type: ignore[valid-type, misc]
        pass

    for name, method in methods.items():
        setattr(Stripped, name, method)
    object.__setattr__(target, "__class__", Stripped)
    return cuts + cut_out(vars(target), pattern, seen)


class MeasuredWorker:
    """A worker, and a parent's metrics path to report to."""

    def __init__(self, variant: str, seed: int, folder: Path) -> None:
        settings = {"mode": "train", "num_processes": 2, "max_active": 2, "seed": seed, **SLIDING_SETTINGS}
        setup = prepare(Request(settings | {"trace": variant == "traced"}), None)
        config = setup.config
        self.store = Store(setup.model, setup.algorithm.groups())
        plan = WorkerPlan(algorithm=setup.algorithm, workers=2, seed=seed, steps=None, trace=config.trace)
        self._worker = WorkerLoop(plan, self.store, 0, 0, lambda: None)
        self._worker.telemetry._random.seed(seed)  # or every repeat would time the same iterations
        cuts = cut_out(self._worker, CUT[variant], set())
        assert cuts or not CUT[variant], "the patterns no longer match the source"
        folder.mkdir()
        self._metrics = None if variant == "bare" else open_metrics(config, lambda: RunFolder(folder), None)

    def work(self) -> None:
        self._worker.work()

    def report(self) -> None:
        if self._metrics:
            self._metrics.absorb("worker 0", pickle.loads(cloudpickle.dumps(self._worker.telemetry.drain())))

    def write_row(self) -> None:
        if self._metrics:
            steps = self.store.counts()["env_steps"]
            self._metrics.flush(steps, self._metrics.seconds + 5, [steps, steps])


def repeat(seed: int, folder: Path) -> dict[str, float]:
    """Each comparison's cost as a share of throughput, and the default worker's rate."""
    random, variants = np.random.default_rng(seed), list(CUT)
    workers = {name: MeasuredWorker(name, seed, folder / name) for name in random.permutation(variants)}

    def take_turns(task: str) -> np.ndarray:
        cpu_s = np.zeros(len(variants))
        for index in random.permutation(len(variants)):
            started = time.thread_time()
            getattr(workers[variants[index]], task)()
            cpu_s[index] = time.thread_time() - started
        return cpu_s

    for warm_up in (*["work"] * FEW_ITERATIONS, "report", "write_row"):
        take_turns(warm_up)
    first_step = workers["default"].store.counts()["env_steps"]
    work_s, reports_s = [], []
    for _ in range(REPORTS_PER_REPEAT):
        work_s += [take_turns("work") for _ in range(ITERATIONS_PER_REPORT)]
        reports_s.append(take_turns("report"))
    sending_s = (np.median(reports_s, 0) + take_turns("write_row") / REPORTS_PER_ROW) / ITERATIONS_PER_REPORT
    cpu_s = dict(zip(variants, (np.array(work_s) + sending_s).T, strict=True))
    weights = [worker.store.weights for worker in workers.values()]
    assert all(torch.equal(weights[0], other) for other in weights), "the workers did different work"
    steps = workers["default"].store.counts()["env_steps"] - first_step
    costs = {name: share_lost(cpu_s[a], cpu_s[b]) for name, (a, b, _) in COMPARISONS.items()}
    return costs | {"steps_per_cpu_second": steps / cpu_s["default"].sum()}


def share_lost(with_s: np.ndarray, without_s: np.ndarray) -> float:
    """From paired iterations. A median would miss the few that are timed, and a plain mean is too noisy."""
    logs = np.log(without_s / with_s)
    middle = np.median(logs)
    return float(-np.expm1(logs.clip(middle - DISTURBED, middle + DISTURBED).mean()))


def measure(seconds: float) -> list[dict[str, float]]:
    threadpoolctl.threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    deadline, repeats = time.monotonic() + seconds, list[dict[str, float]]()
    while len(repeats) < 3 or time.monotonic() < deadline:
        with tempfile.TemporaryDirectory() as folder:
            repeats.append(repeat(len(repeats), Path(folder)))
        print(", ".join(f"{repeats[-1][name]:+.2%}" for name in COMPARISONS), file=sys.stderr)
    return repeats


def main(flags: Flags) -> None:
    results = Results(flags.out)
    repeats = results.get("repeats", lambda: measure(flags.seconds))
    rows = []
    for name, (_, _, limit) in COMPARISONS.items():
        costs = [costs[name] for costs in repeats]
        mean, margin = (
            statistics.mean(costs),
            scipy.stats.sem(costs) * scipy.stats.t.ppf(0.975, len(costs) - 1),
        )
        rows.append((name, f"{mean:.2%}", f"{mean - margin:.2%} to {mean + margin:.2%}", limit))
    print(table(("", "Throughput lost", "95% interval", "Limit"), rows))
    rate = statistics.median(costs["steps_per_cpu_second"] for costs in repeats)
    print(f"\n{len(repeats)} repeats, at {rate:,.0f} steps per CPU second. {results.values['hardware']}")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
