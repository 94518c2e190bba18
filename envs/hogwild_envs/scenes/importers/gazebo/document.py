"""An SDF file as a tree of elements, and the numbers and flags in them."""

import re
import reprlib
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, as_number
from hogwild_envs.scenes.importers.outline import MAX_COORDINATE_M

MAX_BYTES = 32 * MEGABYTE
MAX_TAGS = 2_000_000

# Gazebo's parser allows "--" within a comment, and a declaration that does not come first. Unclosed ones
# match too, which keeps the scan linear.
_SKIPPED = re.compile(
    r"(?P<cdata><!\[CDATA\[.*?(?:]]>|\Z))|<!--.*?(?:-->|\Z)|<\?xml\s.*?(?:\?>|\Z)", re.DOTALL
)
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "": False}


def parse_world(text: str) -> Element:
    """The element that holds the models: the <world>, or the root if the file is a lone model."""
    root = _parse_xml(text)
    if root.tag != "sdf":
        raise InputError(
            f"expected <sdf> around a Gazebo world or model, but found {reprlib.repr(root.tag)}. "
            "Convert a URDF or an older format with `gz sdf -p`."
        )
    for element in root.iter():
        if element.tag.startswith(("xacro:", "xi:")):
            raise InputError(f"it is a template, with {reprlib.repr(element.tag)}. Expand it first.")
    worlds = root.findall("world")
    if len(worlds) > 1:
        raise InputError(f"it has {len(worlds)} worlds. Give each a file of its own.")
    return worlds[0] if worlds else root


def name_of(element: Element) -> str:
    return element.get("name", "").strip()


def quoted(name: str) -> str:
    """For a message. The end is kept, because that is where scoped names and addresses differ."""
    return repr(name if len(name) <= 120 else f"...{name[-120:]}")


def parse_numbers(text: str, name: str, count: int) -> list[float]:
    words = text.split(maxsplit=count)
    if len(words) != count:
        wanted = "one number" if count == 1 else f"{count} numbers with spaces between them"
        raise InputError(f"<{name}> is {quoted(text.strip())}; write {wanted}.")
    numbers = [as_number(word, f"a number in <{name}>") for word in words]
    if max(map(abs, numbers)) > MAX_COORDINATE_M:
        raise InputError(f"<{name}> is {quoted(text.strip())}; keep it within {MAX_COORDINATE_M:g}.")
    return numbers


def read_numbers(parent: Element, tag: str, default: list[float]) -> list[float]:
    """As many numbers as there are in the specification's `default`."""
    text = parent.findtext(tag, "").strip()
    return parse_numbers(text, tag, len(default)) if text else default


def read_sizes(parent: Element, tag: str, default: list[float]) -> list[float]:
    sizes = read_numbers(parent, tag, default)
    if min(sizes) <= 0:
        raise InputError(f"<{tag}> is {quoted(parent.findtext(tag, '').strip())}; write numbers above 0.")
    return sizes


def parse_flag(text: str, name: str) -> bool:
    if (flag := _FLAGS.get(text.strip().lower())) is None:
        raise InputError(f"{name} is {quoted(text.strip())}; write true or false.")
    return flag


def _parse_xml(text: str) -> Element:
    if text.count("<") > MAX_TAGS:
        raise InputError(f"it has more than {MAX_TAGS:,} tags. Split it into smaller worlds.")
    # ElementTree's own parser refuses prefixes such as "gz:" that are not declared, and expands entities.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = _check_doctype
    try:
        parser.Parse(_SKIPPED.sub(lambda match: match["cdata"] or "\n" * match[0].count("\n"), text), True)
    except expat.ExpatError as error:
        raise InputError(
            f"the world is not valid XML at line {error.lineno} ({expat.ErrorString(error.code)}). "
            "Correct it there, or check that it is a whole SDF file."
        ) from None
    return builder.close()


def _check_doctype(_name: str, system_id: str | None, _public_id: str | None, has_subset: int) -> None:
    if system_id or has_subset:
        raise InputError(
            "its <!DOCTYPE> can define entities or name other files, and neither is read. Remove it."
        )
