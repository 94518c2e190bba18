"""Four workers on habitat-sim carry on from a built-in checkpoint, and one of them is killed on the way."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from common import Results, evaluate, table, train

from hogwild.metrics.collector import read_metrics

WORKERS, VICTIM = 4, "hogwild: worker 1"


def tune(checkpoint: Path, run: Path, steps: int, lr: float) -> dict[str, Any]:
    killed_at: list[int] = []

    def kill_once(parent: int) -> None:
        path = run / "metrics.jsonl"
        done = max((row["env_steps"] for row in read_metrics(path)), default=0) if path.exists() else 0
        if killed_at or done < steps / 3:
            return
        for process in psutil.Process(parent).children(recursive=True):
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).strip() == VICTIM:
                    process.kill()
                    killed_at.append(done)

    flags = (
        "--backend",
        "habitat",
        "--checkpoint",
        checkpoint,
        "--steps",
        steps,
        "--lr",
        lr,
        "--mode",
        "train",
    )
    summary = train(run, *flags, "--num-processes", WORKERS, "--hang-seconds", 600, watch=kill_once)
    if not killed_at:
        raise SystemExit(f"The run ended before a worker was killed. Delete {run}, and raise --steps.")
    return summary | {"killed_at": killed_at}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a PointNav agent from the built-in simulator")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/habitat_resume"))
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--lr", type=float, default=2e-4)
    options = parser.parse_args()
    results, run = Results(options.out), options.out / "run"
    summary = results.get("run", lambda: tune(options.checkpoint, run, options.steps, options.lr))
    flags = "--backend", "habitat", "--scenes", "generated:test:15", "--episodes", 150, "--num-processes", 1
    rows = []
    for name, weights in ("before", options.checkpoint), ("after", run):
        scores = results.get(name, lambda: evaluate(*flags, "--hang-seconds", 600, "--checkpoint", weights))  # noqa: B023
        interval = "{:.3f} to {:.3f}".format(*scores["ci95"]["spl"])
        rows.append([name, f"{scores['success']:.3f}", f"{scores['spl']:.3f} ({interval})"])
    print(results.values["hardware"])
    print(
        {key: summary[key] for key in ("env_steps", "updates", "killed_at", "worker_restarts", "cpu_seconds")}
    )
    print(table(["In habitat-sim", "Success", "SPL (95% interval)"], rows))


if __name__ == "__main__":
    main()
