"""`hogwild eqa`: write question files, in our layout or the original's."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from hogwild.cli.flags import parse, parse_values
from hogwild.config.values import nest
from hogwild.tasks.eqa.config import CachedQuestionsConfig, EqaConfig
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import GENERATED_PREFIX
from hogwild_envs.settings import REQUIRED, Section, declared, setting
from hogwild_envs.tasks.eqa.config import EQA_SIM
from hogwild_envs.tasks.eqa.demonstrations import QuestionSplit
from hogwild_envs.tasks.eqa.question_files import (
    COMPANION_FILE,
    DATA_NAME,
    QUESTION_FILE,
    SPLITS,
    VOCABULARY_NAME,
    read_questions,
    write_original,
    write_questions,
)

HELD_OUT = 0.1  # of the houses, for validation and again for testing
USAGE = """usage: hogwild eqa COMMAND [FLAGS]

  build    ask questions about some houses, and record the expert's walks to the answers
  convert  rewrite a folder of question files in the other layout"""


@dataclass(frozen=True, kw_only=True)
class _OutputFlags(Section):
    out: Path = setting(REQUIRED, "A folder for train.h5, val.h5 and test.h5.")
    layout: Literal["hogwild", "original"] = setting(
        "hogwild", "original is EmbodiedQA's, which adds data.json and vocab.json."
    )


@dataclass(frozen=True, kw_only=True)
class EqaBuildFlags(_OutputFlags):
    """Ask questions about some houses, and record the expert's walks to the answers."""

    scenes: str | None = setting(
        None, "A pack or a folder of scenes, to be split 80:10:10 by house; by default, the generated splits."
    )


@dataclass(frozen=True, kw_only=True)
class EqaConvertFlags(_OutputFlags):
    """Rewrite question files in a layout."""

    folder: Path = setting(
        REQUIRED, "Holds any of train.h5, val.h5 and test.h5, in either layout.", positional=True
    )


BUILD_FIELDS = (
    *declared(EqaBuildFlags).values(),
    *declared(CachedQuestionsConfig).values(),
    *(
        dataclasses.replace(f, default=EQA_SIM.get(name, f.default))
        for name, f in declared(SimConfig).items()
    ),
)


def main(arguments: list[str]) -> None:
    command, *words = arguments or ["--help"]
    if command == "build":
        _build(words)
    elif command == "convert":
        _convert(words)
    elif command in ("-h", "--help"):
        print(USAGE)
    else:
        raise InputError(f"There is no command `hogwild eqa {command}`; choose build or convert.")


def _build(words: Sequence[str]) -> None:
    given = nest(parse_values(BUILD_FIELDS, words, "hogwild eqa build", EqaBuildFlags.__doc__ or ""))
    eqa, sim = EqaConfig(**given.pop("eqa", {})), SimConfig(**EQA_SIM | given.pop("sim", {}))
    given.setdefault("out", None)  # `nest` drops `--out None`, which is to be refused by name
    flags = EqaBuildFlags(**given)
    _check_output(flags, SPLITS)

    from hogwild.tasks.eqa.cache import QuestionCache  # it loads torch

    cache = QuestionCache(eqa, sim)
    if flags.scenes is None:
        _write(flags, {name: cache.questions(GENERATED_PREFIX + name) for name in SPLITS})
    else:
        _write(flags, _split_by_house(cache.questions(flags.scenes)))


def _convert(words: Sequence[str]) -> None:
    flags = parse(EqaConvertFlags, words, "hogwild eqa convert")
    folder = flags.folder.expanduser()
    paths = {name: path for name in SPLITS if (path := folder / f"{name}.h5").exists()}
    if not paths:
        raise InputError(f"{folder} is not a folder with train.h5, val.h5 or test.h5. Check the path.")
    splits = {name: read_questions(path) for name, path in paths.items()}
    _check_output(flags, splits, paths.values())
    _write(flags, splits)


def _check_output(flags: _OutputFlags, splits: Collection[str], inputs: Collection[Path] = ()) -> None:
    out = flags.out.expanduser()
    for name in splits:
        QUESTION_FILE.check(out / f"{name}.h5", inputs)
    if flags.layout == "original":
        for name in (DATA_NAME, VOCABULARY_NAME):
            COMPANION_FILE.check(out / name)
        others = [name for name in SPLITS if name not in splits and (out / f"{name}.h5").exists()]
        if others and (out / DATA_NAME).exists():
            raise InputError(f"{out / others[0]}.h5 needs the {DATA_NAME} beside it. Choose another --out.")


def _write(flags: _OutputFlags, splits: Mapping[str, QuestionSplit]) -> None:
    out = flags.out.expanduser()
    if flags.layout == "original":
        write_original(out, splits)
    for name, split in splits.items():
        if flags.layout == "hogwild":
            write_questions(out / f"{name}.h5", split)
        houses = len({demo.scene for demo in split.demonstrations})
        print(f"{out / name}.h5: {len(split.demonstrations):,} questions in {houses:,} houses")


def _split_by_house(whole: QuestionSplit) -> dict[str, QuestionSplit]:
    houses = np.random.default_rng(0).permutation(sorted({demo.scene for demo in whole.demonstrations}))
    if len(houses) < len(SPLITS):
        raise InputError(f"Only {len(houses)} houses have questions, and each split needs one; give more.")
    held_out = max(1, round(HELD_OUT * len(houses)))
    parts = map(set, np.split(houses, [-2 * held_out, -held_out]))
    return {
        name: dataclasses.replace(whole, demonstrations=[d for d in whole.demonstrations if d.scene in part])
        for name, part in zip(SPLITS, parts, strict=True)
    }
