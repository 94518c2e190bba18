"""`hogwild train --help`: the common flags on one screen, and the rest on request.

Every default that it shows is the one that the chosen task and algorithm would really get.
"""

import shutil
import textwrap
from collections.abc import Iterable

from hogwild import registry
from hogwild.cli.flags import shown
from hogwild.config.resolve import MergedSettings
from hogwild.config.run import TrainConfig, fields_of
from hogwild.config.values import Values
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import Field, Section, flag

COMMON = (
    *("task", "robot", "algo", "model", "sensors", "scenes", "eval_scenes"),
    *("steps", "minutes", "lr", "seed", "num_processes", "run_dir", "checkpoint"),
)
OTHER_FLAGS = (
    ("--config FILE", "Read settings from TOML. Flags override it."),
    ("--print-config", "Print the resolved settings as TOML, and train nothing."),
    ("--trust-code", "Allow importing a module that lies inside the run folder being opened."),
)
EXAMPLES = """examples:
  hogwild train --num-processes 16
  hogwild train --scenes plans/ --eval-scenes held_out/ --minutes 10
  hogwild train --task CartPole-v1 --algo ppo --ppo.clip 0.1"""
FLAG_WIDTH = 32


def help_text(given: Values, stored: Values, topic: str | None = None) -> str:
    """`stored` are the settings of the run that would be resumed."""
    merged = MergedSettings(given, stored)
    values = merged.values
    lacking, run = merged.unmet_conditions(values), f"--task {values['task']} --algo {values['algo']}"
    if topic in ("sim", "all"):  # only the simulator knows what it reads, and it is slow to import
        config = merged.validated()
        values, lacking = values | config.values, merged.unused_by_task(config) | lacking
    sections: dict[str, list[type[Section]]] = {"run": [TrainConfig]}
    for kind in merged.sections:
        sections.setdefault(kind.section or "run", []).append(kind)

    def rows(fields: Iterable[Field]) -> str:
        return _columns(_row(field, values.get(field.name, field.default), lacking) for field in fields)

    if topic is None:
        common = [merged.fields[name] for name in COMMON if name not in lacking]
        used = [name for name, kinds in sections.items() if set(fields_of(kinds)) - set(lacking)]
        return (
            "usage: hogwild train [FLAGS]\n\n"
            f"Train an agent, or resume a run. The defaults shown are for {run}.\n\n"
            f"{rows(common)}\n{_columns(OTHER_FLAGS)}\n\n{EXAMPLES}\n\n"
            f"For more flags, use --help all, or --help and one of: {', '.join(used)}."
        )
    others = {kind.section: [kind] for kind in registry.all_sections() if kind.section}
    if topic not in (known := {"all", *sections, *others}):
        raise InputError(f"There is no section {topic!r}. {suggest(topic, known)}")
    parts = [f"The defaults shown are for {run}. A switch such as --sim.sliding has --sim.no-sliding too."]
    for name in sections if topic == "all" else [topic]:
        kinds = sections.get(name) or others[name]
        about = "The run." if name == "run" else (kinds[0].__doc__ or "").partition("\n")[0]
        unread = "" if name in sections else " This run does not read them."
        parts.append(f"{name}: {about}{unread}\n{rows(fields_of(kinds).values())}")
    if topic == "all" and (rest := [name for name in others if name not in sections]):
        parts.append(f"For other tasks and algorithms, use --help and one of: {', '.join(rest)}.")
    return "\n\n".join(parts)


def _row(field: Field, value: object, lacking: Values) -> tuple[str, str]:
    kinds = field.options
    choices = field.wanted.removeprefix("one of ") if field.wanted.startswith("one of") else ""
    text = f"{field.facts.help} One of: {choices}." if choices else field.facts.help
    if field.name in lacking:
        text += f" It has no effect without {lacking[field.name]}."
    default = "" if value is None else f"({shown(value)})" if kinds == [bool] else shown(value)
    return f"{flag(field.name)} {default}".strip(), text


def _columns(rows: Iterable[tuple[str, str]]) -> str:
    width, margin = max(80, min(shutil.get_terminal_size((120, 24)).columns, 140)), " " * FLAG_WIDTH
    lines = []
    for left, text in rows:
        first, *rest = textwrap.wrap(text, width - FLAG_WIDTH, break_on_hyphens=False) or [""]
        left = f"  {left}"
        lines += [left, margin + first] if len(left) > FLAG_WIDTH - 2 else [left.ljust(FLAG_WIDTH) + first]
        lines += [margin + line for line in rest]
    return "\n".join(lines)
