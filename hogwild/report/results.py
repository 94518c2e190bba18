"""A run's results on its validation episodes: from its files, and by playing what those lack."""

import functools
import hashlib
import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from hogwild import builders
from hogwild.config.resolve import navigates, with_defaults
from hogwild.config.robot import ROBOT_TASK
from hogwild.config.run import EVAL_SECTIONS, TrainConfig
from hogwild.errors import RunError
from hogwild.evaluation.filming import record_trajectories
from hogwild.evaluation.player import LearnedPolicy, Player, PlayRequest, Weights, play
from hogwild.evaluation.scores import summarise
from hogwild.networks.spaces import Spaces
from hogwild.processes.child import one_thread
from hogwild.processes.pool import Handler, Pool, run_requests
from hogwild.processes.supervisor import Supervisor
from hogwild.report.episodes import EpisodePicture, choose_episodes, episode_picture
from hogwild.report.run_files import RunFiles
from hogwild.runs.checkpoint import CheckpointDir, find_checkpoint
from hogwild.runs.restore import load_weights
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild.tasks.task import VALIDATION_SEED, Baselines, EpisodeSet, Row
from hogwild_envs.config import SKETCH, SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.files import OutputKind, starts_with
from hogwild_envs.tasks.pointnav.own_map import range_sensor_among

Scores = dict[str, Any]
_BASELINES_FILE = OutputKind("a record of baselines", starts_with(rb'\{"episodes": "\w+", "baselines": '))

log = logging.getLogger("hogwild")

LEAST_CHILD_SECONDS, MOST_CHILD_SECONDS = 4.0, 120.0


