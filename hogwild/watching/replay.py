"""Play navigation episodes again, and keep every step of them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hogwild.engine.protocols import Observation, Policy
from hogwild.scoring.player import Player, Weights, play
from hogwild.scoring.threads import one_thread
from hogwild.tasks.pointnav import NavigationEpisodes
from hogwild.tasks.task import Row
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.scene import Scene

STOPPED_EARLY, STUCK, TIMED_OUT = "stopped early", "stuck", "timed out"
SUCCESS = "success"
STUCK_COLLISIONS = 1 / 3  # of its steps
STUCK_TRAVEL = 1 / 10  # of the distance that walking on every step would cover


@dataclass(frozen=True, kw_only=True)
class Walk:
    scene: Scene
    sim: SimConfig
    poses: np.ndarray  # [T + 1, 3]: x, y and heading
    observations: list[Observation]  # T + 1, without a batch axis
    actions: list[int]  # T
    shortest_path: np.ndarray  # [K, 2], ending at the goal
    row: Row  # this replay's own results

    @property
    def outcome(self) -> str:
        return outcome(self.row, self.sim.forward_m)


def outcome(row: Row, forward_m: float) -> str:
    """Success, or the kind of failure. Stuck and timed-out agents both ran out of steps."""
    if row["success"]:
        return SUCCESS
    if row["stopped"]:
        return STOPPED_EARLY
    is_blocked = row["collisions"] >= STUCK_COLLISIONS * row["steps"]
    return STUCK if is_blocked or row["path_m"] < STUCK_TRAVEL * forward_m * row["steps"] else TIMED_OUT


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
    every = player.episodes
    assert isinstance(every, NavigationEpisodes)
    chosen = dataclasses.replace(every, episodes=[every.episodes[index] for index in indices])
    batch = chosen.open(range(len(indices)), heartbeat)
    poses: list[np.ndarray] = []
    observations: list[Observation] = []

    def keep(observation: Observation) -> None:
        poses.append(batch.poses())
        observations.append(observation)
        heartbeat()

    keep(batch.reset())
    policy = _Recorded(player.policy(batch if weights is None else weights))
    play(batch, observations[0], policy, indices, player.seed, keep)
    walks = []
    for k, row in enumerate(batch.results()):
        if "invalid" not in row and (scene := every.library.index(row["scene"])) is not None:
            end = row["steps"] + 1
            walk = Walk(
                scene=every.library.load(scene),
                sim=every.sim,
                poses=np.array([pose[k] for pose in poses[:end]]),
                observations=[{name: part[k] for name, part in seen.items()} for seen in observations[:end]],
                actions=[int(actions[k]) for actions in policy.actions[: end - 1]],
                shortest_path=batch.shortest_path(k),
                row=row,
            )
            walks.append(walk)
    return walks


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
