"""Write docs/settings.md from the declared settings and the specs: python scripts/make_settings_page.py"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hogwild import registry
from hogwild.cli.flags import shown
from hogwild.config.resolve import MergedSettings
from hogwild.config.run import EVAL_SECTIONS, EvalConfig, TrainConfig, fields_of
from hogwild.tasks.pairs import pairs_table
from hogwild_envs.settings import Field, Section, declared, flag

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"
EXAMPLE_IDS = {"gymnasium": "CartPole-v1", "atari": "ALE/Pong-v5"}
INTRODUCTION = """\
# Settings

`scripts/make_settings_page.py` writes this page from the code. Each setting is a flag, a TOML key and a
keyword of `hogwild.train`: `--sim.radius-m 0.2` is `radius_m = 0.2` under `[sim]`, and `sim={"radius_m":
0.2}` in Python. A switch has two forms, such as `--sim.sliding` and `--sim.no-sliding`. A whole number
may be written as `2e7`, `20M` or `5k`.

A run takes each value from the last of these that has one: the declared default, the task's preset, the
algorithm's preset, the checkpoint that it starts from, the TOML file, and the flags. `hogwild train
--print-config` prints the result. A setting that you give is
[refused](training.md#settings-and-their-defaults) if it would have no effect. That does not apply to one
that comes from a checkpoint, or from a file with a `format_version`, such as a run's `config.toml`.

In the notes below, *resumable* marks a setting that may change when a run resumes, and *inherited* one
that shapes the weights, so that a run which starts from a checkpoint takes it from there."""
PRESETS = """\
A preset is a tuned value that takes the place of a declared default. The first table has each task's presets
under A3C, and the other tables show what each algorithm changes in those.
The default algorithm is PPO for `explore`, imitation for
`eqa`, and A3C for the rest. A few presets follow other settings, such as a camera's smaller budget, and
`--print-config` shows those."""


def page() -> str:
    parts = [INTRODUCTION, "## Which algorithm fits which task", pairs_table()]
    general = [kind for kind in registry.all_sections() if not kind.section]
    parts += ["## The run", "An empty default comes from the [presets](#presets), or as the meaning says."]
    parts.append(settings_table(fields_of([TrainConfig, *general]).values()))
    for kind in registry.all_sections():
        if kind.section:
            parts += [f"## {kind.section}", about(kind), settings_table(declared(kind).values())]
    parts += ["## Presets", PRESETS]
    for algo in registry.ALGORITHMS:
        parts += [f"### Presets of {algo}", presets_table(algo)]
    sections = ", ".join(f"`{name}`" for name in EVAL_SECTIONS)
    parts += [
        "## Evaluation",
        f"`hogwild eval` also takes these sections: {sections}.",
    ]
    parts.append(settings_table(declared(EvalConfig).values(), notes=False))
    return "\n\n".join(parts) + "\n"


def about(kind: type[Section]) -> str:
    condition = f" These settings need {kind.needs.wording}." if kind.needs else ""
    return (kind.__doc__ or "").partition("\n")[0] + condition


def settings_table(fields: Iterable[Field], *, notes: bool = True) -> str:
    rows = [["Flag", "Default", "Meaning", "Notes"]]
    for field in fields:
        facts = field.facts
        choices = field.wanted if field.wanted.startswith("one of") else field.range
        remarks = [choices]
        if notes:
            remarks += ["resumable" * facts.resumable, "inherited" * facts.shapes_weights]
            remarks += [f"needs {facts.needs.wording}"] if facts.needs else []
        default = "" if field.default is None else shown(field.default)
        rows.append([f"`{flag(field.name)}`", default, facts.help, "; ".join(filter(None, remarks))])
    return markdown(rows)


def presets_table(algo: str) -> str:
    """A column for each task that it fits. Only the first algorithm's table repeats a task's values."""
    spec, columns = registry.algorithm_spec(algo), {}
    for name in registry.TASKS:
        if not spec.unmet_need(registry.load(registry.TASKS[name])):
            merged = MergedSettings({"task": EXAMPLE_IDS.get(name, name), "algo": algo}, {})
            lacking = merged.unmet_conditions(merged.values)
            columns[name] = {key: value for key, value in merged.values.items() if key not in lacking}
    first = next(iter(registry.ALGORITHMS))
    rows = [["Flag", *columns]]
    for name, field in TrainConfig.fields().items():
        values = [column.get(name) for column in columns.values()]
        is_tuned = any(value not in (None, field.default) for value in values)
        is_repeated = algo != first and all(
            value in (None, tasks_own(task).get(name, field.default))
            for task, value in zip(columns, values, strict=True)
        )
        if is_tuned and not is_repeated and name not in ("task", "algo"):
            rows.append([f"`{flag(name)}`", *("" if value is None else shown(value) for value in values)])
    return markdown(rows)


def tasks_own(task: str) -> dict[str, object]:
    """A task's values under the first algorithm, whose table shows them."""
    return MergedSettings(
        {"task": EXAMPLE_IDS.get(task, task), "algo": next(iter(registry.ALGORITHMS))}, {}
    ).values


def markdown(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
