"""An agent's body and sensors: finding them by name, and binding their kernels for a batch of agents."""

import inspect
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numba.extending import is_jitted

from hogwild_envs.config import BLIND, BODIES, SENSOR_NAMES, SENSORS, SimConfig, check_sensors
from hogwild_envs.errors import InputError, either, suggest
from hogwild_envs.jit import kernel_key
from hogwild_envs.settings import declared
from hogwild_envs.sim.body import Body, ContinuousBody
from hogwild_envs.sim.bundle import Bundle
from hogwild_envs.sim.encodings import Encoding
from hogwild_envs.sim.sensors import CameraSensor, Sensor

SensorChoice = str | Sensor | Sequence[str | Sensor]  # names, MODULE:NAME, or the sensors themselves

_CAMERA_SETTINGS = (*CameraSensor.settings, "min_depth_m", "max_depth_m")


@dataclass(frozen=True)
class Embodiment:
    """All that follows from a task's choice of body and sensors, before any agent exists."""

    config: SimConfig
    body: Body
    chosen: tuple[str, ...]  # the names of what the user asked for, such as scan, map or blind
    sensors: Mapping[str, Sensor]  # all that are read
    shown: tuple[str, ...]  # those that the policy is given
    settings_read: frozenset[str]  # the fields of SimConfig that the body, the sensors and the task list

    @property
    def sensor_choice(self) -> tuple[str | Sensor, ...]:
        """`chosen` with the sensors in place of their names, for a process that could not look them up."""
        return tuple(self.sensors.get(name, name) for name in self.chosen)

    @property
    def observation_space(self) -> spaces.Dict:
        return spaces.Dict({name: self.sensors[name].space(self.config) for name in self.shown})

    @property
    def action_space(self) -> spaces.Discrete | spaces.Box:
        return self.body.action_space(self.config)

    @property
    def encodings(self) -> dict[str, Encoding]:
        return {name: self.sensors[name].features for name in self.shown}

    def describe_inputs(self) -> dict[str, dict[str, Any]]:
        return {name: self.sensors[name].describe(self.config) for name in self.shown}

    def describe_setup(self) -> dict[str, dict[str, Any]]:
        """The tables of policy.json that give the settings a policy was trained with."""
        tables: dict[str, tuple[str, ...]] = {
            "body": ("radius_m", "height_m", "sliding"),
            "episode": ("success_m", "max_steps"),
        }
        if any(isinstance(self.sensors[name], CameraSensor) for name in self.shown):
            tables["camera"] = _CAMERA_SETTINGS
        return {table: {name: vars(self.config)[name] for name in names} for table, names in tables.items()}


def find_body(choice: str | Body) -> Body:
    body = choice if isinstance(choice, Body) else _find(BODIES.get(choice, choice), Body)
    _check_members(body, "action_names", "move", *(["units"] if isinstance(body, ContinuousBody) else []))
    _check_compiled(body.move, f"The move of {body.name}")
    _check_settings(body)
    return body


def find_sensors(choice: SensorChoice, config: SimConfig) -> tuple[tuple[str, ...], list[Sensor]]:
    """The names chosen, and the sensors among them: `map` and `blind` are only names."""
    items = [choice] if isinstance(choice, str | Sensor) else list(choice)
    given = [item for item in items if isinstance(item, Sensor)]
    names = check_sensors([item for item in items if not isinstance(item, Sensor)])
    named = [_find(SENSORS.get(name, name), Sensor) for name in names if name in SENSORS or ":" in name]
    sensors = list(dict.fromkeys(named + given))
    for sensor in sensors:
        _check_sensor(sensor, config)
    only_names = [name for name in names if name not in SENSORS and ":" not in name]
    if given and BLIND in only_names:
        raise InputError(f"The sensors include {given[0].name}, but 'blind' means none; give it alone.")
    return (*(sensor.name for sensor in sensors), *only_names), sensors


def by_name(sensors: Iterable[Sensor]) -> dict[str, Sensor]:
    found: dict[str, Sensor] = {}
    for sensor in sensors:
        if found.setdefault(sensor.name, sensor) is not sensor:
            raise InputError(f"Two sensors are called {sensor.name!r}; give yours another name.")
    return found


