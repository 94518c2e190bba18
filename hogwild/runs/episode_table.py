"""The CSV file with one row for each episode that was scored."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild_envs.files import OutputKind, starts_with

_COLUMNS = (  # after episode_id
    rb"return,steps(,cut|,invalid)*",  # Gymnasium
    rb"scene,[\w,]*collisions,return,steps,path_m,[\w,]*stopped(,\w+@\d+)*(,invalid)?",  # navigation
    rb"scene,k,question,answer,[\w,]*",  # EQA
)
EPISODE_TABLE = OutputKind("a table of episodes", starts_with(rb"episode_id,(%b)\n" % b"|".join(_COLUMNS)))

# A spreadsheet would run such text as a formula, unless it comes after an apostrophe.
_FORMULA = re.compile(r"'*\s*[-=+@\t\r]")


def write_episode_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_cell(value) for name, value in row.items()} for row in rows)
    EPISODE_TABLE.write(path, text.getvalue().encode(errors="backslashreplace"))


def read_episode_table(path: Path) -> list[dict[str, str]]:
    """The text of the cells that are not empty."""
    with path.open(newline="", encoding="utf-8") as file:
        return [
            {name: _as_text(cell) for name, cell in row.items() if cell != ""} for row in csv.DictReader(file)
        ]


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
