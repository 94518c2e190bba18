"""The public surface, one promise to a line. After a deliberate addition:

python tests/release/surface.py > tests/release/surface.txt
"""

import dataclasses
import inspect
import pkgutil
import typing

import gymnasium
import tyro

import hogwild
from hogwild.cli import concepts, doctor, eqa, export, report, scenes, status
from hogwild.cli.flags import Flags as EvalFlags
from hogwild.cli.main import COMMANDS
from hogwild.cluster.config import ClusterConfig
from hogwild.config.run import flag
from hogwild.registry import ALGORITHMS, TASKS

FLAGS = {
    "train": hogwild.TrainConfig,
    "eval": EvalFlags,
    "concepts": concepts.Flags,
    "doctor": doctor.Flags,
    "eqa build": eqa.Build,
    "eqa convert": eqa.Convert,
    "export": export.Flags,
    "report": report.Flags,
    "status": status.Flags,
    "submit": ClusterConfig,
    **{f"scenes {name}": kind for name, kind in scenes.COMMANDS.items()},
}
# Besides hogwild.__all__: what those return, and what the manual shows in use.
SHOWN = """
    hogwild.agent:Agent.act hogwild.agent:Agent.reset
    hogwild:Rollout.advantages hogwild:Rollout.env_steps
    hogwild:Worker.log hogwild:Worker.progress hogwild:Worker.rollouts hogwild:Worker.stage
    hogwild_envs.categories:CATEGORIES
    hogwild_envs.habitat.environments:on_habitat
    hogwild_envs.scenes.drawing:draw_scene
    hogwild_envs.scenes.episodes:read_episodes hogwild_envs.scenes.episodes:write_episodes
    hogwild_envs.scenes.episodes:in_source_frame hogwild_envs.scenes.episodes:open_split
    hogwild_envs.scenes.generator:generate_house
    hogwild_envs.scenes.importers:import_scenes
    hogwild_envs.scenes.library:open_scenes
    hogwild_envs.scenes.library:SceneLibrary.index hogwild_envs.scenes.library:SceneLibrary.load
    hogwild_envs.scenes.scene:Scene
    hogwild_envs.sim.camera:Camera hogwild_envs.sim.camera:Camera.new_images
    hogwild_envs.sim.camera:Camera.render hogwild_envs.sim.camera:CameraSettings
    hogwild_envs.sim.camera:build_stage hogwild_envs.sim.camera:render_view
    hogwild_envs.tasks.pointnav:BASELINES hogwild_envs.tasks.pointnav:PointNavEpisodes
    hogwild_envs.tasks.pointnav:PointNavVectorEnv hogwild_envs.tasks.pointnav:sample_episodes
    hogwild_envs.tasks.pointnav:PointNavVectorEnv.cache_stats
    hogwild_envs.tasks.pointnav:PointNavVectorEnv.expert_actions
    hogwild_envs.tasks.pointnav:PointNavVectorEnv.scene_names
"""
ATTRIBUTES = {"hogwild:Worker": ("index", "count"), "hogwild.agent:Agent": ("description",)}
READ_FIRST = (
    "train --config",
    "train --trust-code",
    "eval --config",
    "eval --mode",
    "submit --profile",
)  # so in no dataclass
PRIVATE_ARGUMENTS = ("after_load", "left_out", "mesh_stems", "options", "while_loading")


def flags(kind, prefix=""):
    marked = typing.get_type_hints(kind, include_extras=True)
    for name, hint in typing.get_type_hints(kind).items():
        if tyro.conf.Positional in getattr(marked[name], "__metadata__", ()):
            yield name.upper()
        elif dataclasses.is_dataclass(hint):
            yield from flags(hint, f"{prefix}{name}.")
        else:
            literals = [
                part for part in (hint, *typing.get_args(hint)) if typing.get_origin(part) is typing.Literal
            ]
            yield flag(prefix + name)
            yield from (
                f"{flag(prefix + name)} {value}" for part in literals for value in typing.get_args(part)
            )


def parameters(name, thing):
    yield name
    if (
        not callable(thing)
        or thing is hogwild.Worker
        or (isinstance(thing, type) and issubclass(thing, BaseException))
    ):
        return
    for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        optional = "" if parameter.default is parameter.empty else "="
        position = f"{place}: " if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        if parameter.name not in PRIVATE_ARGUMENTS:
            yield f"{name}({position}{stars}{parameter.name}{optional})"


def promises():
    lines = [f"hogwild {command}" for command in COMMANDS]
    lines += [f"hogwild {command} {line}" for command, kind in FLAGS.items() for line in flags(kind)]
    lines += [f"hogwild {line}" for line in READ_FIRST]
    for owner, names in ATTRIBUTES.items():
        assigned = pkgutil.resolve_name(owner).__init__.__code__.co_names
        lines += [f"{owner}.{name}" for name in names if name in assigned]
    lines += [f"hogwild train --algo {algo}" for algo in ALGORITHMS]
    lines += [f"hogwild train --task {task}" for task in TASKS]
    for name in [*(f"hogwild:{name}" for name in hogwild.__all__), *SHOWN.split()]:
        lines += parameters(name, pkgutil.resolve_name(name))
    for name, spec in gymnasium.registry.items():
        if str(spec.entry_point).startswith("hogwild_envs."):
            lines += parameters(name, pkgutil.resolve_name(spec.entry_point))
    return sorted(set(lines))


if __name__ == "__main__":
    print("\n".join(promises()))
