"""The scenes and other files that a run reads. Its checkpoints know them by content, so they may move.

The readers of scene files are imported on use, so that a run in generated houses does not wait for them.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.config.values import Values
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.scenes.library import GENERATED_PREFIX
from hogwild_envs.settings import flag

log = logging.getLogger("hogwild")

SCENES = ("scenes", "eval_scenes")
INPUTS = [name for name, field in TrainConfig.fields().items() if field.facts.is_input]


def input_digests(values: Values) -> dict[str, str]:
    """By setting, for those that name files that are there."""
    by_path = {str(values.get(name)): name for name in INPUTS if values.get(name)}  # each is read once
    digests = {path: _digest_of(name, path) for path, name in by_path.items()}
    return {name: found for name in INPUTS if (found := digests.get(str(values.get(name))))}


def is_same_input(stored: Mapping[str, str], name: str, old: Any, new: Any) -> bool:
    """`stored` is from `input_digests`."""
    if name == "checkpoint":  # where the run began, which is not read again
        return old is not None and not Path(old).exists() and Path(old).name == Path(new).name
    if name not in INPUTS or old is None or _is_generated(old) or _is_generated(new):
        return False
    if (found := _digest_of(name, str(new))) is None:
        return False
    if known := stored.get(name) or _digest_of(name, str(old)):
        return found == known
    log.warning("%s is gone, and the run kept no digest of it; %s is taken to be the same", old, new)
    return True


def check_inputs(values: Values, stored: Mapping[str, str], found: Mapping[str, str]) -> None:
    """For a run that resumes. Both mappings are from `input_digests`."""
    for name in INPUTS:
        path, needed = values.get(name), name != "eval_scenes" or values["mode"] != "train"
        if path and needed and not _is_generated(path) and not Path(path).exists():
            raise InputError(
                f"The run's {flag(name)} is no longer at {path}. Give {flag(name)} its new place."
            )
        if stored.get(name, found.get(name)) != found.get(name):
            log.warning("The content of %s %s has changed since the run last read it", flag(name), path)


def origin_of(
    scenes: str | None,
    episode_file: Path | None,
    scored: TrainConfig,
    trained: TrainConfig | None,
    digests: Mapping[str, str],
) -> dict[str, Any]:
    """What every set of scores says of where it is from. A task without scenes gives its own name.

    `scored` has the settings under which the episodes are played.
    """
    if scenes is None:
        return {"scenes": scored.task, "seen_in_training": None}
    seen = trained and _were_trained_on(scenes, trained.scenes, digests)
    origin = {"scenes": scenes, "seen_in_training": seen, "sliding": scored.values.get("sim.sliding")}
    if episode_file is None:
        return origin
    if (
        seen
        and trained
        and (train_file := _first_given(trained.values, "habitat.train_episodes", "eqa.train_file"))
    ):
        seen = absolute_path(episode_file) == train_file or None  # splits often share a folder of scenes
    return origin | {"seen_in_training": seen, "episode_file": str(episode_file)}


def validation_origin(settings: Mapping[str, Any], digests: Mapping[str, str]) -> dict[str, Any]:
    """`origin_of` the evaluator's scores, from a run's plain settings."""
    config = TrainConfig(**settings)
    if config.values.get("imitation.overfit"):  # it is scored on the walks that it learns
        return origin_of(config.scenes, None, config, config, digests)
    file = _first_given(config.values, "habitat.val_episodes", "eqa.eval_file")
    return origin_of(config.eval_scenes, file, config, config, digests)


def _first_given(values: Values, *names: str) -> Path | None:
    return next(filter(None, map(values.get, names)), None)


def _were_trained_on(scenes: str, training_scenes: str | None, digests: Mapping[str, str]) -> bool | None:
    """Whether a run trained in any of these scenes. None if that cannot be told from its settings."""
    if training_scenes is None:
        return False
    if scenes == training_scenes:
        return True
    if _is_generated(scenes) and _is_generated(training_scenes):
        return scenes.split(":")[1] == training_scenes.split(":")[1]
    from hogwild_envs.scenes.pack import is_pack_file

    ours, theirs = _files_of(scenes), _files_of(training_scenes)
    if ours & theirs or ("scenes" in digests and digests["scenes"] == _digest_of("scenes", scenes)):
        return True
    is_gone = not theirs and not _is_generated(training_scenes)
    return None if is_gone or any(map(is_pack_file, ours | theirs)) else False  # a pack may hold any scenes


def _is_generated(source: Any) -> bool:
    return str(source).startswith(GENERATED_PREFIX)


def _files_of(source: str) -> set[Path]:
    from hogwild_envs.scenes.discovery import scene_files

    with suppress(InputError):
        return set() if _is_generated(source) else {path.resolve() for path in scene_files(source)}
    return set()


def _digest_of(name: str, source: str) -> str | None:
    if _is_generated(source) or not Path(source).expanduser().exists():
        return None
    from hogwild_envs.scenes.discovery import content_digest, scene_files
    from hogwild_envs.scenes.importers import with_referenced_files

    with suppress(InputError, OSError):
        return content_digest(
            with_referenced_files(scene_files(source)) if name in SCENES else [Path(source)]
        )
    return None
