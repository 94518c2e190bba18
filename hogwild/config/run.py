"""The run's own settings. Those of a task or an algorithm are declared in its folder."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from hogwild import registry
from hogwild.config.values import Values, flatten, nest
from hogwild.references import name_of
from hogwild.specs import NAVIGATION, Offer, not_offered, offered
from hogwild_envs.config import check_sensors
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.profiles import ROBOTS
from hogwild_envs.settings import Condition, Field, Section, declared, flag, setting

Kind = TypeVar("Kind", bound=Section)

MAX_PROCESSES = 4096
MAX_NODES = 1024
MAX_SEED = 2**32 - 1
# What scoring may change in a checkpoint's settings:
EVAL_SECTIONS = ("sim", "objectnav", "eqa", "base", "lidar", "world", "drive", "env")


@dataclass(frozen=True, kw_only=True, init=False)
class _Config(Section):
    """What training and scoring share: top-level settings as fields, and sections as dicts of values."""

    seed: int = setting(0, "Chooses all random numbers.", ge=0, le=MAX_SEED)
    robot: str | None = setting(
        None,
        f"Drive a real robot: {', '.join(ROBOTS)}, or your own profile in a TOML file.",
        resumable=True,  # it is the settings that it stands for that must not change
        shapes_weights=True,
    )
    sensors: tuple[str, ...] | None = setting(
        None,
        "Any of scan (a row of depths), lidar, depth, rgb, semantic, gps, compass, map and sketch; or blind.",
        shapes_weights=True,
        needs=NAVIGATION,
    )
    backend: Literal["builtin", "habitat"] = setting(
        "builtin", "The simulator; habitat needs habitat-sim.", resumable=True
    )
    num_processes: int | None = setting(
        None,
        "Workers; by default, one for each core. 0 runs one in this process, deterministically.",
        ge=0,
        le=MAX_PROCESSES,
        resumable=True,
        per_node=True,
    )
    eval_max_steps: int = setting(
        10_000,
        "Cuts short the evaluation episodes of a Gymnasium environment that has no limit of its own.",
        ge=1,
        needs=not_offered(Offer.SCENES, "a Gymnasium task (in navigation, the limit is --sim.max-steps)"),
    )
    hang_seconds: float = setting(
        60.0, "A child that shows no progress for this long is replaced.", ge=1, resumable=True
    )
    section_values: Values = dataclasses.field(hash=False)  # by dotted name

    def __init__(self, *, section_values: Values | None = None, **settings: Any) -> None:
        own, given = declared(type(self)), {**(section_values or {}), **flatten(settings)}
        for name, field in own.items():
            object.__setattr__(self, name, given.pop(name, field.default))
        rest = {name: self._checked(name, value) for name, value in given.items()}
        object.__setattr__(self, "section_values", {k: v for k, v in rest.items() if v is not None})
        self.__post_init__()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sensors is not None:
            object.__setattr__(self, "sensors", check_sensors(self.sensors))

    @classmethod
    def of(cls, values: Values) -> Self:
        return cls(section_values=values)

    @classmethod
    def fields(cls) -> Mapping[str, Field]:
        """Every built-in setting that it takes, by dotted name."""
        raise NotImplementedError

    @property
    def values(self) -> dict[str, Any]:
        return {**super().values, **self.section_values}

    def plain(self) -> dict[str, Any]:
        """Nested dicts of strings, numbers and lists, as a TOML file or a checkpoint holds them."""
        return nest(self.values)

    def get(self, kind: type[Kind]) -> Kind:
        """One section. A setting that the config does not hold has its declared default."""
        values = self.section_values
        return kind(**{name: values[f.name] for name, f in declared(kind).items() if f.name in values})

    if not TYPE_CHECKING:  # or a checker would let any misspelt attribute through

        def __getattr__(self, name: str) -> Any:
            """Each keyword reads back as an attribute, as in `config.sim.sliding`. What is unset is None."""
            held = {dotted: vars(self).get("section_values", {}).get(dotted) for dotted in self.fields()}
            section = {key.partition(".")[2]: v for key, v in held.items() if key.startswith(f"{name}.")}
            if name not in held and not section:
                raise AttributeError(name)
            return SimpleNamespace(**section) if section else held[name]

    def _checked(self, name: str, value: Any) -> Any:
        if field := self.fields().get(name):
            return None if value is None else field.checked(value)
        raise unknown_setting(name, value, self.fields())


@dataclass(frozen=True, kw_only=True, init=False)
class TrainConfig(_Config):
    """Train an agent. Give a section as a dict, as in `TrainConfig(steps=1e6, sim={"sliding": False})`.

    What is left out takes the tuned value for the task and the algorithm, once the config is resolved.
    """

    task: str = setting(
        "pointnav",
        "pointnav, robot, objectnav, explore, eqa, none, or a Gymnasium id (module:Env-v0).",
        to_plain=name_of,
    )
    algo: str | None = setting(None, f"{', '.join(registry.ALGORITHMS)}, or your module:name.")
    model: str | None = setting(
        None,
        "gru, lstm, mlp or your module:Class; for eqa, cnn, cnn+q, lstm, lstm+q, lstm-mult+q or pacman.",
        shapes_weights=True,
    )
    scenes: str | None = setting(
        None, "A pack, a scene file or a folder of them.", is_input=True, needs=NAVIGATION
    )
    eval_scenes: str | None = setting(
        None,
        "The scenes that decide best.pt. If you give your own --scenes, the default is those.",
        is_input=True,
        needs=NAVIGATION,
    )
    steps: int | None = setting(
        None, "Stop after this many environment steps, over all workers.", ge=1, le=10**15, resumable=True
    )
    minutes: float | None = setting(None, "Stop after this much training time.", gt=0, resumable=True)
    epochs: int | None = setting(
        None,
        "Stop after this many passes over the demonstrations, in place of --steps.",
        ge=1,
        le=10**6,
        resumable=True,
        needs=offered(Offer.DEMONSTRATIONS, "stored demonstrations, as in imitation on eqa"),
    )
    lr: float | None = setting(None, "The learning rate.", gt=0, le=100)
    mode: Literal["train+eval", "train", "eval"] = setting(
        "train+eval", "train leaves out the evaluator, and eval is `hogwild eval`.", resumable=True
    )
    run_dir: Path | None = setting(
        None,
        "Where the run is kept; by default, a new folder in runs/. A run there is resumed.",
        resumable=True,
    )
    checkpoint: Path | None = setting(
        None, "Start a new run from these weights: a file, a run folder, or pretrained."
    )

    max_active: int | None = setting(
        None,
        "Workers that compute at once; by default, the usable cores.",
        ge=1,
        le=MAX_PROCESSES,
        resumable=True,
        per_node=True,
    )
    envs_per_worker: int | None = setting(
        None,
        "Environments in a worker's batch; by default, fewer as more workers are active.",
        ge=1,
        le=65536,
        resumable=True,
    )
    gradients_per_step: int | None = setting(
        None,
        "Gradients averaged for one optimizer step; by default, more as more workers are active.",
        ge=1,
        le=MAX_PROCESSES,
        resumable=True,
        per_node=True,
    )
    look_ahead: float | None = setting(
        None,
        "Workers pull the weights as if the last step had been repeated so often, which offsets staleness.",
        ge=0,
        le=1000,
        resumable=True,
        per_node=True,
    )
    device: str = setting(
        "cpu",
        "cuda puts the workers' own models on the GPUs in turn, and cuda:N on one. The shared model stays.",
        resumable=True,
        per_node=True,
    )
    fused: bool = setting(
        True, "Use the compiled forward and backward passes where the model allows.", resumable=True
    )
    bfloat16: bool = setting(
        True,
        "Round the factors of A3C's compiled products to 16 bits, on processors where that is faster.",
        resumable=True,
        needs=Condition(lambda _: False, "--algo a3c"),  # whose spec says that it reads this
    )
    cache_mb: float | None = setting(
        None,
        "Memory for each worker's scenes, or for its frame features in imitation on eqa.",
        gt=0,
        resumable=True,
        per_node=True,
        needs=NAVIGATION,
    )
    stage_scenes: bool = setting(
        False,
        "Train from a copy of the --scenes pack or folder in $SLURM_TMPDIR or $TMPDIR.",
        resumable=True,
        needs=NAVIGATION,
        per_node=True,
    )
    nodes: int | None = setting(
        None,
        "Nodes that train together: the tasks of an srun, or else as many on this machine.",
        ge=1,
        le=MAX_NODES,
        resumable=True,
    )

    eval_episodes: int | None = setting(None, "Episodes in each of the evaluator's passes.", ge=1, le=10**6)
    eval_seconds: float = setting(10.0, "The least time between those passes.", gt=0, resumable=True)
    eval_steps: int | None = setting(
        None,
        "Make those passes at each multiple of this many steps instead, while the workers wait.",
        ge=1,
        le=10**15,
        resumable=True,
        needs=Condition(
            lambda settings: settings["mode"] != "train" and Offer.ENVIRONMENT in settings["offers"],
            "an evaluator, as in --mode train+eval",
        ),
    )
    save_seconds: float = setting(60.0, "The time between writes of latest.pt.", gt=0, resumable=True)
    save_steps: int | None = setting(
        None,
        "Steps between numbered checkpoints; by default, one goes with each latest.pt.",
        gt=0,
        resumable=True,
    )
    keep_checkpoints: int = setting(
        3, "How many of the newest numbered checkpoints to keep.", ge=0, resumable=True
    )
    log_seconds: float = setting(5.0, "The time between rows of metrics.", gt=0, resumable=True)
    debug_histograms: bool = setting(
        False, "Also log histograms of each layer's weights and gradients.", resumable=True
    )
    trace: bool = setting(
        False, "Record the time and memory of each stage, and write trace.json.", resumable=True
    )
    wandb: str | None = setting(None, "Also log to this Weights & Biases project.", resumable=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.algo is not None:
            registry.algorithm_spec(self.algo, may_import=False)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise InputError(f"There is no --device {self.device!r}; choose cpu, cuda or cuda:N.")

    @classmethod
    @functools.cache
    def fields(cls) -> Mapping[str, Field]:
        return fields_of([cls, *registry.all_sections()])

    @property
    def losses(self) -> tuple[str, ...] | None:
        return self.section_values.get("losses")

    def without_losses(self) -> "TrainConfig":
        """A policy is scored and exported without its extra losses, whose modules need not be at hand."""
        if "losses" not in self.section_values:
            return self
        return self.of({n: v for n, v in self.values.items() if n in self.fields() and n != "losses"})

    def _checked(self, name: str, value: Any) -> Any:
        """A section that is not built in may be a user's algorithm's or loss's, so `resolve` checks it."""
        section, dot, _ = name.partition(".")
        is_built_in = section in self.fields() or section in {
            kind.section for kind in registry.all_sections()
        }
        return super()._checked(name, value) if is_built_in or not dot else value


