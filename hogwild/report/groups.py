"""Runs that differ only in their seed form a group; groups are told apart by their settings."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hogwild.config.run import TrainConfig
from hogwild.report.labels import setting_text
from hogwild.report.results import RunResults
from hogwild.report.run_files import RunFiles

COLOURS = ("#1f6feb", "#e0700a", "#128c54", "#c2318a", "#7a4fd6", "#0b95a8", "#a3830a", "#d63031")
MOST_SETTINGS_IN_A_LABEL = 3
SEPARATORS = "-_=/,. "
SEED = re.compile(rf"[{SEPARATORS}]*(?<![a-z])(seed[-_= ]?|s)\d+(?![a-z\d])", re.IGNORECASE)
WORD = re.compile(rf"[{SEPARATORS}]*(?:\d+|[^{SEPARATORS}\d]+)")  # with what sets it off from the last


@dataclass(frozen=True)
class SeedGroup:
    label: str
    colour: str
    members: list[RunResults]

    @property
    def median_member(self) -> RunResults:
        """By the task's first metric; the lower of the middle two."""
        lead = next(iter(self.members[0].run.metrics), "")  # a run with no environment has none
        scored = [(m.scores[lead], k) for k, m in enumerate(self.members) if m.scores and lead in m.scores]
        return self.members[sorted(scored)[(len(scored) - 1) // 2][1] if scored else 0]


def group_seeds(all_results: Sequence[RunResults]) -> list[SeedGroup]:
    alike: list[list[RunResults]] = []
    for results in all_results:
        for members in alike:
            if differing_settings([one.run for one in (*members, results)]) in ([], ["seed"]):
                members.append(results)
                break
        else:
            alike.append([results])
    differing = [
        name for name in differing_settings([results.run for results in all_results]) if name != "seed"
    ]
    return [
        SeedGroup(_label([member.run for member in members], differing), COLOURS[k % len(COLOURS)], members)
        for k, members in enumerate(alike)
    ]


def differing_settings(runs: Sequence[RunFiles]) -> list[str]:
    """A run stores no setting that had no effect, so one that is absent differs only if it can be unset."""
    settings, fields = [run.settings for run in runs], TrainConfig.fields()

    def differs(name: str) -> bool:
        can_be_unset = name in fields and fields[name].default is None
        values = [one.get(name) for one in settings if can_be_unset or name in one]
        return any(value != values[0] for value in values)

    return list(filter(differs, dict.fromkeys(name for one in settings for name in one)))


def short_names(paths: Sequence[Path]) -> list[str]:
    """The fewest last parts of the paths that tell them all apart."""
    for count in range(1, max(len(path.parts) for path in paths) + 1):
        names = [str(Path(*path.parts[-count:])) for path in paths]
        if len(set(names)) == len(names):
            break
    return names


def shared_name(names: list[str]) -> str:
    """The words that the names of several seeds have in common, without the seed. It may be empty."""
    words = [WORD.findall(SEED.sub("", name)) for name in names]
    before = os.path.commonprefix(words)  # noqa: RUF071
    after = os.path.commonprefix([each[len(before) :][::-1] for each in words])[::-1]  # noqa: RUF071
    return "".join([*before, *after]).strip(SEPARATORS)


def _label(runs: list[RunFiles], differing: list[str]) -> str:
    if len(runs) == 1:
        return runs[0].name
    if 0 < len(differing) <= MOST_SETTINGS_IN_A_LABEL:
        stem = ", ".join(f"{name} {setting_text(runs[0].settings.get(name))}" for name in differing)
    else:
        folders = [run.folder.path.parent.name for run in runs]
        stem = shared_name([run.name for run in runs]) or shared_name(folders) or runs[0].task
    return f"{stem} ({len(runs)} seeds)"