@dataclass(kw_only=True, eq=False)
class RunResults:
    """A run's scores on its validation episodes, and what goes beside them."""

    run: RunFiles
    scores: Scores | None = None
    env_steps: int = 0  # of the weights that were scored
    rows: list[Row] = field(default_factory=list)
    baselines: dict[str, Scores] = field(default_factory=dict)
    on_baseline_episodes: Scores | None = None  # the agent's, if the baselines played only the first few
    pictures: list[EpisodePicture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def results_from_files(run: RunFiles) -> RunResults:
    results, last = RunResults(run=run, rows=run.rows, notes=list(run.notes)), run.history.last
    if scores := run.summary.get("eval"):
        results.scores, results.env_steps = scores, run.summary["env_steps"]
        if "untouched" in run.metrics and "untouched" not in scores and run.rows:
            _add_untouched(results, scores)
    elif all(f"eval/{name}" in last for name in (*run.metrics[:1], "episodes", "env_steps")):
        logged = [name for name in (*run.metrics, "episodes") if f"eval/{name}" in last]
        results.scores = {name: last[f"eval/{name}"] for name in logged} | {"ci95": {}}
        results.scores["cut_episodes"] = int(last.get("eval/cut_episodes", 0))
        if invalid := int(last.get("eval/invalid_episodes", 0)):
            results.scores["invalid_episodes"] = {"cause not logged": invalid}
        results.env_steps = int(last["eval/env_steps"])
    if run.rows:
        results.baselines = _read_baselines(run, episodes_key(run, run.rows))
    return results


def _add_untouched(results: RunResults, scores: Scores) -> None:
    """A run from 0.1.0 did not store this metric, but did store what it follows from."""
    results.rows = [
        row if "invalid" in row else row | {"untouched": float(row["success"] and not row["collisions"])}
        for row in results.rows
    ]
    added = summarise(results.rows, ["untouched"])
    results.scores = scores | {"untouched": added["untouched"], "ci95": scores["ci95"] | added["ci95"]}


class ResultsBuilder:
    """Adds to a run's results. What cannot be done becomes a note on the page."""

    def __init__(self, results: RunResults, *, seconds: float = math.inf, episodes: EpisodeSet | None = None):
        self._results, self._run = results, results.run
        self._seconds, self._given_episodes = seconds, episodes

    def add_scores(self) -> None:
        """Play the newest checkpoint, if the run has left no episodes of its own."""
        results = self._results
        if results.rows or not builders.task_type(self._run.task).metrics:
            return
        with self._failure_as_note("The newest checkpoint was not scored"):
            player, weights, env_steps = self._agent
            answers = self._run_requests(
                player, [PlayRequest(batch, weights) for batch in self._episodes.batches]
            )
            rows = [row for batch in answers for row in batch]
            results.scores = summarise(rows, self._run.metrics)
            results.rows, results.env_steps = rows, env_steps

    def add_baselines(self, known: dict[str, dict[str, Scores]]) -> None:
        """`known` is shared by the runs of one report, which often have the same episodes."""
        results, metrics = self._results, self._run.metrics
        if not results.rows:
            return
        key = episodes_key(self._run, results.rows)
        run = self._run  # replan maps with the run's own sensor
        with_sensor = f"{key} {run.sim and range_sensor_among(run.config.get('sensors', ()), run.sim)}"
        results.baselines = results.baselines or known.get(with_sensor) or _read_baselines(run, key)
        # Those that 0.1.0 stored lack replan and untouched, and stand only if no others can be played.
        is_old = any("untouched" in metrics and "untouched" not in one for one in results.baselines.values())
        if not results.baselines or is_old:
            with self._failure_as_note(f"{'Some' if is_old else 'The'} baselines are missing"):
                self._check_episodes()
                policies = builders.build_task(self._config).baselines()
                player = BaselinePlayer(_without_sketch(self._episodes), policies, VALIDATION_SEED)
                answers = self._run_requests(player, list(self._episodes.batches))
                played = {name: [row for batch in answers for row in batch[name]] for name in policies}
                results.baselines = {name: summarise(rows, metrics) for name, rows in played.items()}
                if (count := max(map(len, played.values()), default=math.inf)) < len(results.rows):
                    results.on_baseline_episodes = summarise(results.rows[: int(count)], metrics)
                    return
                _write_baselines(self._run, key, results.baselines)
        known[with_sensor] = results.baselines

    def add_pictures(self) -> None:
        results = self._results
        if not any("scene" in row and "invalid" not in row for row in results.rows):
            return
        with self._failure_as_note("The pictures are missing"):
            self._check_episodes()
            player, weights, env_steps = self._agent
            if env_steps != results.env_steps:
                results.notes.append(f"The pictures show the weights of step {env_steps:,}.")
            lead = next(name for name in self._run.metrics if name in (results.scores or {}))
            chosen = choose_episodes(results.rows, self._config.get(SimConfig).step_m, lead)
            roles, indices = zip(*chosen, strict=True)
            (trajectories,) = self._run_requests(
                functools.partial(record_trajectories, player, weights), [indices]
            )
            if len(trajectories) < len(indices):
                raise InputError(f"Some scenes in {self._config.eval_scenes} can no longer be played.")
            results.pictures = [
                episode_picture(*pair, self._run.metrics) for pair in zip(trajectories, roles, strict=True)
            ]

    @functools.cached_property
    def _config(self) -> TrainConfig:
        """Never with zero processes, which would have a Gymnasium task build its environment here."""
        config = with_defaults(TrainConfig(**self._run.config | {"num_processes": None}))
        if navigates(config.task):
            return config
        return TrainConfig.of({"env.single_instance": False} | config.values)  # the run has found that out

    @functools.cached_property
    def _episodes(self) -> EpisodeSet:
        config = self._config
        assert config.eval_episodes
        task = builders.build_task(config)
        return self._given_episodes or task.episodes(
            config.eval_scenes, config.eval_episodes, VALIDATION_SEED
        )

    @functools.cached_property
    def _agent(self) -> tuple[Player, Weights, int]:
        path, checkpoint = find_checkpoint(self._run.folder.path)
        if not self._run.summary:  # between two saves, best.pt can be the newer
            with suppress(InputError):
                best = find_checkpoint(CheckpointDir(self._run.folder.checkpoints).best)
                path, checkpoint = (
                    best if best.checkpoint.env_steps > checkpoint.env_steps else (path, checkpoint)
                )
        task, spaces = builders.build_task(self._config), Spaces.from_description(checkpoint.spaces)
        make_policy = functools.partial(builders.build_policy, spaces=spaces, greedy=task.greedy)
        make_model = builders.model_maker(self._config, task, spaces)
        with torch.random.fork_rng(devices=[]):
            load_weights(path, checkpoint, make_model())
        player = Player(self._episodes, LearnedPolicy(make_model, make_policy), VALIDATION_SEED)
        return player, Weights.of(checkpoint), checkpoint.env_steps

    def _run_requests(self, handler: Handler, requests: list) -> list:
        if self._config.backend != "builtin":
            return _run_in_child(handler, requests, self._seconds, self._config.hang_seconds)
        if isinstance(self._episodes, NavigationEpisodes):
            return _run_here(handler, requests, self._seconds)
        seconds = min(max(self._seconds, LEAST_CHILD_SECONDS), MOST_CHILD_SECONDS)
        return _run_in_child_with_deadline(handler, requests, seconds)

    def _check_episodes(self) -> None:
        if not isinstance(self._episodes, NavigationEpisodes):
            return
        leeway_m = 0.01 if self._config.backend == "builtin" else math.inf  # others measure for themselves
        episodes, rows = self._episodes.episodes, self._results.rows
        if len(episodes) != len(rows) or any(
            episode.scene != row.get("scene", "")
            or abs((episode.geodesic_m or math.nan) - row.get("geodesic_m", math.nan)) > leeway_m
            for episode, row in zip(episodes, rows, strict=True)
        ):
            raise InputError(f"The scenes in {self._config.eval_scenes} have changed since the run.")

    @contextmanager
    def _failure_as_note(self, what: str) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError) as error:
            scenes = str(self._run.config.get("eval_scenes", "generated:"))
            has_moved = not scenes.startswith("generated:") and not Path(scenes).exists()
            cause = f"The run's scenes are no longer at {scenes}." if has_moved else str(error)
            self._results.notes.append(f"{what}. {cause.splitlines()[0]}")
            log.warning("Report of %s: %s", self._run.name, self._results.notes[-1])


