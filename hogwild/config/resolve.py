"""From the settings that were given to all that a run uses.

Declared defaults, the task's presets, the algorithm's presets, what a checkpoint passes on and what the
user gave are merged as plain values, in that order, and validated once. Then one rule applies to every
setting that would have no effect: if the user gave it, it is refused, and otherwise it is passed over.
"""

import dataclasses
import logging
from typing import Any, NamedTuple

from hogwild import registry
from hogwild.config.request import Request
from hogwild.config.run import TrainConfig, fields_of, unknown_setting
from hogwild.config.values import Values, flatten, overlaid
from hogwild.specs import AlgorithmSpec, Offer, TaskSpec
from hogwild_envs.errors import InputError, either
from hogwild_envs.settings import Condition, declared, flag

log = logging.getLogger("hogwild")

DEFAULT_ALGORITHM = "a3c"


class Specs(NamedTuple):
    task: TaskSpec
    algorithm: AlgorithmSpec


def resolve(given: Values, inherited: Values | None = None) -> TrainConfig:
    """A config with a value for each setting that has an effect. `inherited` is from a checkpoint."""
    merged = MergedSettings(given, inherited or {})
    merged.check_fit()
    config = merged.validated()
    ignored = merged.ignored(config)
    for name, value in given.items():
        # A `TrainConfig` holds the defaults of its own fields, whether or not anyone gave them.
        if name in ignored and value not in (None, TrainConfig().values.get(name)):
            raise InputError(f"{flag(name)} has no effect {ignored[name]}")
    kept = {name: v for name, v in config.values.items() if name not in ignored or merged.was_chosen(name)}
    return TrainConfig.of(kept)


def with_defaults(stored: TrainConfig) -> TrainConfig:
    """Resolve a config that a run stored, to score it. Older ones hold settings that have no effect."""
    return resolve({}, stored.without_losses().values)


def without_ignored(request: Request) -> Request:
    """A stored config may hold settings that have no effect in this run. They are not the user's fault."""
    if not request.stored:
        return request
    values = request.checked_values
    merged = MergedSettings({"algo": values.get("algo")}, values)
    merged.check_fit()
    dropped, fields = request.stored.intersection(merged.ignored(merged.validated())), TrainConfig.fields()
    if changed := [name for name in dropped if name not in fields or values[name] != fields[name].default]:
        log.info("These have no effect here, and are left out: %s", " ".join(map(flag, sorted(changed))))
    values = {name: value for name, value in values.items() if name not in dropped}
    return dataclasses.replace(request, values=values, stored=frozenset())


def specs_of(config: TrainConfig) -> Specs:
    """Of a config that was resolved, in this run or an earlier one."""
    task = registry.task_spec(config.task)
    # Scoring must not import a user's generator function, which has no settings of its own.
    general = {*fields_of([*registry.run_sections(), *task.sections]), *task.also_reads}
    has_settings = not general.issuperset(config.section_values)
    return Specs(task, registry.algorithm_spec(config.algo or DEFAULT_ALGORITHM, may_import=has_settings))


