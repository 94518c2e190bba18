"""What a run says of itself: a line when it starts, and summary.json when it ends."""

import signal
from pathlib import Path
from typing import Any

from hogwild.errors import Interrupted
from hogwild.evaluation.wording import origin_text
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.folder import FORMAT_VERSION
from hogwild.training.preparation import Setup


def announcement(setup: Setup, run_dir: Path) -> str:
    config = setup.config
    limits = []
    if config.steps:
        limits.append(f"{config.steps:,} steps")
    if config.minutes:
        limits.append(f"{config.minutes:g} minutes")
    path = "fused" if setup.algorithm.fuses(setup.model) else "autograd"
    method = f"{config.algo} ({config.model}, {path})"
    if (config.nodes or 1) > 1:
        method += f" on {config.nodes} nodes"
    lines = [f"Training {config.task} with {method} for {' or '.join(limits)} in {run_dir}"]
    if setup.player and config.eval_scenes:
        lines.append(f"The eval scores, which choose best.pt, are in {origin_text(setup.origin)}")
    if setup.origin["seen_in_training"] and setup.player:
        lines[-1] += ". For held-out scores, give other scenes as --eval-scenes."
    return "\n".join(lines)


def summary_of(
    final: Checkpoint,
    *,
    run_dir: Path,
    failure: BaseException | None,
    paused: bool,
    scores: dict[str, Any] | None,
    resumed_from_step: int,
    startup_seconds: float | None,
    evaluator_cpu_seconds: float,
    lost_node: bool,
    merges: dict[str, Any] | None,
) -> dict[str, Any]:
    counters, totals = final.counters, final.totals
    ending = "interrupted" if isinstance(failure, KeyboardInterrupt) else "failed"
    return {
        "format_version": FORMAT_VERSION,
        "status": ending if failure else "paused" if paused else "finished",
        "signal": signal.Signals(failure.signal_number).name if isinstance(failure, Interrupted) else None,
        "run_dir": str(run_dir),
        "env_steps": final.env_steps,
        "updates": counters["updates"],
        "seconds": final.seconds,
        "startup_seconds": startup_seconds,
        "steps_per_second": final.env_steps / final.seconds if final.seconds else 0.0,
        "staleness_mean": counters["staleness"] / max(1, counters["gradients"]),
        "worker_restarts": int(totals["worker_restarts"]),
        "evaluator_restarts": int(totals["evaluator_restarts"]),
        "evaluator_cpu_seconds": evaluator_cpu_seconds,
        "non_finite": {
            kind: int(totals.get(f"non_finite/{kind}", 0))
            for kind in ("observations", "rewards", "gradients")
        },
        "resumed_from_step": resumed_from_step,
        "nodes": final.config.get("nodes", 1),
        "lost_node": lost_node,
        "merges": merges,
        "best": final.best,
        "eval": scores,
    }