@dataclass(frozen=True)
class BaselinePlayer:
    """A pool's handler that plays a batch with every baseline, so that its scenes load once."""

    episodes: EpisodeSet
    baselines: Baselines
    seed: int

    def __call__(self, indices: range, heartbeat: Callable[[], None]) -> dict[str, list[Row]]:
        batch, rows = self.episodes.open(indices, heartbeat), {}
        for name, make_policy in self.baselines.items():
            observation = batch.reset()
            play(batch, observation, make_policy(batch), indices, self.seed, lambda _: heartbeat())
            rows[name] = batch.results()
        return rows


def _without_sketch(episodes: EpisodeSet) -> EpisodeSet:
    """No baseline reads it, and it costs more than they do."""
    if (
        not (isinstance(episodes, NavigationEpisodes) and isinstance(episodes.sensors, tuple))
        or episodes.wrappers
    ):
        return episodes
    return replace(episodes, sensors=tuple(sensor for sensor in episodes.sensors if sensor != SKETCH))


def episodes_key(run: RunFiles, rows: Sequence[Row]) -> str:
    """Equal for runs that were scored on the same episodes, by the same rules."""
    # Stored baselines are found by this key, and those of 0.1.0 had no such costs.
    sim = run.sim and {name: v for name, v in vars(run.sim).items() if v or not name.endswith("_cost")}
    rules = [run.task, run.config.get("backend"), sim, run.config.get("eval_max_steps")]
    if run.task == "explore":  # the frontier baseline maps with the depth camera if there is one
        rules.append("depth" in run.config.get("sensors", ()))
    if run.task == ROBOT_TASK:
        rules += [run.config.get(section) for section in EVAL_SECTIONS if section != "env"]
    rules += filter(None, map(run.config.get("env", {}).get, ("kwargs", "wrappers")))
    episodes = [(row.get("scene"), row.get("episode_id"), round(row.get("geodesic_m", 0), 3)) for row in rows]
    return hashlib.sha256(json.dumps([rules, episodes], sort_keys=True, default=str).encode()).hexdigest()


def _read_baselines(run: RunFiles, key: str) -> dict[str, Scores]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        kept = json.loads(_baselines_path(run).read_bytes())
        if kept["episodes"] == key:
            return kept["baselines"]
    return {}


def _write_baselines(run: RunFiles, key: str, baselines: dict[str, Scores]) -> None:
    with suppress(OSError, InputError):  # a read-only run is reported all the same
        _baselines_path(run).parent.mkdir(exist_ok=True)
        _BASELINES_FILE.write(
            _baselines_path(run), json.dumps({"episodes": key, "baselines": baselines}).encode()
        )


def _baselines_path(run: RunFiles) -> Path:
    return run.folder.path / "eval" / "baselines.json"


@one_thread()
def _run_here(handler: Handler, requests: Sequence[Any], seconds: float) -> list[Any]:
    """Answer the first request, and then as many as are expected to fit in the time."""
    started, answers = time.monotonic(), list[Any]()
    for request in requests:
        answers.append(handler(request, lambda: None))
        if (time.monotonic() - started) * (1 + 1 / len(answers)) > seconds:
            break
    return answers


def _run_in_child(
    handler: Handler, requests: Sequence[Any], seconds: float, hang_seconds: float
) -> list[Any]:
    """`_run_here` in a child, for a simulator that may crash."""

    def answer(given: Sequence[Any], heartbeat: Callable[[], None]) -> list[Any]:
        return _run_here(lambda request, _: handler(request, heartbeat), given, seconds)

    return run_requests(answer, [requests], ["report"], hang_seconds=hang_seconds)[0]


def _run_in_child_with_deadline(handler: Handler, requests: Sequence[Any], seconds: float) -> list[Any]:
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
