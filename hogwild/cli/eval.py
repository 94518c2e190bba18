"""`hogwild eval`, and `hogwild train --mode eval`."""

import dataclasses
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro

from hogwild.cli.flags import TrustCode, parse, positive, split_flags, take
from hogwild.config.modes import as_eval_config
from hogwild.config.run import EvalConfig, TrainConfig, flag
from hogwild.config.sim import SimSettings
from hogwild.config.toml import read_values
from hogwild.config.typed import flattened, plain, updated
from hogwild.errors import RunError
from hogwild.evaluation.wording import origin_text, remarks
from hogwild.processes.forkserver import start_server
from hogwild.processes.reaper import reaping_subprocesses
from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about

NAME_WIDTH, CURVE_COLUMNS = 22, 5


@dataclass(frozen=True, kw_only=True)
class Flags(EvalConfig):
    """Score a checkpoint or a scripted baseline. --sim flags change the checkpoint's settings."""

    sim: SimSettings = field(default_factory=SimSettings)  # type: ignore[assignment]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object, and nothing else, on standard output."""
    watch: Path | None = None
    """Follow this run folder: score each new checkpoint, by default on its validation episodes."""
    patience_minutes: float = 60.0
    """How long --watch waits for a run that has not started, has died, or may be requeued."""
    trust_code: TrustCode = False


def read_flags(arguments: list[str], training: TrainConfig | None = None) -> tuple[Flags, EvalConfig]:
    words = split_flags(arguments)
    if training:
        config = _from_training_flags(words, training)
    else:
        if take(words, "--mode") not in (None, "eval"):
            raise InputError("`hogwild eval` is --mode eval; for another mode, use `hogwild train`.")
        config = _from_file(take(words, "--config"))
    values: dict[str, Any] = vars(config) | {"sim": updated(SimSettings(), config.sim, "sim.")}
    flags = parse(Flags(**values), words, "hogwild eval")
    chosen = {name: getattr(flags, name) for name in values if name != "sim"}
    return flags, EvalConfig(**chosen, sim=plain(flags.sim))


def main(arguments: list[str], training: TrainConfig | None = None) -> None:
    flags, config = read_flags(arguments, training)
    with printing_rescued_scores(as_json=flags.json), _stdout_to_stderr(), ExitStack() as stack:
        if config.num_processes == 0:
            stack.enter_context(reaping_subprocesses())
        else:
            start_server()

        from hogwild.evaluation.api import score
        from hogwild.evaluation.watcher import watch

        if flags.watch:
            if config.checkpoint == flags.watch:  # as when --run-dir comes from a training command line
                config = dataclasses.replace(config, checkpoint=None)
            scores = watch(
                flags.watch, config, patience_minutes=flags.patience_minutes, trust_code=flags.trust_code
            )
        else:
            scores = score(config, trust_code=flags.trust_code, default_out=_default_out(config))
    print(json.dumps(scores) if flags.json else table(scores))


@contextmanager
def printing_rescued_scores(*, as_json: bool) -> Iterator[None]:
    """Scores that were computed are printed, even though the command then fails."""
    try:
        yield
    except RunError as error:
        if error.scores:
            print(json.dumps(error.scores) if as_json else table(error.scores), flush=True)
        raise


def table(scores: dict[str, Any]) -> str:
    lines = [f"Scores in {origin_text(scores)}"]
    lines += [f"{scores['episodes']:,} episodes".ljust(NAME_WIDTH) + f"{'mean':>9}   95% interval"]
    lines += [
        f"{name:{NAME_WIDTH}}{scores[name]:9.3f}   {low:.3f} to {high:.3f}"
        for name, (low, high) in scores["ci95"].items()
    ]
    if curves := scores.get("curves"):
        stride = max(1, len(curves["steps"]) // CURVE_COLUMNS)
        columns = {name: values[:0:-stride][::-1] for name, values in curves.items()}
        lines += ["", "by step".ljust(NAME_WIDTH) + "".join(f"{step:9,}" for step in columns.pop("steps"))]
        lines += [
            f"{name:{NAME_WIDTH}}" + "".join(f"{value:9.3f}" for value in row)
            for name, row in columns.items()
        ]
    return "\n".join([*lines, *remarks(scores)])


def _from_file(name: str | None) -> EvalConfig:
    if name is None:
        return EvalConfig()
    path = Path(name).expanduser()
    values = read_values(path)
    if for_training := values.keys() & (vars(TrainConfig()).keys() - vars(EvalConfig()).keys()):
        raise InputError(
            f"{name} sets {min(for_training)}, so it is a config for training. To score its run, give "
            "--checkpoint the run's folder; the settings come with the weights."
        )
    with errors_about(path):
        return updated(EvalConfig(), values)


def _from_training_flags(words: list[str], config: TrainConfig) -> EvalConfig:
    """Take out of `words` the flags that only `hogwild train` has, so that one command line serves both."""
    training = {flag(name) for name in flattened(config)} - {flag(name) for name in flattened(Flags())}
    training.add("--checkpoint")
    kept: list[str] = []
    taken: list[str] = []
    target = kept
    for word in words:
        if word.startswith("--"):
            target = taken if positive(word) in training else kept
        target.append(word)
    words[:] = kept
    if "--eval-scenes" in taken:
        take(words, "--scenes")
    if "--policy" in words:
        take(taken, "--run-dir")
    return as_eval_config(parse(config, taken, "hogwild train"))


def _default_out(config: EvalConfig) -> Path | None:
    """In the run's eval/ folder where there is one, or else in runs/eval/; None if that is read-only."""
    folder, label = Path("runs"), config.policy or ""
    if config.checkpoint:
        path = config.checkpoint.expanduser().absolute()
        label = "latest" if path.is_dir() else path.stem
        folder = next((run for run in (path, *path.parents[:2]) if (run / "config.toml").is_file()), folder)
    where = Path(config.scenes).name if config.scenes else config.task or "test"
    name = re.sub(r"[^\w.-]", "-", f"{label}-{where}")[:100]
    name += "-" + hashlib.sha256(repr(config).encode()).hexdigest()[:6]  # other settings, another file
    return folder / "eval" / f"{name}.csv" if os.access(folder if folder.exists() else ".", os.W_OK) else None


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Environments print banners when imported, some of them from C."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
