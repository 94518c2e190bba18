"""Trace a policy into ONNX, check it against the checkpoint, and write it."""

import io
import json
import math
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.config import pretrained
from hogwild.config.robot import ROBOT_TASK
from hogwild.export.description import BATCH, FORMAT, NEXT_STATE, STATE, describe
from hogwild.export.robot_folder import DIGESTS, DriverFiles
from hogwild.networks.distributions import LOG_STD_RANGE, Gaussian
from hogwild.runs.folder import check_not_a_runs_own
from hogwild.runs.trained import TrainedModel, load_trained
from hogwild_envs.errors import InputError, import_extra
from hogwild_envs.files import OutputKind, starts_with

MAX_DEVIATION = 0.25  # of half an action's range, where sampling is advised

MODEL_NAME, ROBOT_FOLDER = "policy.onnx", "robot"
OPSET = 17
METADATA_KEY = "hogwild"
TOLERANCE = 1e-3
CHECKED_BATCHES, CHECKED_STEPS = (1, 5), 16

_FORMAT_ENTRY = f'{{\n  "format": "{FORMAT}"'.encode()
MODEL = OutputKind("a policy", lambda path: _FORMAT_ENTRY in path.read_bytes()[1:], (".onnx",))
DESCRIPTION = OutputKind("a policy's description", starts_with(re.escape(_FORMAT_ENTRY)))

_CURE = "Use only tensor operations that ONNX has, with no Python branch on a tensor's value or batch size."


def export_policy(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    robot: str | None = None,
    trust_code: bool = False,
) -> Path:
    """`hogwild export`: write a checkpoint, or a run folder's latest, as ONNX. Returns the file's path."""
    return write_onnx(Path(run), None if out is None else Path(out), robot=robot, trust_code=trust_code)[0]


def write_onnx(
    run: Path, out: Path | None = None, *, robot: str | None = None, trust_code: bool = False
) -> tuple[Path, float]:
    """Returns the model's path, and the largest difference found."""
    _import_extras()
    return export_trained(load_trained(run, robot=robot, trust_code=trust_code), out)


def _import_extras() -> tuple[Any, Any]:
    onnx, runtime = (
        import_extra(name, extra="export", needed_for="Export") for name in ("onnx", "onnxruntime")
    )
    return onnx, runtime


def export_trained(trained: TrainedModel, out: Path | None) -> tuple[Path, float]:
    """Write the model and its description. A robot's folder gets its driver too."""
    (onnx, onnxruntime), trained = _import_extras(), trained.standing_alone()
    if "question" in trained.spaces.parts:
        raise InputError("An EQA agent reads text, which ONNX cannot; run it with hogwild.load_policy.")
    description, is_robot = describe(trained), trained.config.task == ROBOT_TASK
    path = _model_path(trained.path, out, ROBOT_FOLDER if is_robot else "")
    beside = path.with_suffix(".json")
    check_not_a_runs_own(beside)
    DESCRIPTION.check(beside)
    driver = DriverFiles(beside) if is_robot and (out is None or path != out.expanduser()) else None
    description |= {DIGESTS: driver.digests} if driver else {}
    MODEL.prepare(path)
    graph = PolicyGraph(trained, description).eval()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        model = onnx.load_from_string(_traced(graph, description))
        _declare_shapes(onnx, model, description)
        text = json.dumps(description, indent=2, allow_nan=False)
        onnx.helper.set_model_props(model, {METADATA_KEY: text})
        content = model.SerializeToString()
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        difference = _largest_difference(session, graph, description)
    except Exception as error:  # the errors of torch and onnxruntime have no other base in common
        raise _unexportable(trained, f"{type(error).__name__}: {error!s:.400}") from error
    if not difference <= TOLERANCE:
        raise _unexportable(trained, f"its outputs differ from the checkpoint's by {difference:.2g}")
    if driver:
        driver.write()
    MODEL.write(path, content)
    DESCRIPTION.write(beside, text.encode() + b"\n")
    return path, difference


def output_folder(checkpoint: Path) -> Path:
    """Its run's folder; or else the one that it is in, or for the shipped weights the current one."""
    folder = Path() if checkpoint.parent == pretrained.FOLDER else checkpoint.absolute().parent
    return folder.parent if folder.name == "checkpoints" else folder


def _model_path(checkpoint: Path, out: Path | None, subfolder: str) -> Path:
    if out is None:
        return output_folder(checkpoint) / subfolder / MODEL_NAME
    out = out.expanduser()
    if os.path.isdir(out) or not out.suffix.strip(".0123456789"):  # noqa: PTH112 (is_dir may raise)
        return out / MODEL_NAME
    if out.suffix != ".onnx":
        raise InputError(f"--out is {out}; give a folder, or the name of a file that ends in .onnx.")
    return out


def _unexportable(trained: TrainedModel, cause: str) -> InputError:
    return InputError(f"The model {trained.config.model} cannot be exported ({cause}). {_CURE}")