class MergedSettings:
    """All the layers of settings as one, not yet validated. `--help` shows its `values`."""

    def __init__(self, given: Values, inherited: Values) -> None:
        asked = TrainConfig.of({name: v for name, v in overlaid(inherited, given).items() if v is not None})
        self._asked, self._task_name = asked.values, registry.task_name(asked.task)
        self._from_presets: dict[str, Any] = {"algo": DEFAULT_ALGORITHM}

        # The task comes first, as its presets may choose the algorithm.
        self.task = registry.task_spec(asked.task)
        self.fields = fields_of([TrainConfig, *registry.run_sections(), *self.task.sections])
        self._apply_presets(self.task)

        algo = self._settings["algo"]
        self.algorithm = (
            registry.algorithm_spec(algo)
            if given.get("algo")
            else specs_of(asked.changed(algo=algo)).algorithm
        )
        self.sections = [*self.task.sections, *registry.run_sections(), *self.algorithm.sections]
        self.sections += registry.loss_sections(self._asked.get("losses"))
        self.fields |= fields_of(self.sections) | {n: TrainConfig.fields()[n] for n in self.task.also_reads}
        self._apply_presets(self.algorithm)

        # An algorithm's presets may choose the body, and so change which of the task's apply.
        body = {name: value for name, value in self._from_presets.items() if name == "sim.control"}
        self._from_presets = {"algo": DEFAULT_ALGORITHM, **body}
        self._apply_presets(self.task)
        self._apply_presets(self.algorithm)

        known = {**TrainConfig.fields(), **self.fields}
        for name, value in self._settings.items():
            if name not in known and name != "offers":
                raise unknown_setting(name, value, known)

    @property
    def values(self) -> dict[str, Any]:
        settings = self._settings
        values = {name: settings[name] for name in self.fields}
        if "minutes" in self._asked:  # then the tuned number of steps is no limit
            values["steps"] = self._asked.get("steps")
        return {name: value(settings) if callable(value) else value for name, value in values.items()}

    def check_fit(self) -> None:
        if (need := self.algorithm.unmet_need(self.task)) is None:
            return
        algo, task = self._settings["algo"], self._settings["task"]
        algorithms = [n for n in registry.ALGORITHMS if not registry.algorithm_spec(n).unmet_need(self.task)]
        tasks = [n for n, spec in _task_specs().items() if not self.algorithm.unmet_need(spec)]
        others = f"--algo {either(algorithms)}; or for {algo}, " if algorithms else ""
        raise InputError(
            f"--algo {algo} cannot train {task}: {need.value}. Choose {others}--task {either(tasks)}."
        )

    def validated(self) -> TrainConfig:
        values = self.values
        for kind in self.sections:
            values |= kind(**{name: values[field.name] for name, field in declared(kind).items()}).values
        return TrainConfig.of(values)

    def ignored(self, config: TrainConfig) -> dict[str, str]:
        """The settings that have no effect, each with the reason and the cure."""
        lacking = self.unused_by_task(config) | self.unmet_conditions(config.values)
        reasons = {name: f"without {wording}. Leave it out." for name, wording in lacking.items()}
        return reasons | {
            name: self._reason_for_foreign(name) for name in self._asked if name not in self.fields
        }

    def was_chosen(self, name: str) -> bool:
        """Whether someone once chose a value that is ignored now.

        A run keeps it: a later resume may use it again, and an old run's random draws may depend on it.
        """
        field = self.fields.get(name)
        if field is None or field.facts.is_input or name not in self._asked:
            return False
        return self._asked[name] != self._from_presets.get(name, field.default)

    def unused_by_task(self, config: TrainConfig) -> dict[str, str]:
        return registry.load(self.task.unused_settings)(config) if self.task.unused_settings else {}

    def unmet_conditions(self, values: Values) -> dict[str, str]:
        settings = dict.fromkeys(self.fields) | dict(values) | {"offers": self.task.offers}
        conditions = {name: self._condition(name) for name in self.fields}
        return {name: one.wording for name, one in conditions.items() if one and not one.holds(settings)}

    @property
    def _settings(self) -> dict[str, Any]:
        """What presets' conditions see."""
        defaults = {name: field.default for name, field in self.fields.items()}
        return defaults | self._from_presets | self._asked | {"offers": self.task.offers}

    def _apply_presets(self, spec: TaskSpec | AlgorithmSpec) -> None:
        for preset in spec.presets:
            if preset.applies(self._task_name, self._settings):
                self._from_presets |= flatten(preset.values)

    def _condition(self, name: str) -> Condition | None:
        if name in self.task.also_reads:
            return None
        section, reads_when = name.rpartition(".")[0], self.algorithm.reads_when
        of_section = next((k.needs for k in self.sections if name in fields_of([k])), None)
        return reads_when.get(name) or reads_when.get(section) or self.fields[name].facts.needs or of_section

    def _reason_for_foreign(self, name: str) -> str:
        """For a setting in the section of another task or algorithm."""
        algorithms = {algo: registry.algorithm_spec(algo) for algo in registry.ALGORITHMS}
        for option, specs in (("task", _task_specs()), ("algo", algorithms)):
            if readers := [key for key, spec in specs.items() if name in fields_of(spec.sections)]:
                chosen = self._settings[option]
                return f"with --{option} {chosen}. Leave it out, or choose --{option} {either(readers)}."
        raise AssertionError(f"No spec has the setting {name}")


def navigates(task: str) -> bool:
    return Offer.SCENES in registry.task_spec(task).offers


def _task_specs() -> dict[str, TaskSpec]:
    """By the words that a message uses for each."""
    words = {"gymnasium": "a Gymnasium id", "atari": "an Atari game"}
    return {words.get(name, name): registry.load(spec) for name, spec in registry.TASKS.items()}