@dataclass(frozen=True, kw_only=True, init=False)
class EvalConfig(_Config):
    """Score a checkpoint or a scripted baseline. What is left out comes from the checkpoint."""

    checkpoint: Path | None = setting(None, "A checkpoint, or a run folder for its latest weights.")
    policy: str | None = setting(
        None, "In place of a checkpoint: pretrained, or a scripted baseline such as oracle or dwa."
    )
    task: str | None = setting(None, "By default, the checkpoint's, or else pointnav.", to_plain=name_of)
    scenes: str | None = setting(
        None, "A pack, a scene file or a folder of them; by default, the generated test houses."
    )
    episodes: int | Path | None = setting(
        None, "How many, or an episode file; by default the task's own number.", ge=1, le=10**6
    )
    greedy: bool | None = setting(
        None, "Take the likeliest action; by default, navigation policies sample and others do not."
    )
    out: Path | None = setting(None, "A CSV file for one row per episode.")
    video: Path | None = setting(None, "A folder for videos of some of the episodes.")
    video_count: int = setting(4, "How many episodes to film.", ge=1)
    video_format: Literal["gif", "mp4"] = setting("gif", "mp4 needs the extra of that name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.checkpoint is not None and self.policy is not None:
            raise InputError("--checkpoint and --policy both say what to score; give only one.")
        for name in ("video_count", "video_format"):
            if self.video is None and vars(self)[name] != self.fields()[name].default:
                raise InputError(f"{flag(name)} has no effect without --video. Leave it out.")

    @classmethod
    @functools.cache
    def fields(cls) -> Mapping[str, Field]:
        return fields_of([cls, *(kind for kind in registry.all_sections() if kind.section in EVAL_SECTIONS)])


def fields_of(kinds: Iterable[type[Section]]) -> dict[str, Field]:
    return {field.name: field for kind in kinds for field in declared(kind).values()}


def unknown_setting(name: str, value: Any, known: Iterable[str]) -> InputError:
    names, last = list(known), name.rpartition(".")[2]
    if any(other.startswith(f"{name}.") for other in names):
        return InputError(f"{name} is {value!r:.80}; set it to a table of settings.")
    if last in names:
        advice = f"Move {last} above the first [section]."
    elif elsewhere := [other for other in names if other.endswith(f".{last}")]:
        advice = f"Did you mean {elsewhere[0]!r}?"
    elif not (advice := suggest(name, names)).startswith("Did"):  # they are too many to list
        advice = "`hogwild train --help all` lists them."
    return InputError(f"There is no setting {name!r}. {advice}")
