"""What an algorithm or a task says about itself. `registry` names one spec for each.

A spec holds import strings in place of code that needs torch, so that `--help` can read it quickly.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hogwild_envs.settings import Condition, Section

Code = str | Callable[..., Any]  # the thing itself, or "module:name"


class Offer(Enum):
    """What a task may offer and an algorithm may need. Each value is what is said of a task without it."""

    ENVIRONMENT = "it has no environment, and trains your --model module:Class by your --algo module:function"
    SCENES = "it is not set in buildings"
    GOAL = "it has no goal to reach"
    EXPERT = "it has no expert to imitate"
    DEMONSTRATIONS = "it has no stored demonstrations"
    FEATURES = "only its own networks can read its observations, and this algorithm brings another"
    DISCRETE_ACTIONS = "this algorithm chooses one of a few actions"
    CONTINUOUS_ACTIONS = "this algorithm needs continuous actions"
    MARKOV_REWARDS = "what a step earns depends on the whole past, which this algorithm's model does not see"


def offered(offer: Offer, wording: str) -> Condition:
    return Condition(lambda settings: offer in settings["offers"], wording)


def not_offered(offer: Offer, wording: str) -> Condition:
    return Condition(lambda settings: offer not in settings["offers"], wording)


NAVIGATION = offered(Offer.SCENES, "a navigation task")


@dataclass(frozen=True)
class Preset:
    """Tuned values that take the place of declared defaults. Later presets override earlier ones."""

    keys: tuple[str | Offer | Condition, ...]
    values: Mapping[str, Any]

    def applies(self, task_name: str, settings: Mapping[str, Any]) -> bool:
        return not self.keys or any(
            key.holds(settings)
            if isinstance(key, Condition)
            else key in (task_name, settings["task"], *settings["offers"])
            for key in self.keys
        )


def preset(*keys: str | Offer | Condition, **values: Any) -> Preset:
    """Applies to a task that has one of `keys` as its name, its id or an offer; with no keys, to all.

    A section's values come as a dict. A value may be a function of all the other settings.
    """
    return Preset(keys, values)


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    build: Code  # from a resolved `TrainConfig` to a `Task`
    offers: frozenset[Offer]
    sections: tuple[type[Section], ...] = ()
    also_reads: tuple[str, ...] = ()  # settings in an algorithm's section, by dotted name
    presets: tuple[Preset, ...] = ()
    # From a `TrainConfig` to the settings that it ignores, each with what it lacks to have an effect.
    unused_settings: Code | None = None


@dataclass(frozen=True, kw_only=True)
class AlgorithmSpec:
    build_model: Code  # from a `BuildContext` to all that a checkpoint holds; it reads no scene
    build: Code  # from a `BuildContext` and a function that makes that model, to an `Algorithm`
    sections: tuple[type[Section], ...]
    needs: tuple[Offer, ...] = (Offer.ENVIRONMENT,)
    presets: tuple[Preset, ...] = ()  # they override the task's
    models: tuple[str, ...] = ()  # the names of its own networks; with none, it trains any actor-critic
    # When it reads a setting or a section, where that differs from what the setting declares.
    reads_when: Mapping[str, Condition] = field(default_factory=dict)
    acts_on_values: bool = False  # so its likeliest action is its best, and it need not sample
    look_ahead: Mapping[str, float] = field(default_factory=dict)  # by task, where it was measured to help

    def unmet_need(self, task: TaskSpec) -> Offer | None:
        return next((need for need in self.needs if need not in task.offers), None)
