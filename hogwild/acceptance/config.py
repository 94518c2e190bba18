"""What the check drives, where, and under which conditions."""

from dataclasses import dataclass
from pathlib import Path

from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import REQUIRED, Section, setting


@dataclass(frozen=True)
class Condition:
    """How the robot is worse than its profile. No driver is told."""

    meaning: str
    added_latency_s: float = 0.0
    acceleration_share: float = 1.0
    added_noise_m: float = 0.0
    lost_beams: float = 0.0  # at least this share
    sweeps: bool = False  # each beam is from its own moment of the last period, as in a spinning lidar
    blind_share: float = 0.0  # of the time, for which a patch of the scan is lost
    frozen_share: float = 0.0  # of the time, for which the last scan comes again


NOMINAL = "profile"
CONDITIONS = {
    NOMINAL: Condition("As the profile has it"),
    "late": Condition("0.1 s more latency", added_latency_s=0.1),
    "later": Condition("0.3 s more latency", added_latency_s=0.3),
    "weak": Condition("Half the acceleration", acceleration_share=0.5),
    "weaker": Condition("A quarter of the acceleration", acceleration_share=0.25),
    "dropouts": Condition("30% of beams fail", lost_beams=0.3),
    "noisy": Condition("0.02 m more noise in each range", added_noise_m=0.02),
    "smeared": Condition("A scan takes a whole period to sweep", sweeps=True),
    "blinded": Condition("60° of the scan is lost, a fifth of the time", blind_share=0.2),
    "frozen": Condition("The scan freezes, a tenth of the time", frozen_share=0.1),
    "worn": Condition(
        "0.1 s more latency, half the acceleration, and 15% of beams fail",
        added_latency_s=0.1,
        acceleration_share=0.5,
        lost_beams=0.15,
    ),
}


@dataclass(frozen=True, kw_only=True)
class CheckConfig(Section):
    run: Path = setting(REQUIRED, "A robot's run folder or checkpoint, or pretrained.", positional=True)
    robot: str | None = setting(
        None,
        "A robot's name or profile, in place of the checkpoint's. With pretrained, it picks the weights.",
    )
    scenes: str | None = setting(None, "Your map, or any other scenes; by default, generated test scenes.")
    episodes: int | Path = setting(30, "How many for each condition, or an episode file.", ge=1, le=100_000)
    conditions: tuple[str, ...] = setting(tuple(CONDITIONS), f"Those to try, besides {NOMINAL}.")
    min_route_m: float | None = setting(None, "The shortest route to draw; by default, the run's.", gt=0)
    max_route_m: float | None = setting(None, "The longest.", gt=0)
    global_path: bool = setting(False, "Give the drivers the shortest path, as a global planner would.")
    clutter: float = setting(0.0, "Boxes and posts to add, for each 10 m² of floor.", ge=0, le=20)
    guard: bool = setting(True, "Whether the driver's guard is on.")
    dwa: bool = setting(True, "Whether the dwa baseline drives the same episodes.")
    seed: int = setting(0, "Of the episodes and the faults.", ge=0)
    num_processes: int | None = setting(None, "Workers; by default, one for each core.", ge=0, le=1024)
    out: Path | None = setting(None, "The page; by default, check.html in the run folder, or else here.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in set(self.conditions).difference(CONDITIONS):
            raise InputError(f"There is no condition {name!r}. {suggest(name, CONDITIONS)}")
        object.__setattr__(self, "conditions", tuple(dict.fromkeys((NOMINAL, *self.conditions))))
