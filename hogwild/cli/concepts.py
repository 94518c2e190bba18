"""`hogwild concepts`."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.cli.flags import parse
from hogwild.config.run import MAX_SEED
from hogwild.config.values import nest
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import Section, setting


@dataclass(frozen=True, kw_only=True)
class ConceptsFlags(Section):
    """Cluster views into concepts and pretrain their predictor, for --reward reconstruction."""

    out: Path = setting(Path("concepts.pt"), "The file to write. An earlier predictor there is replaced.")
    scenes: str = setting("generated:train", "The training scenes: a pack, a scene file or a folder of them.")
    concepts: int = setting(50, "Clusters of views.", ge=3, le=128)
    walks: int = setting(500, "Random walks of 500 steps to learn from.", ge=1, le=100_000)
    updates: int = setting(2000, "Optimizer steps.", ge=1)
    seed: int = setting(0, "Chooses all random numbers.", ge=0, le=MAX_SEED)


def main(arguments: list[str]) -> None:
    flags = parse(ConceptsFlags, arguments, "hogwild concepts")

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
    write_predictor(out, predictor, nest(flags.values) | scores)
    print(f"Wrote {out}; train with --reward reconstruction --reconstruction.predictor {flags.out}")
