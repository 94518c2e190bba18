"""The scripted baselines, on a run's own validation episodes."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.engine.protocols import Policy
from hogwild.errors import RunError
from hogwild.evaluation.player import play
from hogwild.processes.pool import Handler, Pool, run_requests
from hogwild.processes.supervisor import Supervisor
from hogwild.processes.threads import one_thread
from hogwild.report.files import RunFiles
from hogwild.tasks.task import EpisodeSet, Row
from hogwild_envs.errors import InputError
from hogwild_envs.outputs import Output, starts_with

Scores = dict[str, Any]
_KEPT = Output("a record of baselines", starts_with(rb'\{"episodes": "\w+", "baselines": '))


@dataclass(frozen=True)
class BaselinePlayer:
    """A pool's handler that plays a batch with every baseline, so that its scenes load once."""

    episodes: EpisodeSet
    baselines: Mapping[str, Callable[[Any], Policy]]
    seed: int

    def __call__(self, indices: range, heartbeat: Callable[[], None]) -> dict[str, list[Row]]:
        batch, rows = self.episodes.open(indices, heartbeat), {}
        for name, make_policy in self.baselines.items():
            observation = batch.reset()
            play(batch, observation, make_policy(batch), indices, self.seed, lambda _: heartbeat())
            rows[name] = batch.results()
        return rows


@one_thread()
def answer_here(handler: Handler, requests: Sequence[Any], seconds: float) -> list[Any]:
    """Answer the first request, and then as many as are expected to fit in the time."""
    started, answers = time.monotonic(), list[Any]()
    for request in requests:
        answers.append(handler(request, lambda: None))
        if (time.monotonic() - started) * (1 + 1 / len(answers)) > seconds:
            break
    return answers


def answer_apart(handler: Handler, requests: Sequence[Any], seconds: float, hang_seconds: float) -> list[Any]:
    """`answer_here` in a child, for a simulator that may crash."""

    def answer(given: Sequence[Any], heartbeat: Callable[[], None]) -> list[Any]:
        return answer_here(lambda request, _: handler(request, heartbeat), given, seconds)

    return run_requests(answer, [requests], ["report"], hang_seconds=hang_seconds)[0]


def answer_in_child(handler: Handler, requests: Sequence[Any], seconds: float) -> list[Any]:
    """For an environment that may hang or crash."""
    with Supervisor(1, hang_seconds=seconds) as supervisor:
        pool = Pool(supervisor, handler, ["report"])
        pool.submit(requests)
        deadline = time.monotonic() + seconds
        while (answers := pool.answers()) is None:
            supervisor.poll(0.05)
            if pool.error:
                raise pool.error
            if time.monotonic() > deadline:
                raise RunError(f"The environment did not finish its episodes in {seconds:.0f} seconds.")
        return answers


def episodes_key(run: RunFiles, rows: Sequence[Row]) -> str:
    """Equal for runs that were scored on the same episodes, by the same rules."""
    rules = [run.config.get(name) for name in ("task", "backend", "sim", "eval_max_steps")]
    if run.task == "explore":  # the frontier baseline maps with the depth camera if there is one
        rules.append("depth" in run.config.get("sensors", ()))
    episodes = [(row.get("scene"), row.get("episode_id"), round(row.get("geodesic_m", 0), 3)) for row in rows]
    return hashlib.sha256(json.dumps([rules, episodes], sort_keys=True, default=str).encode()).hexdigest()


def recall(run: RunFiles, key: str) -> dict[str, Scores]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        kept = json.loads(_kept_path(run).read_bytes())
        if kept["episodes"] == key:
            return kept["baselines"]
    return {}


def remember(run: RunFiles, key: str, baselines: dict[str, Scores]) -> None:
    with suppress(OSError, InputError):  # a read-only run is reported all the same
        _kept_path(run).parent.mkdir(exist_ok=True)
        _KEPT.write(_kept_path(run), json.dumps({"episodes": key, "baselines": baselines}).encode())


def _kept_path(run: RunFiles) -> Path:
    return run.folder.path / "eval" / "baselines.json"
