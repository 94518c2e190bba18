"""Play navigation episodes again, and keep every step of them.

A batch of episodes must have `poses()` and `action_names`. What else it offers is shown: `plan`,
`shortest_path`, `goal_outlines`, `caption`, `verdict` and `own_map`, each taking a row.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hogwild.engine.protocols import Observation, Policy
from hogwild.evaluation.player import Player, Weights, play
from hogwild.processes.threads import one_thread
from hogwild.tasks.task import Row
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.mapping import Occupancy

STOPPED_EARLY, STUCK, TIMED_OUT = "stopped early", "stuck", "timed out"
SUCCESS = "success"
STUCK_COLLISIONS = 1 / 3  # of its steps
STUCK_TRAVEL = 1 / 10  # of the distance that walking on every step would cover
MAPS_KEPT = 250


@runtime_checkable
class SceneEpisodes(Protocol):
    """An `EpisodeSet` whose episodes are set in scenes. It is a dataclass."""

    library: SceneLibrary
    episodes: list[Any]  # each names its `scene`
    sim: SimConfig


@dataclass(frozen=True, kw_only=True)
class Walk:
    scene: Scene
    sim: SimConfig
    poses: np.ndarray  # [T + 1, 3]: x, y and heading
    observations: list[Observation]  # T + 1, without a batch axis
    actions: list[Any]  # T: numbers of moves, or velocity commands
    action_names: Sequence[str]
    row: Row  # this replay's own results
    shortest_path: np.ndarray  # [K, 2], ending at the goal; empty if there is none
    goal_outlines: Sequence[np.ndarray]
    own_maps: list[Occupancy]  # T + 1 in the frame of the start, or none
    caption: str  # the task in words
    verdict: tuple[str, bool]  # how it ended, and whether that is good

    @property
    def outcome(self) -> str:
        return outcome(self.row, self.sim.step_m) if seeks_goal(self.row) else self.verdict[0]

    @property
    def bumps(self) -> np.ndarray:
        """[T + 1]: whether the agent felt a collision."""
        return np.array([bool(np.any(seen.get("collided", 0))) for seen in self.observations])


def seeks_goal(row: Row) -> bool:
    return row.keys() >= {"success", "spl", "soft_spl", "stopped", "geodesic_m", "path_m"}


def outcome(row: Row, step_m: float) -> str:
    """Success, or the kind of failure. Stuck and timed-out agents both ran out of steps."""
    if row["success"]:
        return SUCCESS
    if row["stopped"]:
        return STOPPED_EARLY
    is_blocked = row["collisions"] >= STUCK_COLLISIONS * row["steps"]
    return STUCK if is_blocked or row["path_m"] < STUCK_TRAVEL * step_m * row["steps"] else TIMED_OUT


@one_thread()
def replay(
    player: Player,
    weights: Weights | None,
    indices: Sequence[int],
    heartbeat: Callable[[], None] = lambda: None,
) -> list[Walk]:
    """Those of the episodes that can be played, each with the random stream that it is scored with.

    Rounding differs with the size of a batch, so on rare occasions a replay takes another turn.
    """
    every: Any = player.episodes
    chosen = dataclasses.replace(every, episodes=[every.episodes[index] for index in indices])
    batch = chosen.open(range(len(indices)), heartbeat)
    poses: list[np.ndarray] = []
    observations: list[Observation] = []
    own_maps: list[list[Occupancy]] = []
    stride = max(1, every.sim.max_steps // MAPS_KEPT)

    def keep(observation: Observation) -> None:
        if hasattr(batch, "own_map"):
            is_due = len(poses) % stride == 0 or len(poses) == every.sim.max_steps
            own_maps.append(list(map(batch.own_map, range(len(batch)))) if is_due else own_maps[-1])
        poses.append(batch.poses())
        observations.append(observation)
        heartbeat()

    def offered(name: str, row: int, otherwise: Any) -> Any:
        return getattr(batch, name)(row) if hasattr(batch, name) else otherwise

    keep(batch.reset())
    policy = _Recorded(player.policy(batch if weights is None else weights))
    play(batch, observations[0], policy, indices, player.seed, keep)
    walks = []
    for k, row in enumerate(batch.results()):
        if "invalid" not in row and (scene := every.library.index(row["scene"])) is not None:
            end, led = row["steps"] + 1, row.get("history", 0)  # while led, the policy's actions are ignored
            walk = Walk(
                scene=offered("plan", k, None) or every.library.load(scene),
                sim=every.sim,
                poses=np.array([pose[k] for pose in poses[:end]]),
                observations=[{name: part[k] for name, part in seen.items()} for seen in observations[:end]],
                actions=[int(seen["previous_action"][k].argmax()) for seen in observations[1 : led + 1]]
                + [actions[k].tolist() for actions in policy.actions[led : end - 1]],
                action_names=batch.action_names,
                row=row,
                shortest_path=offered("shortest_path", k, np.zeros((0, 2))),
                goal_outlines=offered("goal_outlines", k, ()),
                own_maps=[maps[k] for maps in own_maps[:end]],
                caption=offered("caption", k, ""),
                verdict=offered("verdict", k, _verdict(row, every.sim.step_m)),
            )
            walks.append(walk)
    return walks


def _verdict(row: Row, step_m: float) -> tuple[str, bool]:
    if not seeks_goal(row):
        return f"{row['steps']} steps", True
    return (f"success, SPL {row['spl']:.2f}", True) if row["success"] else (outcome(row, step_m), False)


class _Recorded:
    def __init__(self, policy: Policy) -> None:
        self._policy, self.noise_size = policy, policy.noise_size
        self.actions: list[np.ndarray] = []

    def initial_state(self, batch: int) -> np.ndarray:
        return self._policy.initial_state(batch)

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, state = self._policy.act(observation, state, noise)
        self.actions.append(np.array(actions))
        return actions, state
