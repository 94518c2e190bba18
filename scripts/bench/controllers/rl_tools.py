"""rl-tools' SAC and PPO, through its Python package, with MKL. It compiles once for each setting."""

import hashlib
import json
from typing import Any

import gymnasium
import numpy as np
import rltools

from controllers.course import Peer


def main(peer: Peer) -> None:
    given = peer.given

    def make() -> gymnasium.Env:
        env = gymnasium.wrappers.RescaleAction(
            gymnasium.make(given.task, disable_env_checker=True), np.float32(-1), np.float32(1)
        )
        env.reset(seed=next(seeds))
        return (
            gymnasium.wrappers.DtypeObservation(env, np.float32)
            if env.observation_space.dtype != np.float32
            else env
        )

    seeds = iter(range(1000 * given.seed, 10**9))
    name = hashlib.sha256(json.dumps([given.task, given.settings]).encode()).hexdigest()[:12]
    algorithm = getattr(rltools, given.algorithm)
    state = algorithm(make, enable_evaluation=False, interface_name=name, **given.settings).State(given.seed)
    high = np.asarray(gymnasium.make(given.task).action_space.high)  # type: ignore[attr-defined]
    per_step = given.settings.get("N_ENVIRONMENTS", 1) * given.settings.get(
        "ON_POLICY_RUNNER_STEPS_PER_ENV", 1
    )

    def act(observation: Any) -> Any:
        return high * state.action(observation.astype(np.float32)).clip(-1, 1)

    steps = per_step
    while not state.step() and peer.goes_on(act, steps):
        steps += per_step


if __name__ == "__main__":
    main(Peer())
