"""The concept predictor's file: tensors and plain data only, so that opening one runs nothing."""

from pathlib import Path
from typing import Any

from hogwild.algorithms.rewards.concept_predictor import TOP_CONCEPTS, ConceptPredictor
from hogwild.engine.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.outputs import Output

FORMAT = "hogwild concept predictor"
FORMAT_VERSION = 1
CURE = "Make one with `hogwild concepts --out FILE`, and pass --reconstruction.predictor FILE."


def write_predictor(path: Path, predictor: ConceptPredictor, origin: dict[str, Any]) -> None:
    """`origin` is plain data that says how it was made."""
    stored = {"model": predictor.state_dict(), "origin": origin}
    PREDICTOR.write(path, tensor_bytes({"format": FORMAT, "format_version": FORMAT_VERSION, **stored}))


def read_predictor(path: Path) -> ConceptPredictor:
    content = _load(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a concept predictor. {CURE}")
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    try:
        predictor = ConceptPredictor(max(TOP_CONCEPTS, len(content["model"]["centres"])))
        predictor.load_state_dict(content["model"])
    except (KeyError, TypeError, RuntimeError):
        raise InputError(f"{path} lacks some of a predictor's weights. {CURE}") from None
    if not all(tensor.isfinite().all() for tensor in predictor.state_dict().values()):
        raise InputError(f"{path} holds NaN or infinite weights. {CURE}")
    return predictor.requires_grad_(False)


def _is_predictor(path: Path) -> bool:
    """Of any version."""
    try:
        content = _load(path)
    except InputError:
        return False
    return isinstance(content, dict) and content.get("format") == FORMAT


PREDICTOR = Output("a concept predictor", _is_predictor)


def _load(path: Path) -> Any:
    try:
        return read_tensors(path)
    except OSError as error:
        raise InputError(f"Cannot read the predictor {path}: {error.strerror}. {CURE}") from None
    except DamagedFile as error:
        raise InputError(f"{path} {error}. {CURE}") from None
