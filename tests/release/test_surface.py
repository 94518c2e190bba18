from pathlib import Path

from hogwild.cli.main import COMMANDS
from release.surface import FLAGS, promises


def test_the_public_surface_is_as_pinned():
    pinned, present = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(promises())
    assert not pinned - present, "A released name, argument or flag must keep working"
    assert not present - pinned, "If these are meant to be kept for good, see surface.py"
    assert {command.split()[0] for command in FLAGS} == set(COMMANDS)
