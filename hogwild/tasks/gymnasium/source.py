"""What --task names, with its arguments and wrappers: all that a child needs to make the environment."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from hogwild.imports import import_user_module
from hogwild.references import find, is_tagged
from hogwild.tasks.gymnasium.batch import EnvBatch
from hogwild.tasks.gymnasium.masks import with_masks
from hogwild.tasks.wrappers import Wrapper, explaining_arguments, wrapped
from hogwild_envs.errors import InputError, import_extra, suggest

EXTRAS = {"box2d": "Box2D", "mujoco": "mujoco"}  # each is also a package of gymnasium.envs, and has an engine

Maker = EnvSpec | Callable[..., Any]


@dataclass(frozen=True)
class EnvSource:
    name: str
    maker: Maker
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    masks: bool = True

    @property
    def step_limit(self) -> int | None:
        """The one that it is registered or made with."""
        if not isinstance(self.maker, EnvSpec):
            return None
        limit = self.kwargs.get("max_episode_steps") or self.maker.max_episode_steps
        return limit if limit and limit > 0 else None

    def batch(self, count: int, heartbeat: Callable[[], None]) -> VectorEnv:
        """Its observation space is settled by its first reset."""
        if isinstance(self.maker, EnvSpec) and self.maker.entry_point is None:
            with self._explaining_arguments():
                envs = gymnasium.make_vec(self.maker, count, "vector_entry_point", **self.kwargs)
            envs = wrapped(envs, self.wrappers)
        else:
            envs = EnvBatch(self._make, count, heartbeat)
        return with_masks(envs) if self.masks else envs

    def native(self) -> "EnvSource | None":
        """The same id as one vector environment, if it has both kinds. Wrappers are for the single one."""
        spec = self.maker
        if not (isinstance(spec, EnvSpec) and spec.entry_point and spec.vector_entry_point):
            return None
        if self.wrappers or spec.additional_wrappers:
            return None
        if (self.kwargs.get("max_episode_steps", 1) or 0) <= 0:
            return None  # -1 and None have a meaning for `gymnasium.make` alone
        return replace(self, maker=replace(spec, entry_point=None))

    def for_filming(self) -> "EnvSource":
        """A function that takes no render_mode may have set one itself."""
        if not isinstance(self.maker, EnvSpec):
            try:
                inspect.signature(self.maker).bind_partial(render_mode=None)
            except TypeError:
                return self
        return replace(self, kwargs=self.kwargs | {"render_mode": "rgb_array"})

    def _make(self) -> gymnasium.Env:
        with self._explaining_arguments():
            if isinstance(self.maker, EnvSpec):
                env = gymnasium.make(self.maker, disable_env_checker=True, **self.kwargs)
            else:
                env = self.maker(**self.kwargs)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"Expected {self.name} to make one gymnasium.Env, but got {env!r:.80}.")
        return wrapped(env, self.wrappers)

    def _explaining_arguments(self) -> Any:
        return explaining_arguments(f"--task {self.name}", "Give its arguments as --env.kwargs name=value.")


def look_up(task: str) -> Maker:
    """This runs in the parent, which knows the ids that a script or a notebook has registered."""
    if is_tagged(task) or "(" in task:  # no id has arguments
        return _own_maker(task)
    module, _, name = task.rpartition(":")
    if module:
        import_user_module(module, f"--task {task}")
    versions = [
        spec for spec in gymnasium.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])
    ]
    # A user's own Pendulum is not Gymnasium's.
    has_own = callable(getattr(sys.modules.get(module), name, None))
    if has_own and not any(_comes_from(module, spec) for spec in versions):
        return _own_maker(task)
    if not versions:
        hint = suggest(name, ["pointnav", *gymnasium.registry])
        if not hint.startswith("Did"):  # the whole registry is too long to list
            hint = "Use pointnav or a Gymnasium id."
        raise InputError(
            f"There is no task {name!r}. {hint} "
            f"If a module registers it, name that too: --task my_module:{name}."
        )
    spec = max(versions, key=lambda spec: spec.version or 0)
    for entry_name in ("entry_point", "vector_entry_point"):  # a child has another __main__
        if isinstance(entry := getattr(spec, entry_name), str) and entry.startswith("__main__:"):
            spec = replace(spec, **{entry_name: load_env_creator(entry)})  # type: ignore[arg-type]
    for extra, engine in EXTRAS.items():
        if str(spec.entry_point).startswith(package := f"gymnasium.envs.{extra}"):
            for needed in (engine, package):
                import_extra(needed, extra=extra, needed_for=f"--task {task}")
    return spec


def _own_maker(task: str) -> Maker:
    return find(task, "--task", gymnasium.Env, "environment class, or function of your own,")


def _comes_from(module: str, spec: EnvSpec) -> bool:
    entry = spec.entry_point or spec.vector_entry_point
    home = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return home.partition(".")[0] == module.partition(".")[0]
