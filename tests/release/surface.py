"""Read surface.txt, and the user docs that it must agree with."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOR_DEVELOPERS = ("architecture.md", "contributing.md")
PAGES = [ROOT / "README.md", *(p for p in sorted(ROOT.glob("docs/*.md")) if p.name not in FOR_DEVELOPERS)]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
USER_DOCS = "\n".join(path.read_text() for path in (*PAGES, *EXAMPLES))

COMMAND = re.compile(r"hogwild ((?:scenes|eqa) [a-z]+|[a-z]+)(.*)")
CALL = re.compile(r"([^(]+)(?:\((.*)\))?")


def read_surface():
    """The lines under each [heading]."""
    sections = {}
    for line in Path(__file__).with_name("surface.txt").read_text().splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            lines.append(line)
    return sections


def has_word(text, word):
    """A name or a flag, and not as part of a longer one."""
    before, after = (r"[\w.-]", r"[\w-]|\.\w") if word.startswith("-") else (r"\w", r"\w")
    escaped = re.escape(word)
    return re.search(rf"{escaped}(?<!{before}{escaped})(?!{after})", text) is not None


def command_lines():
    """Each `hogwild ...` line of the docs' shell blocks and of the examples, as a command and its flags."""
    blocks = re.findall(r"^```sh\n(.*?)^```$", USER_DOCS, re.MULTILINE | re.DOTALL)
    text = "\n".join([*blocks, *(ast.get_docstring(ast.parse(path.read_text())) for path in EXAMPLES)])
    for line in text.replace("\\\n", " ").splitlines():
        line = line.partition(" #")[0].replace("python scripts/train_nav.py", "hogwild train")
        for part in line.replace(" -- ", "\nhogwild ").splitlines():  # what `submit` is to run
            if match := re.search(rf"(?:^|; ){COMMAND.pattern}", part):
                unquoted = re.sub(r'"[^"]*"', "", match[2])
                yield match[1], re.findall(r"(?<= )--?[a-z][\w.-]*", unquoted)


def imported_names():
    """What the docs' Python blocks and the examples take from our packages, as module:name."""
    blocks = re.findall(r"^```python\n(.*?)^```$", USER_DOCS, re.MULTILINE | re.DOTALL)
    for code in (*blocks, *(path.read_text() for path in EXAMPLES)):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hogwild"):
                yield from (f"{node.module}:{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "hogwild":
                yield f"hogwild:{node.attr}"
