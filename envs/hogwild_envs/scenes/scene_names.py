"""What scenes are called, and how a path in an episode file finds its scene."""

import re
import unicodedata
from collections import Counter, defaultdict

# Habitat's data sets put a second ending before the last: "x.basis.glb", "x.scene_instance.json".
_SCENE_ENDINGS = re.compile(
    r"(?<=.)(\.(glb|gltf|ply|obj|basis|json|scene_instance|stage_config|yaml|yml|(world|sdf)(\.gz)?))+$",
    re.IGNORECASE,
)
_STOREY = re.compile(r"@\d+$")


# ROS's and Replica's default names, which say nothing without their folder.
_GENERIC_NAMES = ("map", "mesh", "mesh_semantic", "scene")


def storey_name(building: str, storey: int) -> str:
    return f"{building}@{storey}"


def member_name(collection: str, position: int) -> str:
    return f"{collection}-{position}"


def building_of(name: str) -> str:
    """A scene's name without its storey."""
    return _STOREY.sub("", name)


def path_parts(path: str) -> list[str]:
    """The folders and the stem of a scene's path from any system."""
    *folders, name = re.split(r"[/\\]", unicodedata.normalize("NFC", path.strip()))
    return [*folders, _SCENE_ENDINGS.sub("", name)]


def name_parts(path: str) -> list[str]:
    """What a file's scene may be named from: its folders and stem, spelt alike on every system."""
    text = unicodedata.normalize("NFC", path.encode(errors="replace").decode())
    *folders, name = text.split("/")[1:]
    stem = re.sub(r"(?<=.)(\.basis)?\.[^.]*$", "", re.sub(r"\.gz$", "", name, flags=re.IGNORECASE))
    own = 0 if stem.lower() not in _GENERIC_NAMES else 2 if folders[-1:] == ["habitat"] else 1
    return [*folders[: max(len(folders) - own, 0)], "/".join([*folders, stem][-1 - own :])]


def is_generic_name(stem: str) -> bool:
    return stem in _GENERIC_NAMES


def unique_names(paths: list[list[str]]) -> list[str]:
    """For each path, the fewest last parts that tell it from the others. Equal paths are numbered."""
    names = [parts[-1] for parts in paths]
    unsettled = list(range(len(paths)))
    depth = 1
    while unsettled:
        sharing = defaultdict(list)
        for index in unsettled:
            names[index] = "/".join(paths[index][-depth:])
            sharing[names[index]].append(index)
        unsettled = [
            index
            for group in sharing.values()
            if len(group) > 1 and any(paths[other] != paths[group[0]] for other in group)
            if any(len(paths[other]) > depth for other in group)
            for index in group
        ]
        depth += 1

    taken = set(names)
    uses: Counter[str] = Counter()
    for index, name in enumerate(names if len(taken) < len(names) else ()):
        uses[name] += 1
        if uses[name] > 1:
            while (numbered := f"{name}-{uses[name]}") in taken:
                uses[name] += 1
            names[index] = numbered
            taken.add(numbered)
    return names