class PolicyGraph(nn.Module):
    """A model with all that surrounds it, from the description's `inputs` to its `outputs`, both in order."""

    def __init__(self, trained: TrainedModel, description: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self._trained = trained.model, trained
        self._inputs, self._actions = description["inputs"], description["actions"]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self._inputs, inputs, strict=True))
        state = given.pop(STATE, None)
        observation = {
            self._inputs[name]["observation"]: self._prepared(self._inputs[name], tensor)
            for name, tensor in given.items()
        }
        outputs, _, next_state = self.model(
            observation, torch.zeros(inputs[0].shape[0], 0) if state is None else state
        )
        if self._actions["kind"] == "continuous":
            actions = self._action_and_deviation(outputs)
        else:
            actions = (torch.cat([part.softmax(1) for part in outputs.split(self._actions["counts"], 1)], 1),)
        return actions if state is None else (*actions, next_state)

    def _prepared(self, entry: Mapping[str, Any], tensor: Tensor) -> Tensor:
        if "counts" in entry:
            columns = tensor.reshape(-1, len(entry["counts"]))
            parts = enumerate(zip(entry["first"], entry["counts"], strict=True))
            hot = [columns[:, k, None] == torch.arange(first, first + count) for k, (first, count) in parts]
            return torch.cat(hot, 1).float()
        if "max_m" in entry:
            return tensor.clamp(0, entry["max_m"])
        if self._trained.embodiment and entry["observation"] == "goal":
            distance, bearing = tensor.unbind(1)
            turns = torch.where(bearing.abs() > math.pi, (bearing / math.tau).round(), 0.0)
            return torch.stack([distance, bearing - math.tau * turns], 1)
        return tensor.reshape(-1, *self._trained.spaces.shapes[entry["observation"]])

    def _action_and_deviation(self, outputs: Tensor) -> tuple[Tensor, ...]:
        space: Any = self._trained.spaces.action
        gaussian = Gaussian(space)
        centre, reach, low, high = (
            torch.tensor(array, dtype=torch.float32)
            for array in (gaussian.centre, gaussian.reach, space.low, space.high)
        )
        mean, log_std = (part.reshape(-1, *space.shape) for part in outputs.split(gaussian.noise_size, 1))
        action = centre + reach * mean
        if space.dtype.kind in "iu":
            action = action.round()
        deviation = log_std.clamp(*LOG_STD_RANGE).exp()
        if self._actions["selection"] == "sample":
            deviation = _deviation_within_bounds(mean, deviation)
        return action.maximum(low).minimum(high), reach * deviation


def _deviation_within_bounds(mean: Tensor, deviation: Tensor) -> Tensor:
    """The noise to add to a mean that has been clipped to ±1.

    Training widens the deviation beyond the bounds, and a policy that is sure moves its mean further out
    still. Around the clipped mean, that same deviation would make every action a toss-up.
    """
    deviation = deviation.clamp(max=MAX_DEVIATION)
    return ((mean + deviation).clamp(-1, 1) - (mean - deviation).clamp(-1, 1)) / 2


def _traced(graph: PolicyGraph, description: Mapping[str, Any]) -> bytes:
    inputs, outputs = list(description["inputs"]), list(description["outputs"])
    example = _random_inputs(description, 2, np.random.default_rng(0))
    content: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # what tracing warns of, the check finds
        torch.onnx.export(
            graph,
            tuple(map(torch.from_numpy, example.values())),
            content,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: BATCH} for name in inputs + outputs},
            opset_version=OPSET,
            dynamo=False,  # the newer exporter needs another package, and takes many seconds
        )
    return content.getvalue()


def _declare_shapes(onnx: Any, model: Any, description: Mapping[str, Any]) -> None:
    """Tracing drops the inputs that a model ignores, and leaves some of the outputs' sizes unknown."""
    for role, declared in (("inputs", model.graph.input), ("outputs", model.graph.output)):
        del declared[:]
        for name, entry in description[role].items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(entry["dtype"]))
            declared.append(onnx.helper.make_tensor_value_info(name, kind, entry["shape"], entry["meaning"]))


def _largest_difference(session: Any, graph: PolicyGraph, description: Mapping[str, Any]) -> float:
    """Over short episodes of random observations, each side keeping its own state; relative above 1."""
    random, differences = np.random.default_rng(1), []
    for batch in CHECKED_BATCHES:
        our_state: dict[str, np.ndarray] = {}
        their_state: dict[str, np.ndarray] = {}
        for _ in range(CHECKED_STEPS):
            inputs = _random_inputs(description, batch, random)
            with torch.no_grad():
                ours = [
                    output.numpy() for output in graph(*map(torch.from_numpy, (inputs | our_state).values()))
                ]
            theirs = session.run(None, inputs | their_state)
            for expected, found in zip(ours, theirs, strict=True):
                difference = abs(expected - found.reshape(expected.shape)) / np.maximum(1, abs(expected))
                differences.append(difference.max())
            if NEXT_STATE in description["outputs"]:
                our_state, their_state = {STATE: ours[-1]}, {STATE: theirs[-1]}
    return float(np.max(differences))


def _random_inputs(
    description: Mapping[str, Any], batch: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    inputs = {}
    for name, entry in description["inputs"].items():
        shape = (batch, *entry["shape"][1:])
        if "counts" in entry:
            values = entry["first"] + random.integers(entry["counts"], size=(batch, len(entry["counts"])))
        elif name == STATE:
            values = np.zeros(shape)
        else:  # none is negative, since a model may take roots or logarithms
            values = random.uniform(0, 256 if entry["dtype"] == "uint8" else 1 + 4 * random.random(), shape)
        inputs[name] = values.reshape(shape).astype(entry["dtype"])
    return inputs
