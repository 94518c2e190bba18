"""The settings with which a user changes a task's environment."""

from dataclasses import dataclass
from typing import Any

from hogwild.references import names_of, stored_arguments
from hogwild.specs import Offer, not_offered
from hogwild_envs.settings import Condition, Section, setting

_GYMNASIUM = not_offered(Offer.SCENES, "a Gymnasium task (a navigation task has --sim.* settings)")


@dataclass(frozen=True, kw_only=True)
class EnvConfig(Section):
    """How the environment is made, wrapped and read."""

    section = "env"

    kwargs: dict[str, Any] | None = setting(
        None,
        "Arguments for its constructor, as in size=5 mode=hard.",
        needs=_GYMNASIUM,
        to_plain=stored_arguments,
    )
    wrappers: tuple[str, ...] | None = setting(
        None,
        "Wrappers, innermost first, as module:Class or 'module:Class(size=4)'; in navigation, vector ones.",
        to_plain=names_of,
    )
    action_masks: bool = setting(
        True,
        "Obey an action_mask in the observation or the info, or action_masks().",
        shapes_weights=True,
        needs=Condition(
            lambda settings: _GYMNASIUM.holds(settings) or settings["env.wrappers"],
            "a Gymnasium task or --env.wrappers",
        ),
    )
    native_batch: bool = setting(
        True,
        "Train in the id's own vector environment, if it has one with the same spaces, and no wrappers.",
        resumable=True,
        needs=_GYMNASIUM,
    )
    infinity: bool = setting(
        False, "Give the model infinite readings that lie inside the declared space.", needs=_GYMNASIUM
    )
    single_instance: bool | None = setting(
        None,
        "Only one instance can be open at a time; by default, a second is tried to find out.",
        resumable=True,
        needs=_GYMNASIUM,
    )
