"""The collision shapes of a world's models, where its saved <state> leaves them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MAX_NESTING, errors_about
from hogwild_envs.scenes.importers.gazebo.document import name_of, parse_flag, quoted, read_sizes
from hogwild_envs.scenes.importers.gazebo.poses import IDENTITY, Scope, read_pose, relative_to
from hogwild_envs.scenes.importers.gazebo.shapes import Ground, Shape, Unsupported, read_shape
from hogwild_envs.scenes.scene import Floats

MAX_SHAPES = 20_000

_FUEL = r"https?://fuel\.(gazebosim|ignitionrobotics)\.org/[\d.]+/openrobotics/models/"
_STANDARD = re.compile(rf"(model://|{_FUEL})(?P<name>sun|ground(_| |%20)plane)(/(\d+|tip))?/?", re.IGNORECASE)
_NO_STATE = Element("state")


def world_shapes(world: Element) -> list[Shape]:
    """`world` is changed on the way, to hold the models that Gazebo would have once it has loaded it."""
    if sum(len(geometry) for geometry in world.iterfind(".//collision/geometry")) > MAX_SHAPES:
        raise InputError(f"it has more than {MAX_SHAPES:,} collision shapes. Split it into smaller worlds.")
    for state in world.iter("model_state"):
        if any(element.tag in ("pose", "scale") for element in state.iter()):
            raise InputError(
                f"the <model_state> of {quoted(name_of(state))} moves or scales it, which is not read. "
                "Write that in the model itself."
            )
    state = next(iter(world.findall("state")), _NO_STATE)  # Gazebo Classic applies only the first
    _insert_and_delete(world, state)
    _replace_standard_includes(world)
    try:
        return list(_shapes_within(world, Scope(world), IDENTITY, state, (), is_static=False))
    except RecursionError:
        raise InputError("too many poses are relative to one another in a chain. Shorten it.") from None


def _insert_and_delete(world: Element, state: Element) -> None:
    present = {name_of(model) for model in world.findall("model")}
    world.extend([model for model in state.findall("insertions/model") if name_of(model) not in present])
    deleted = {(name.text or "").strip() for name in state.findall("deletions/name")} - {""}
    world[:] = [child for child in world if (name_of(child) or _included_name(child)) not in deleted]


def _included_name(element: Element) -> str:
    return element.findtext("name", "").strip() if element.tag == "include" else ""


def _replace_standard_includes(world: Element) -> None:
    """The sun is a light, and the ground plane is a model that is known without fetching it."""
    for include in list(world.iter("include")):
        if not (match := _STANDARD.fullmatch(include.findtext("uri", "").strip())):
            continue
        if match["name"].lower() == "sun":
            include.tag = "light"
            continue
        include.set("name", _included_name(include) or "ground_plane")
        include.tag = "model"
        collision = SubElement(SubElement(include, "link", name="link"), "collision")
        SubElement(SubElement(collision, "geometry"), "plane")


def _shapes_within(
    parent: Element, scope: Scope, pose: Floats, state: Element, names: tuple[str, ...], *, is_static: bool
) -> Iterator[Shape]:
    """Of all that a world or a model holds, but for its own links. `names` leads to it from the world."""
    yield from _unreadable(parent, names)
    models, states = _named_children(parent, "model"), _states(state, "model")
    if models and len(names) >= MAX_NESTING:
        raise InputError(f"model {quoted(names[0])} is nested over {MAX_NESTING} levels deep. Flatten it.")
    for name, model in models.items():
        label = f"model {quoted('::'.join([*names, name]))}"
        inner, saved = scope.inner(model), states.get(name, _NO_STATE)
        with errors_about(label):
            stays = parse_flag(model.findtext("static", ""), "<static>") or is_static
            placed = pose @ scope.pose(model) if saved is _NO_STATE else _saved_pose(saved)
            shapes = list(_link_shapes(model, inner, placed, saved, label))
        yield from shapes if stays else (_loose(shape, label) for shape in shapes)
        yield from _shapes_within(model, inner, placed, saved, (*names, name), is_static=stays)


def _link_shapes(model: Element, scope: Scope, pose: Floats, state: Element, label: str) -> Iterator[Shape]:
    scale, states = read_sizes(state, "scale", [1, 1, 1]), _states(state, "link")
    for name, link in _named_children(model, "link").items():
        placed = _saved_pose(states[name]) if name in states else pose @ scope.pose(link)
        for collision in link.findall("collision"):
            offset = read_pose(collision)
            if frame := relative_to(collision):
                offset = scope.seen_from(link, frame) @ offset
            for element in collision.findall("geometry/*"):
                if element.tag != "empty" and ":" not in element.tag:
                    yield read_shape(element, placed @ offset, scale, label)


def _loose(shape: Shape, label: str) -> Shape:
    """A shape of a model that is not static. It may fall, so only its top says where it can be."""
    if isinstance(shape, Ground):
        return shape
    subject = f"{shape.cause} and" if isinstance(shape, Unsupported) else label
    return Unsupported(f"{subject} is not static", -math.inf, shape.top_m)


def _unreadable(parent: Element, names: tuple[str, ...]) -> Iterator[Unsupported]:
    owner = f"model {quoted('::'.join(names))}" if names else "the world"
    for include in parent.findall("include"):
        called = f" as {quoted(name)}" if (name := _included_name(include)) else ""
        uri = quoted(include.findtext("uri", "").strip())
        yield Unsupported(f"{owner} includes {uri}{called}, which is never fetched")
    for actor in parent.findall("actor"):
        yield Unsupported(f"{quoted(name_of(actor))} is an actor, which moves")
    for population in parent.findall("population"):
        if any(element.tag in ("collision", "include") for element in population.iter()):
            yield Unsupported(f"{quoted(name_of(population))} is a population, which Gazebo lays out itself")


def _named_children(parent: Element, tag: str) -> dict[str, Element]:
    children = parent.findall(tag)
    named = {name_of(child): child for child in children}
    if len(named) < len(children):
        ((name, count),) = Counter(map(name_of, children)).most_common(1)
        raise InputError(f"{count} {tag}s have the name {quoted(name)}. Give each a name of its own.")
    return named


def _states(state: Element, tag: str) -> dict[str, Element]:
    """By name. Of two with one name, Gazebo Classic keeps the first."""
    return {name_of(child): child for child in reversed(state.findall(tag))}


def _saved_pose(state: Element) -> Floats:
    """It is in the world's frame, even for a link or a nested model."""
    with errors_about("in <state>"):
        if (frame := relative_to(state)) not in ("", "world"):
            raise InputError(f"a pose is relative to {quoted(frame)}. Write it in the world's frame.")
        return read_pose(state)
