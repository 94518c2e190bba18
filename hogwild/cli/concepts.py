"""`hogwild concepts`."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.tyro_flags import parse, split_flags
from hogwild.config.run import MAX_SEED
from hogwild.config.typed import plain
from hogwild_envs.errors import check_range
from hogwild_envs.files import absolute_path


@dataclass(frozen=True)
class Flags:
    """Cluster views into concepts and pretrain their predictor, for --reward reconstruction."""

    out: Path = Path("concepts.pt")
    """The file to write. An earlier predictor there is replaced."""
    scenes: str = "generated:train"
    """The training scenes: a pack, a scene file or a folder of them."""
    concepts: int = 50
    walks: int = 500
    """Random walks of 500 steps to learn from."""
    updates: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("--concepts", self.concepts, 3, 128)
        check_range("--walks", self.walks, 1, 100_000)
        check_range("--updates", self.updates, 1)
        check_range("--seed", self.seed, 0, MAX_SEED)


def main(arguments: list[str]) -> None:
    flags = parse(Flags(), split_flags(arguments), "hogwild concepts")

    from hogwild.algorithms.rewards.concept_predictor import PREDICTOR, write_predictor
    from hogwild.algorithms.rewards.pretraining import pretrain
    from hogwild.processes.child import one_thread
    from hogwild_envs.scenes.library import check_scenes, open_scenes

    library = open_scenes(flags.scenes)
    check_scenes(library)
    out = PREDICTOR.prepare(absolute_path(flags.out))
    with one_thread():
        predictor, scores = pretrain(
            library, concepts=flags.concepts, walks=flags.walks, updates=flags.updates, seed=flags.seed
        )
    first, last = scores.values()
    print(f"Mean KL on walks that it was not fitted to: {first:.3f} after one view, {last:.3f} after all")
    write_predictor(out, predictor, plain(flags) | scores)
    print(f"Wrote {out}; train with --reward reconstruction --reconstruction.predictor {flags.out}")
