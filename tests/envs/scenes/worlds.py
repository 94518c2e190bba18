"""Gazebo worlds for the tests, written as text."""

from envs.scenes.sample_files import load


def box(size="1 1 1"):
    return f"<box><size>{size}</size></box>"


def cylinder(radius=0.5, length=1):
    return f"<cylinder><radius>{radius}</radius><length>{length}</length></cylinder>"


def sphere(radius=0.5):
    return f"<sphere><radius>{radius}</radius></sphere>"


def pose(numbers, attributes=""):
    """With no rotation, if only a position is given."""
    return f"<pose {attributes}>{numbers}{' 0 0 0' * (len(numbers.split()) == 3)}</pose>"


def link(shape, more="", collision="", name="link"):
    geometry = f"<geometry>{shape}</geometry>"
    return f"<link name='{name}'>{more}<collision name='c'>{collision}{geometry}</collision></link>"


def model(name, *parts, static="true"):
    return f"<model name='{name}'><static>{static}</static>{''.join(parts)}</model>"


def thing(name, shape, at="0 0 0.5", static="true"):
    return model(name, pose(at), link(shape), static=static)


def include(uri, more=""):
    return f"<include><uri>{uri}</uri>{more}</include>"


def room(door_m=0.0, z=1):
    """Walls 2 m high around x = 0 to 6 and y = 0 to 4, with a gap at the east end of the north wall."""
    return "".join(
        [
            thing("south", box("6.4 0.2 2"), f"3 -0.1 {z}"),
            thing("north", box(f"{6 - door_m} 0.2 2"), f"{3 - door_m / 2} 4.1 {z}"),
            thing("west", box("0.2 4.4 2"), f"-0.1 2 {z}"),
            thing("east", box("0.2 4.4 2"), f"6.1 2 {z}"),
        ]
    )


def world(*parts):
    lines = "\n".join(parts)
    return f"<?xml version='1.0'?>\n<sdf version='1.9'>\n<world name='w'>\n{lines}\n</world>\n</sdf>\n"


def load_world(path, *parts):
    path.write_text(world(*parts))
    return load(path)
