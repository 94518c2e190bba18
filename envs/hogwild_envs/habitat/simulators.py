"""Opening habitat-sim's simulators: one for each scene, all in one OpenGL context for each process."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.install import CPU, HOW_TO_BUILD, import_habitat, needs_display

DEFAULT_DATASET = "default"
PROBE_SECONDS = 300

# habitat-sim filters its lighting maps at every load, even with image-based lighting off, which takes
# many seconds without a GPU. Only a map that cannot be found stops that.
_NO_MAP = "no-image-based-lighting"
_UNLIT = {"enable_ibl": False, "ibl_blut_filename": _NO_MAP, "ibl_envmap_filename": _NO_MAP}
_UNLIT_DATASET = {"pbr_ibl_configs": {"configs": [{"original_file": "default.pbr", "attributes": _UNLIT}]}}
_PROBE = "from hogwild_envs.habitat.simulators import hold_context; hold_context({device}, muffled=False)"

_context_holders: list[Any] = []


def open_simulator(
    scene_id: str,
    agents: Sequence[Sequence[Any]],
    *,
    dataset: str = DEFAULT_DATASET,
    device: int = CPU,
    image_lighting: bool = False,
    while_loading: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Any:
    """A simulator with an agent for each list of sensor specifications. The caller closes it."""
    if any(agents):
        hold_context(device)
    with while_loading(), _capturing_stderr() as complaints:
        try:
            return _construct(scene_id, agents, dataset, device, image_lighting)
        except (AssertionError, RuntimeError) as error:  # its own checks raise the first
            failure = error
    cause = complaints[0] if complaints else failure
    raise InputError(f"habitat-sim cannot load it ({cause}). Check that the file is whole.")


def hold_context(device: int, *, muffled: bool = True) -> None:
    """Simulators borrow the context of the first, so that one is empty, and is closed last."""
    if not _context_holders:
        _check_display()
        sensor = camera_spec("depth", "DEPTH", width=1, height=1, hfov_deg=90)
        with _capturing_stderr(muffled):
            holder = _construct("NONE", [[sensor]], DEFAULT_DATASET, device, image_lighting=False)
        _context_holders.append(holder)
        weakref.finalize(holder, holder.close)  # at exit, finalizers run newest first


def check_rendering(device: int) -> None:
    """Try it in another process, because habitat-sim exits if it gets no context."""
    _check_display()
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", _PROBE.format(device=device)]
    try:
        probe = subprocess.run(command, capture_output=True, env=variables, timeout=PROBE_SECONDS)
        if not probe.returncode:
            return
        cause = " ".join(_error_lines(probe.stderr)[-3:]) or f"status {probe.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"no answer in {PROBE_SECONDS} seconds"
    raise _cannot_render(cause, device)


def _check_display() -> None:
    if needs_display() and not os.environ.get("DISPLAY"):
        raise _cannot_render("DISPLAY is not set", CPU)


def _cannot_render(cause: str, device: int) -> InputError:
    if needs_display():
        cure = (
            "This build is not headless, so it needs an X display with OpenGL, such as xvfb-run gives. "
            f"For one that does not: {HOW_TO_BUILD}."
        )
    elif device == CPU:
        cure = "Install Mesa's EGL (on Debian, libegl1 and libgl1-mesa-dri)."
    else:
        cure = "Install the NVIDIA driver's EGL libraries, or set CUDA_VISIBLE_DEVICES= to use no GPU."
    return InputError(f"habitat-sim cannot render here ({cause}). {cure}")


def camera_spec(name: str, kind: str, *, width: int, height: int, hfov_deg: float) -> Any:
    """A pinhole camera at its agent's own position."""
    habitat = import_habitat()
    spec = habitat.CameraSensorSpec()
    spec.uuid, spec.sensor_type = name, getattr(habitat.SensorType, kind)
    spec.resolution, spec.hfov, spec.position = [height, width], hfov_deg, [0.0, 0.0, 0.0]
    spec.channels = 4 if kind == "COLOR" else 1
    return spec


def list_dataset(path: Path) -> list[str]:
    """The scenes of a scene dataset config, or else its stages, as habitat-sim names them."""
    mediator = import_habitat().metadata.MetadataMediator()
    with _capturing_stderr():
        try:
            mediator.active_dataset = str(path)
        except (AssertionError, RuntimeError):  # whatever the cause, they say that it does not exist
            raise InputError(
                "habitat-sim cannot read it. Save it as plain JSON in UTF-8, without a byte-order mark."
            ) from None
        stages = mediator.stage_template_manager.get_template_handles()
        return sorted(mediator.get_scene_handles() or set(stages) - {"NONE"})


def _construct(
    scene_id: str, agents: Sequence[Sequence[Any]], dataset: str, device: int, image_lighting: bool
) -> Any:
    habitat = import_habitat()
    settings = habitat.SimulatorConfiguration()
    settings.scene_id, settings.scene_dataset_config_file = scene_id, dataset
    settings.gpu_device_id = 0 if needs_display() else device  # with GLX, any other number aborts
    settings.enable_physics = habitat.built_with_bullet and dataset != DEFAULT_DATASET  # for its objects
    settings.load_semantic_mesh = False  # a semantic sensor turns it back on
    mediator = habitat.metadata.MetadataMediator()
    if not image_lighting:
        with tempfile.TemporaryDirectory(prefix="hogwild-") as folder:
            unlit = Path(folder, "unlit.scene_dataset_config.json")
            unlit.write_text(json.dumps(_UNLIT_DATASET))
            mediator.active_dataset = str(unlit)  # lighting settings outlast the dataset that made them
    bodies = [habitat.AgentConfiguration(sensor_specifications=list(sensors)) for sensors in agents]
    return habitat.Simulator(habitat.Configuration(settings, bodies, mediator))


@contextmanager
def _capturing_stderr(is_on: bool = True) -> Iterator[list[str]]:
    """Keep native code's messages off the terminal. The list has them once the block has ended."""
    complaints: list[str] = []
    if not is_on or os.environ.get("HABITAT_SIM_LOG") != "quiet":
        yield complaints
        return
    with tempfile.TemporaryFile() as file:
        terminal = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield complaints
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            file.seek(0)
            complaints += _error_lines(file.read())


def _error_lines(output: bytes) -> list[str]:
    lines = output.decode(errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip() and _NO_MAP not in line]
