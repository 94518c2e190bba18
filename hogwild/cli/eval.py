"""`hogwild eval`, and `hogwild train --mode eval`."""

import dataclasses
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.cli.flags import parse_values, split_flags, take, trust_code_flag
from hogwild.cli.importing import importing
from hogwild.config.inherit import as_eval_config
from hogwild.config.request import Request
from hogwild.config.robot import with_profile
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.config.values import flatten, read_values
from hogwild.errors import RunError
from hogwild.evaluation.wording import origin_text, remarks
from hogwild.processes.forkserver import start_server
from hogwild.processes.reaper import reaping_subprocesses
from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about
from hogwild_envs.settings import Field, Section, declared, setting

NAME_WIDTH, CURVE_COLUMNS = 22, 5


DESCRIPTION = (
    "Score a checkpoint or a scripted baseline. --config FILE reads settings from TOML. "
    "The flags with a dot, such as --sim.sliding, change the settings that are stored in the checkpoint."
)


@dataclass(frozen=True, kw_only=True)
class EvalFlags(Section):
    """Those that are not settings of an `EvalConfig`."""

    json: bool = setting(False, "Print one JSON object, and nothing else, on standard output.")
    watch: Path | None = setting(
        None, "Follow this run folder: score each new checkpoint, by default on its validation episodes."
    )
    patience_minutes: float = setting(
        60.0, "How long --watch waits for a run that has not started, has died, or may be requeued.", ge=0
    )
    trust_code: bool = trust_code_flag()


def fields() -> dict[str, Field]:
    """A section's defaults are the checkpoint's, so the help shows none."""
    settings = {
        name: dataclasses.replace(field, default=None) if "." in name else field
        for name, field in EvalConfig.fields().items()
    }
    return declared(EvalFlags) | settings


def read_eval_flags(
    arguments: list[str], training: Request | None = None, training_fields: Sequence[Field] = ()
) -> tuple[EvalFlags, EvalConfig]:
    """With `training`, the flags of `hogwild train` are read too, so that one command line serves both."""
    words = split_flags(arguments)
    if not training and take(words, "--mode") not in (None, "eval"):
        raise InputError("`hogwild eval` is --mode eval; for another mode, use `hogwild train`.")
    file = None if training else take(words, "--config")
    known = {field.name: field for field in training_fields} | fields()
    given = parse_values(known.values(), words, "hogwild eval", DESCRIPTION)
    flags = EvalFlags(**{name: given.pop(name) for name in declared(EvalFlags) if name in given})
    values = (
        _from_training(training, given)
        if training
        else Request().overridden(_from_file(file)).overridden(given).values
    )
    return flags, EvalConfig.of(values)


def main(
    arguments: list[str], training: Request | None = None, training_fields: Sequence[Field] = ()
) -> None:
    flags, config = read_eval_flags(arguments, training, training_fields)
    with printing_rescued_scores(as_json=flags.json), stdout_to_stderr(), ExitStack() as stack:
        if config.num_processes == 0:
            stack.enter_context(reaping_subprocesses())
        else:
            start_server()

        with importing():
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
    print(json.dumps(scores) if flags.json else scores_table(scores))


@contextmanager
def printing_rescued_scores(*, as_json: bool) -> Iterator[None]:
    """Scores that were computed are printed, even though the command then fails."""
    try:
        yield
    except RunError as error:
        if error.scores:
            print(json.dumps(error.scores) if as_json else scores_table(error.scores), flush=True)
        raise


def scores_table(scores: dict[str, Any]) -> str:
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


def _from_file(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    path = Path(name).expanduser()
    values = flatten(read_values(path))
    if for_training := values.keys() & (TrainConfig.fields().keys() - EvalConfig.fields().keys()):
        raise InputError(
            f"{name} sets {min(for_training)}, so it is a config for training. To score its run, give "
            "--checkpoint the run's folder; the settings come with the weights."
        )
    with errors_about(path):
        EvalConfig.of(values)
    return values


def _from_training(training: Request, given: dict[str, Any]) -> dict[str, Any]:
    own = {name: v for name, v in given.items() if name in EvalConfig.fields() and name != "checkpoint"}
    rest = {name: value for name, value in given.items() if name not in own}
    if "eval_scenes" in rest:
        own.pop("scenes", None)
    if "policy" in own:
        rest.pop("run_dir", None)
    trained = as_eval_config(training.overridden(rest)).values
    return trained | with_profile(own, trained)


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
def stdout_to_stderr() -> Iterator[None]:
    """Environments print banners when imported, some of them from C."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
