"""What a run takes from a checkpoint's settings: when it resumes, when it fine-tunes, and when it is scored.

Each field's declaration decides, through `resumable`, `shapes_weights` and `is_input`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from hogwild import registry
from hogwild.config.pretrained import anchored_checkpoint
from hogwild.config.request import Request
from hogwild.config.resolve import resolve, specs_of, without_ignored
from hogwild.config.robot import ROBOT_TASK, check_scoring
from hogwild.config.run import EVAL_SECTIONS, EvalConfig, TrainConfig, fields_of
from hogwild.config.values import Values, overlaid, read_values
from hogwild.references import are_namesakes
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import Section, declared, flag

BUDGET = ("steps", "minutes", "epochs")


def resumed(
    request: Request, stored: TrainConfig, is_same_input: Callable[[str, Any, Any], bool]
) -> TrainConfig:
    """The stored settings, with the changes that were asked for, if a resume allows them.

    `is_same_input(name, old, new)` says whether a setting names the same files at another place.
    """
    own_sections = [*specs_of(stored).algorithm.sections, *registry.loss_sections(stored.losses)]
    fields = {**TrainConfig.fields(), **fields_of(own_sections)}
    free = {name for name, field in fields.items() if field.facts.resumable}
    asked = {name: v for name, v in request.checked_values.items() if name in free or v is not None}
    if all(asked.get(name) is None for name in BUDGET):  # a run always has a budget
        asked = {name: value for name, value in asked.items() if name not in BUDGET}
    if stored.eval_scenes == stored.scenes and asked.get("eval_scenes") in (None, stored.scenes):
        asked["eval_scenes"] = asked.get("scenes", stored.scenes)
    asked["nodes"] = request.config.nodes  # they come from whatever starts the run this time
    changes = {name: value for name, value in asked.items() if value != stored.values.get(name)}
    config = resolve(changes, stored.values)

    before, after = resolve({}, stored.values).values, config.values
    lost_inputs = [name for name in before if fields[name].facts.is_input and name not in after]
    differences = [
        f"{flag(name)} was {before.get(name)} and is now {after.get(name)}"
        for name in [name for name in changes if name not in free] or lost_inputs
        if not are_namesakes(before.get(name), after.get(name))
        and not is_same_input(name, before.get(name), after.get(name))
    ]
    if differences:
        run_dir = request.config.run_dir
        those = "those and --robot" if request.config.robot else "those"
        raise InputError(
            f"{run_dir} holds a run with other settings: {'; '.join(differences)}. To resume it, leave "
            f"{those} out. To start from its weights with the new settings, choose another --run-dir and add "
            f"--checkpoint {run_dir}."
        )
    return config


def with_budget_settled(
    request: Request, config: TrainConfig, stored: TrainConfig, *, env_steps: int, seconds: float
) -> tuple[TrainConfig, float | None]:
    """A resumed config with its budget, and the minutes at which it is to pause, if any."""
    steps_spent = stored.steps is not None and env_steps >= stored.steps
    minutes_spent = stored.minutes is not None and seconds >= 60 * stored.minutes
    new_steps = config.epochs is not None or config.steps != stored.steps
    new_minutes = config.minutes != stored.minutes
    # A limit that has been reached gives way to a larger one of the other kind.
    if steps_spent and new_minutes and 60 * (config.minutes or 0) > seconds and "steps" not in request.values:
        return dataclasses.replace(config, steps=None), None
    if (
        minutes_spent
        and new_steps
        and (config.epochs or (config.steps or 0) > env_steps)
        and "minutes" not in request.values
    ):
        return dataclasses.replace(config, minutes=None), None
    if new_minutes and stored.minutes is None and not new_steps:
        return dataclasses.replace(config, minutes=None), config.minutes
    return config, None


def fine_tuning(request: Request, trained: TrainConfig) -> TrainConfig:
    """A run from a checkpoint keeps what shapes its weights, and on the same task, the task's settings."""
    given = {name: value for name, value in request.checked_values.items() if value is not None}
    if trained.task == ROBOT_TASK:  # a checkpoint brings its robot
        given.setdefault("task", ROBOT_TASK)
    task, algorithm = specs_of(trained)
    sections: list[type[Section]] = [TrainConfig, *registry.run_sections()]
    shaping = [field for field in fields_of(algorithm.sections).values() if field.facts.shapes_weights]
    has_own_network = algorithm.models or shaping  # which no other algorithm can train
    if has_own_network and given.get("algo") in (None, trained.algo):
        given["algo"] = trained.algo
        sections += algorithm.sections
    fields = fields_of(sections)
    inherited = {n: v for n, v in trained.values.items() if n in fields and fields[n].facts.shapes_weights}
    if registry.task_spec(given.get("task", TrainConfig.task)) is task:
        fields = fields_of(task.sections)
        inherited |= {n: v for n, v in _task_values(trained, given).items() if not fields[n].facts.is_input}
    else:
        inherited = {name: value for name, value in inherited.items() if name not in ("sensors", "robot")}
    return resolve(given, inherited)


