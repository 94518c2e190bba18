"""The single-dash flags of EmbodiedQA's train_nav.py, as ours."""

import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path

from hogwild_envs.errors import InputError, suggest

log = logging.getLogger("hogwild")

RENAMED = {
    "mode": "--mode",
    "model_type": "--model",
    "train_h5": "--eqa.train-file",
    "data_json": "--eqa.data-json",
    "vocab_json": "--eqa.vocab-json",
    "max_episode_length": "--sim.max-steps",
    "batch_size": "--imitation.batch-size",
    "learning_rate": "--lr",
    "max_epochs": "--epochs",
    "num_processes": "--num-processes",
    "max_threads_per_gpu": "--imitation.window",
    "checkpoint_path": "--checkpoint",
    "max_controller_actions": "--eqa.max-controller-actions",
    "max_actions": "--imitation.max-actions",
}
SWITCHES = {"cache": ["--imitation.cache"], "overfit": ["--imitation.overfit", "20"], "log": []}
COMBINED = ("val_h5", "test_h5", "eval_split", "curriculum", "checkpoint_dir", "identifier")
IGNORED = {
    "target_obj_conn_map_dir": "distances are exact, and need no maps",
    "map_resolution": "distances are exact, and need no maps",
    "print_every": "see --log-seconds",
    "eval_every": "see --eval-seconds",
    "save_every": "see --save-seconds and --save-steps",
    "log_dir": "logs are in the run folder",
}
OF_IMITATION = {
    "batch_size",
    "max_epochs",
    "max_threads_per_gpu",
    "cache",
    "curriculum",
    "max_controller_actions",
}
KNOWN = (*RENAMED, *SWITCHES, *COMBINED, *IGNORED)
SPLITS = ("train", "val", "test")

_FLAG = re.compile(r"-([a-z]\w{2,})(?:=(.*))?", re.DOTALL)


def translated(arguments: Sequence[str]) -> list[str]:
    """Any such flag implies --task eqa. Our own flags come last, so they win."""
    given, ours = _separate(arguments)
    if not given:
        return ours
    words = ["--task", "eqa", *(["--algo", "imitation"] if given.keys() & OF_IMITATION else [])]
    for name, value in given.items():
        words += [RENAMED[name], value] if name in RENAMED else SWITCHES.get(name, [])
        if name in IGNORED:
            log.warning("-%s has no effect: %s", name, IGNORED[name])
    if "curriculum" in given:
        if not given["curriculum"].isdecimal():
            raise InputError(f"-curriculum is {given['curriculum']!r}; set it to 0 or 1.")
        words += ["--imitation.curriculum", str(bool(int(given["curriculum"])))]
    if given.keys() & {"checkpoint_dir", "identifier"} and given.get("mode") != "eval":
        name = f"{time.strftime('%m_%d_%H%M%S')}_{given.get('identifier', 'eqa')}"
        words += ["--run-dir", str(Path(given.get("checkpoint_dir", "runs"), name))]
    return [*words, *_held_out(given, ours), *ours]


def _separate(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    given, ours, waiting = {}, [], iter(arguments)
    for word in waiting:
        if not (match := _FLAG.fullmatch(word)):
            ours.append(word)
            continue
        name, value = match.groups()
        if name not in KNOWN:
            advice = suggest(f"-{name}", (f"-{known}" for known in KNOWN))
            raise InputError(f"The original has no flag -{name}, and ours begin with two dashes. {advice}")
        if value is None:
            value = "" if name in SWITCHES else next(waiting, "--")
        if value.startswith("--") or _FLAG.fullmatch(value):
            raise InputError(f"-{name} needs a value.")
        given[name] = value
    return given, ours


def _held_out(given: dict[str, str], ours: list[str]) -> list[str]:
    """The file of -eval_split, or without one, that split of the generated houses."""
    split, only_scores = given.get("eval_split", "val"), given.get("mode") == "eval"
    if split not in SPLITS:
        raise InputError(f"There is no -eval_split {split!r}. {suggest(split, SPLITS)}")
    if path := given.get(f"{split}_h5"):
        return ["--episodes" if only_scores else "--eqa.eval-file", path]
    if only_scores and any(word.startswith("--scenes") for word in ours):
        return []
    return ["--eval-scenes", f"generated:{split}"]
