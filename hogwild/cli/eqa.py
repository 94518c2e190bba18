"""`hogwild eqa`: write question files, in our layout or the original's."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import tyro

from hogwild.cli.tyro_flags import parse, split_flags
from hogwild.config.run import TrainConfig
from hogwild.config.sim import SimSettings
from hogwild.tasks.eqa.config import EqaConfig, QuestionsConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import GENERATED_PREFIX
from hogwild_envs.tasks.eqa.demonstrations import QuestionSplit
from hogwild_envs.tasks.eqa.files import (
    COMPANION_FILE,
    DATA_NAME,
    QUESTION_FILE,
    SPLITS,
    VOCABULARY_NAME,
    read_split,
    write_original,
    write_split,
)

HELD_OUT = 0.1  # of the houses, for validation and again for testing
USAGE = """usage: hogwild eqa COMMAND [FLAGS]

  build    ask questions about some houses, and record the expert's walks to the answers
  convert  rewrite a folder of question files in the other layout"""


@dataclass(frozen=True, kw_only=True)
class Destination:
    out: Path = tyro.MISSING
    """A folder for train.h5, val.h5 and test.h5."""
    layout: Literal["hogwild", "original"] = "hogwild"
    """original is EmbodiedQA's, which adds data.json and vocab.json."""


@dataclass(frozen=True, kw_only=True)
class Build(Destination):
    """Ask questions about some houses, and record the expert's walks to the answers."""

    scenes: str | None = None
    """A pack or a folder of scenes, to be split 80:10:10 by house; by default, the generated splits."""
    sim: SimSettings = field(default_factory=SimSettings)
    eqa: QuestionsConfig = field(default_factory=QuestionsConfig)


@dataclass(frozen=True, kw_only=True)
class Convert(Destination):
    """Rewrite question files in a layout."""

    folder: Annotated[Path, tyro.conf.Positional] = tyro.MISSING
    """Holds any of train.h5, val.h5 and test.h5, in either layout."""


def main(arguments: list[str]) -> None:
    command, *words = split_flags(arguments) or ["--help"]
    flags: Destination
    if command == "build":
        flags = parse(Build(), words, "hogwild eqa build")
        _check_destination(flags, SPLITS)
        splits = _build(flags)
    elif command == "convert":
        flags = parse(Convert(), words, "hogwild eqa convert")
        splits = _read(folder := flags.folder.expanduser())
        _check_destination(flags, splits, [folder / f"{name}.h5" for name in splits])
    elif command in ("-h", "--help"):
        print(USAGE)
        return
    else:
        raise InputError(f"There is no command `hogwild eqa {command}`; choose build or convert.")
    out = flags.out.expanduser()
    if flags.layout == "original":
        write_original(out, splits)
    for name, split in splits.items():
        if flags.layout == "hogwild":
            write_split(out / f"{name}.h5", split)
        houses = len({shown.scene for shown in split.demonstrations})
        print(f"{out / name}.h5: {len(split.demonstrations):,} questions in {houses:,} houses")


def _check_destination(flags: Destination, splits: Collection[str], inputs: Collection[Path] = ()) -> None:
    out = flags.out.expanduser()
    for name in splits:
        QUESTION_FILE.check(out / f"{name}.h5", inputs)
    if flags.layout == "original":
        for name in (DATA_NAME, VOCABULARY_NAME):
            COMPANION_FILE.check(out / name)
        others = [name for name in SPLITS if name not in splits and (out / f"{name}.h5").exists()]
        if others and (out / DATA_NAME).exists():
            raise InputError(f"{out / others[0]}.h5 needs the {DATA_NAME} beside it. Choose another --out.")


def _read(folder: Path) -> dict[str, QuestionSplit]:
    splits = {name: read_split(path) for name in SPLITS if (path := folder / f"{name}.h5").exists()}
    if not splits:
        raise InputError(f"{folder} is not a folder with train.h5, val.h5 or test.h5. Check the path.")
    return splits


def _build(flags: Build) -> Mapping[str, QuestionSplit]:
    from hogwild.config.resolve import with_defaults  # these load torch
    from hogwild.tasks.eqa.cache import EqaCache

    workshop = EqaCache(
        with_defaults(TrainConfig(task="eqa", sim=flags.sim, eqa=EqaConfig(**vars(flags.eqa))))
    )
    if flags.scenes is None:
        return {name: workshop.questions(GENERATED_PREFIX + name) for name in SPLITS}
    return _split_by_house(workshop.questions(flags.scenes))


def _split_by_house(whole: QuestionSplit) -> dict[str, QuestionSplit]:
    houses = np.random.default_rng(0).permutation(sorted({shown.scene for shown in whole.demonstrations}))
    if len(houses) < len(SPLITS):
        raise InputError(f"Only {len(houses)} houses have questions, and each split needs one; give more.")
    held_out = max(1, round(HELD_OUT * len(houses)))
    parts = map(set, np.split(houses, [-2 * held_out, -held_out]))
    return {
        name: dataclasses.replace(whole, demonstrations=[s for s in whole.demonstrations if s.scene in part])
        for name, part in zip(SPLITS, parts, strict=True)
    }