def built_in_readers() -> dict[str, str]:
    """For each setting that a built-in sensor or body reads, the flag that would choose such a one."""
    sensors = {name: _find(path, Sensor) for name, path in SENSORS.items()}
    bodies = {name: find_body(name) for name in BODIES}
    wordings = {}
    for flag, parts in (("--sensors", sensors), ("--sim.control", bodies)):
        for setting in dict.fromkeys(setting for part in parts.values() for setting in part.settings):
            readers = [name for name, part in parts.items() if setting in part.settings]
            wordings[setting] = f"{flag} {either(readers)}"
    return wordings


@dataclass(frozen=True, eq=False)
class BoundKernel(Bundle):
    """A sensor's `read` with its readings, or a body's `move` with its actions; a row for each agent."""

    kernel: Any
    state: Any
    rows: Any


@dataclass(frozen=True, eq=False)
class Robot(Bundle):
    """A body and sensors as kernels see them.

    Its numba type names their kernels. So a step that takes it is compiled, and cached, for each such
    combination, with direct calls and no test for a sensor that is off.
    """

    body: Any  # a BoundKernel
    sensors: Any  # a tuple of them


def build_robot(
    config: SimConfig,
    body: Body,
    actions: np.ndarray,
    sensors: Iterable[Sensor],
    readings: Mapping[str, np.ndarray],
) -> Robot:
    """The sensors are read in order, which decides who gets which random numbers."""

    def bound(part: Body | Sensor, kernel: Any, rows: np.ndarray) -> BoundKernel:
        state = part.setup(config, len(rows))
        try:
            return BoundKernel(kernel, state, rows)
        except TypeError as error:
            raise InputError(f"The setup of {part.name} is unusable. {error}") from None

    reads = tuple(bound(sensor, sensor.read, readings[sensor.name]) for sensor in sensors)
    return Robot(bound(body, body.move, actions), reads)


def _check_sensor(sensor: Sensor, config: SimConfig) -> None:
    """Refuse a user's sensor that could not work."""
    _check_members(sensor, "name")
    if sensor.name in SENSOR_NAMES:  # networks, videos and habitat-sim know the built-in ones by name
        if sensor.name not in SENSORS or type(sensor) is not type(_find(SENSORS[sensor.name], Sensor)):
            raise InputError(f"{sensor.name!r} is the name of a built-in sensor; give yours another.")
        return
    _check_compiled(sensor.read, f"The read of {sensor.name}")
    _check_settings(sensor)
    if not isinstance(sensor.features, Encoding):
        raise InputError(
            f"The features of {sensor.name} are {sensor.features!r}; use scaled(), RANGES or ANGLES."
        )
    space = sensor.space(config)
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype == np.float32):
        raise InputError(f"The space of {sensor.name} is {space}; make it a float32 Box of one dimension.")


def _check_members(part: Body | Sensor, *names: str) -> None:
    for name in set(names).difference(dir(part)):
        raise InputError(f"{type(part).__name__} has no `{name}`; see the manual's page on extending.")


def _check_compiled(function: Any, what: str) -> None:
    if not is_jitted(function):
        raise InputError(f"{what} is not compiled; put @staticmethod and @kernel above it.")
    kernel_key(function)  # settled here, before any child is sent a copy


def _check_settings(part: Body | Sensor) -> None:
    known = declared(SimConfig)
    for name in part.settings:
        if name not in known:
            raise InputError(f"{part.name} lists {name!r} among its settings. {suggest(name, known)}")


def _find(path: str, kind: type) -> Any:
    """The object that MODULE:NAME names. A subclass of `kind` stands for an instance of it."""
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{path} cannot be found ({error}). Check its spelling, or install it.") from None
    if inspect.isclass(found) and issubclass(found, kind):
        if missing := sorted(vars(found)["__abstractmethods__"]):
            raise InputError(f"{path} lacks the method `{missing[0]}`, which a {kind.__name__} must have.")
        found = found()
    if not isinstance(found, kind):
        raise InputError(f"{path} is {found!r:.60}; name a {kind.__name__} (see hogwild_envs.robot).")
    return found