def for_scoring(config: EvalConfig, trained: TrainConfig) -> TrainConfig:
    """The settings from which a task and a model are built to be scored."""
    trained = trained.without_losses()
    given = {n: v for n, v in config.values.items() if n in ("task", "robot", "sensors") or "." in n}
    if config.task in (None, trained.task):
        inherited = trained.values | _task_values(trained, given)
        given = {name: value for name, value in given.items() if value != trained.values.get(name)}
    else:
        task, algorithm = specs_of(trained)
        same_kind = task.sections if registry.task_spec(config.task or "") is task else ()
        kept = {"algo", "model", *fields_of([*registry.run_sections(), *algorithm.sections, *same_kind])}
        inherited = {name: value for name, value in trained.values.items() if name in kept}
    # The episode files of habitat-sim were for the run's own scenes.
    inherited = {name: value for name, value in inherited.items() if not name.startswith("habitat.")}
    how = ("backend", "num_processes", "eval_max_steps", "hang_seconds")
    settings = resolve(given, inherited | {name: config.values.get(name) for name in how})
    check_scoring(given, settings.values)
    return settings


def as_eval_config(request: Request) -> EvalConfig:
    """`--mode eval` scores `checkpoint` or else the run folder, on `eval_scenes` or else `scenes`."""
    config = without_ignored(request).config
    values = config.values
    shared = {name: values[name] for name in values if name.partition(".")[0] in EVAL_SECTIONS}
    return EvalConfig(
        checkpoint=config.run_dir if _is_its_starting_point(config) else config.checkpoint or config.run_dir,
        task=None if config.task == TrainConfig.task else config.task,
        robot=config.robot,
        sensors=config.sensors,
        backend=config.backend,
        scenes=config.eval_scenes or config.scenes,
        episodes=values.get("habitat.val_episodes") or config.eval_episodes,
        seed=config.seed,
        num_processes=config.num_processes,
        eval_max_steps=config.eval_max_steps,
        hang_seconds=config.hang_seconds,
        section_values=shared,
    )


def _task_values(trained: TrainConfig, given: Values) -> dict[str, Any]:
    """The settings of the checkpoint's task. Those that were derived from others follow what is given."""
    values: dict[str, Any] = {}
    given = {name: value for name, value in overlaid(trained.values, given).items() if name in given}
    for kind in registry.task_spec(trained.task).sections:
        changes = {n: given[f.name] for n, f in declared(kind).items() if given.get(f.name) is not None}
        values |= trained.get(kind).changed(**changes).values
    return {name: value for name, value in values.items() if name in trained.values}


def _is_its_starting_point(config: TrainConfig) -> bool:
    """In the command line of a fine-tuning run, `checkpoint` is where it began, and not what to score."""
    if config.checkpoint is None or config.run_dir is None:
        return False
    stored = absolute_path(config.run_dir) / "config.toml"
    start = str(anchored_checkpoint(config.checkpoint))
    return stored.is_file() and read_values(stored).get("checkpoint") == start
