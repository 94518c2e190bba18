"""Every setting. Each field is a flag and a TOML key; one left unset takes the task's tuned value."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.algorithms.common.config import ReplayConfig
from hogwild.algorithms.dqn.config import DQNConfig
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.ppo.config import PPOConfig
from hogwild.algorithms.rewards.config import CuriosityConfig, ReconstructionConfig, check_reward
from hogwild.algorithms.sac.config import SACConfig, SVGConfig
from hogwild.config.atari import AtariConfig
from hogwild.config.explore import ExploreConfig
from hogwild.config.habitat import HabitatConfig
from hogwild.config.nodes import MAX_NODES, SyncConfig
from hogwild.config.objectnav import ObjectNavConfig
from hogwild.config.sim import SimSettings
from hogwild.config.typed import conform
from hogwild.networks.config import NetworkConfig, OptimizerConfig
from hogwild.tasks.eqa.config import EqaConfig
from hogwild_envs.config import check_sensors
from hogwild_envs.errors import InputError, check_range, suggest

ALGORITHMS = ("a3c", "ppo", "imitation", "dqn", "rainbow", "sac", "svg", "efficientzero")
MAX_PROCESSES = 4096
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Train an agent. A setting that is left unset (None) takes the task's tuned value."""

    task: str = "pointnav"
    """pointnav, objectnav, eqa, explore, a Gymnasium id (CartPole-v1, my_module:MyEnv-v0), or none."""
    algo: str | None = None
    """a3c, ppo, imitation, dqn, rainbow, sac, svg, efficientzero, or your module:function."""
    model: str | None = None
    """gru, lstm, mlp or your module:Class; for eqa, cnn, cnn+q, lstm, lstm+q, lstm-mult+q or pacman."""
    sensors: tuple[str, ...] | None = None
    """Any of scan (a row of depths), lidar, depth, rgb, semantic, gps, compass, map (explore); or blind."""
    backend: Literal["builtin", "habitat"] = "builtin"
    """The simulator; habitat needs habitat-sim."""
    reward: tuple[str, ...] | None = None
    """Any of area, coverage, novelty, curiosity and reconstruction, with weights: area novelty=0.1."""
    reward_scale: float | None = None
    """The share s of --reward, by default 1; the task's own reward has the share 1 - s."""
    scenes: str | None = None
    """A pack, a scene file or a folder of them; by default, generated houses."""
    eval_scenes: str | None = None
    """Scenes that decide best.pt; by default your own --scenes, or else the generated validation houses."""
    steps: int | None = None
    """Stop after this many environment steps, over all workers."""
    minutes: float | None = None
    """Stop after this much training time."""
    epochs: int | None = None
    """In place of --steps: as many as there are in so many passes over eqa's demonstrations."""
    seed: int = 0
    lr: float | None = None
    """Learning rate."""
    mode: Literal["train+eval", "train", "eval"] = "train+eval"
    """train leaves out the evaluator; eval is `hogwild eval`."""
    run_dir: Path | None = None
    """Where the run is kept; a run that is already there is resumed. By default, a new one in runs/."""
    checkpoint: Path | None = None
    """Start a new run from these weights: a file, a run folder, or pretrained."""

    num_processes: int | None = None
    """Workers; by default, one for each usable core. 0 runs one in this process, deterministically."""
    max_active: int | None = None
    """Workers that compute at once; by default, the usable cores."""
    envs_per_worker: int | None = None
    """Environments in a worker's batch; by default, fewer as more workers are active."""
    gradients_per_step: int | None = None
    """Gradients averaged for one optimizer step; by default, more as more workers are active."""
    look_ahead: float | None = None
    """Workers pull the weights as if the last step had been repeated so often; it offsets staleness."""
    device: str = "cpu"
    """cuda puts the workers' own models on the GPUs in turn, and cuda:N on one; the shared model stays."""
    fused: bool = True
    """Use the compiled forward and backward passes where the model allows."""
    bfloat16: bool = True
    """Round the factors of A3C's compiled products to bfloat16, on processors where that is faster."""
    cache_mb: float | None = None
    """Memory for each worker's scenes (16), or for its frame features in eqa's imitation (512)."""
    stage_scenes: bool = False
    """Train from a copy of the --scenes pack or folder in $SLURM_TMPDIR or $TMPDIR."""
    nodes: int | None = None
    """Nodes that train together: the tasks of an srun, or else as many on this machine."""

    eval_episodes: int | None = None
    """Episodes in each of the evaluator's passes."""
    eval_seconds: float = 10.0
    """Least time between those passes."""
    eval_max_steps: int = 10_000
    """Cuts short the evaluation episodes of a Gymnasium environment that has no limit of its own."""
    save_seconds: float = 60.0
    """Time between writes of latest.pt."""
    save_steps: int | None = None
    """Steps between numbered checkpoints; by default, one goes with each latest.pt."""
    keep_checkpoints: int = 3
    """How many of the newest numbered checkpoints to keep."""
    hang_seconds: float = 60.0
    """A child that shows no progress for this long is replaced."""
    log_seconds: float = 5.0
    """Time between rows of metrics."""
    debug_histograms: bool = False
    """Also log histograms of each layer's weights and gradients."""
    trace: bool = False
    """Record the time and memory of each stage in each process, and write trace.json."""
    wandb: str | None = None
    """Also log to this Weights & Biases project."""

    sim: SimSettings = field(default_factory=SimSettings)
    atari: AtariConfig = field(default_factory=AtariConfig)
    explore: ExploreConfig = field(default_factory=ExploreConfig)
    habitat: HabitatConfig = field(default_factory=HabitatConfig)
    objectnav: ObjectNavConfig = field(default_factory=ObjectNavConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    sync: SyncConfig = field(default_factory=SyncConfig)
    a3c: A3CConfig = field(default_factory=A3CConfig)
    imitation: ImitationConfig = field(default_factory=ImitationConfig)
    eqa: EqaConfig = field(default_factory=EqaConfig)
    ppo: PPOConfig = field(default_factory=PPOConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    dqn: DQNConfig = field(default_factory=DQNConfig)
    sac: SACConfig = field(default_factory=SACConfig)
    svg: SVGConfig = field(default_factory=SVGConfig)
    efficientzero: EfficientZeroConfig = field(default_factory=EfficientZeroConfig)
    curiosity: CuriosityConfig = field(default_factory=CuriosityConfig)
    reconstruction: ReconstructionConfig = field(default_factory=ReconstructionConfig)

    def __post_init__(self) -> None:
        conform(self)
        _check_common(self)
        if self.algo is not None and self.algo not in ALGORITHMS and ":" not in self.algo:
            raise InputError(
                f"There is no --algo {self.algo!r}. {suggest(self.algo, ALGORITHMS)} "
                "Name your own as module:function."
            )
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise InputError(f"There is no --device {self.device!r}; choose cpu, cuda or cuda:N.")
        object.__setattr__(self, "reward", check_reward(self.reward, self.algo))
        check_range("--reward-scale", self.reward_scale, 0, 1)
        check_range("--steps", self.steps, 1, 10**15)
        check_range("--nodes", self.nodes, 1, MAX_NODES)
        check_range("--epochs", self.epochs, 1, 10**6)
        check_range("--lr", self.lr, 0, 100, above=True)
        check_range("--look-ahead", self.look_ahead, 0, 1000)
        check_range("--keep-checkpoints", self.keep_checkpoints, 0)
        check_range("--envs-per-worker", self.envs_per_worker, 1, 65536)
        check_range("--eval-episodes", self.eval_episodes, 1, 10**6)
        for name in ("max_active", "gradients_per_step"):
            check_range(flag(name), getattr(self, name), 1, MAX_PROCESSES)
        for name in ("minutes", "cache_mb", "eval_seconds", "save_seconds", "save_steps", "log_seconds"):
            check_range(flag(name), getattr(self, name), 0, above=True)


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    """Score a checkpoint or a scripted baseline."""

    checkpoint: Path | None = None
    """A checkpoint, or a run folder for its latest weights."""
    policy: str | None = None
    """In place of a checkpoint: pretrained, or a scripted baseline such as random or oracle."""
    task: str | None = None
    """By default, the checkpoint's, or else pointnav."""
    sensors: tuple[str, ...] | None = None
    """By default, the checkpoint's."""
    backend: Literal["builtin", "habitat"] = "builtin"
    """The simulator, whichever the checkpoint was trained on; habitat needs habitat-sim."""
    scenes: str | None = None
    """A pack, a scene file or a folder of them; by default, the generated test houses."""
    episodes: int | Path | None = None
    """How many, or an episode file; by default the task's own number, 1,000 for pointnav."""
    seed: int = 0
    """Chooses the episodes and the policy's random draws."""
    greedy: bool | None = None
    """Take the likeliest action; by default, navigation policies sample and others do not."""
    num_processes: int | None = None
    """By default, one for each usable core. The scores do not depend on it."""
    out: Path | None = None
    """A CSV file for one row per episode."""
    video: Path | None = None
    """A folder for videos of some of the episodes."""
    video_count: int = 4
    """How many episodes to film."""
    video_format: Literal["gif", "mp4"] = "gif"
    eval_max_steps: int = 10_000
    """Cuts short the episodes of a Gymnasium environment that has no limit of its own."""
    hang_seconds: float = 60.0
    """A child that shows no progress for this long is replaced."""
    sim: dict[str, Any] = field(default_factory=dict)
    """Changes to the checkpoint's simulator settings."""
    objectnav: ObjectNavConfig = field(default_factory=ObjectNavConfig)
    eqa: EqaConfig = field(default_factory=EqaConfig)

    def __post_init__(self) -> None:
        conform(self)
        _check_common(self)
        check_range("--video-count", self.video_count, 1)
        if isinstance(self.episodes, int):
            check_range("--episodes", self.episodes, 1, 10**6)
        if self.checkpoint is not None and self.policy is not None:
            raise InputError("--checkpoint and --policy both say what to score; give only one.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check_common(config: TrainConfig | EvalConfig) -> None:
    check_range("--seed", config.seed, 0, MAX_SEED)
    check_range("--num-processes", config.num_processes, 0, MAX_PROCESSES)
    check_range("--eval-max-steps", config.eval_max_steps, 1)
    check_range("--hang-seconds", config.hang_seconds, 1)
    if config.sensors is not None:
        object.__setattr__(config, "sensors", check_sensors(config.sensors))
