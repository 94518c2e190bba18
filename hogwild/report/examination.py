"""The parts of a report that take playing: baselines, pictures, and scores that the run has not left."""

import functools
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

from hogwild.config.schema import TrainConfig
from hogwild.config.typed import updated
from hogwild.errors import RunError
from hogwild.evaluation.player import LearnedPolicy, Player, Request, Weights, as_weights
from hogwild.evaluation.scores import summarise
from hogwild.networks.spaces import Spaces
from hogwild.processes.pool import Handler
from hogwild.report import baselines
from hogwild.report.baselines import Scores
from hogwild.report.files import RunFiles
from hogwild.report.pictures import Picture, choose_episodes, picture_of
from hogwild.runs.restore import load_weights
from hogwild.runs.shelf import Shelf, find_checkpoint
from hogwild.tasks import catalogue
from hogwild.tasks.task import VALIDATION_SEED, EpisodeSet, Row
from hogwild.video.replay import SceneEpisodes, replay
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

LEAST_CHILD_SECONDS, MOST_CHILD_SECONDS = 4.0, 120.0


@dataclass(kw_only=True, eq=False)
class Findings:
    """A run's scores on its validation episodes, and what goes beside them."""

    run: RunFiles
    scores: Scores | None = None
    env_steps: int = 0  # of the weights that were scored
    rows: list[Row] = field(default_factory=list)
    baselines: dict[str, Scores] = field(default_factory=dict)
    compared: Scores | None = None  # the agent on the baselines' episodes, if those are only the first few
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def from_files(run: RunFiles) -> Findings:
    found, last = Findings(run=run, rows=run.rows, notes=list(run.notes)), run.history.last
    if scores := run.summary.get("eval"):
        found.scores, found.env_steps = scores, run.summary["env_steps"]
    elif all(f"eval/{name}" in last for name in (*run.metrics, "episodes", "env_steps")):
        found.scores = {name: last[f"eval/{name}"] for name in (*run.metrics, "episodes")} | {"ci95": {}}
        found.scores["cut_episodes"] = int(last.get("eval/cut_episodes", 0))
        if invalid := int(last.get("eval/invalid_episodes", 0)):
            found.scores["invalid_episodes"] = {"cause not logged": invalid}
        found.env_steps = int(last["eval/env_steps"])
    if run.rows:
        found.baselines = baselines.recall(run, baselines.episodes_key(run, run.rows))
    return found


class Examiner:
    """Adds to a run's findings. What cannot be done becomes a note on the page."""

    def __init__(self, found: Findings, *, seconds: float = math.inf, episodes: EpisodeSet | None = None):
        self._found, self._run, self._seconds, self._given = found, found.run, seconds, episodes

    def score(self) -> None:
        """Play the newest checkpoint, if the run has left no episodes of its own."""
        found = self._found
        if found.rows or not catalogue.task_type(self._run.task).metrics:
            return
        with self._noting("The newest checkpoint was not scored"):
            player, weights, env_steps = self._agent
            answers = self._answer(player, [Request(batch, weights) for batch in self._episodes.batches])
            rows = [row for batch in answers for row in batch]
            found.scores = summarise(rows, self._run.metrics)
            found.rows, found.env_steps = rows, env_steps

    def add_baselines(self, known: dict[str, dict[str, Scores]]) -> None:
        """`known` is shared by the runs of one report, which often have the same episodes."""
        found, metrics = self._found, self._run.metrics
        if not found.rows:
            return
        key = baselines.episodes_key(self._run, found.rows)
        found.baselines = found.baselines or known.get(key) or baselines.recall(self._run, key)
        if not found.baselines:
            with self._noting("The baselines are missing"):
                self._check_episodes()
                policies = catalogue.build_task(self._config).baselines()
                player = baselines.BaselinePlayer(self._episodes, policies, VALIDATION_SEED)
                answers = self._answer(player, list(self._episodes.batches))
                played = {name: [row for batch in answers for row in batch[name]] for name in policies}
                found.baselines = {name: summarise(rows, metrics) for name, rows in played.items()}
                if (count := max(map(len, played.values()), default=math.inf)) < len(found.rows):
                    found.compared = summarise(found.rows[: int(count)], metrics)
                    return
                baselines.remember(self._run, key, found.baselines)
        known[key] = found.baselines

    def add_pictures(self) -> None:
        found = self._found
        if not any("scene" in row and "invalid" not in row for row in found.rows):
            return
        with self._noting("The pictures are missing"):
            self._check_episodes()
            player, weights, env_steps = self._agent
            if env_steps != found.env_steps:
                found.notes.append(f"The pictures show the weights of step {env_steps:,}.")
            lead = next(name for name in self._run.metrics if name in (found.scores or {}))
            chosen = choose_episodes(found.rows, self._config.sim.step_m, lead)
            roles, indices = zip(*chosen, strict=True)
            (walks,) = self._answer(functools.partial(replay, player, weights), [indices])
            if len(walks) < len(indices):
                raise InputError(f"Some scenes in {self._config.eval_scenes} can no longer be played.")
            found.pictures = [picture_of(*pair, self._run.metrics) for pair in zip(walks, roles, strict=True)]

    @functools.cached_property
    def _config(self) -> TrainConfig:
        """Never with zero processes, which would have a Gymnasium task build its environment here."""
        return catalogue.with_defaults(updated(TrainConfig(), self._run.config | {"num_processes": None}))

    @functools.cached_property
    def _episodes(self) -> EpisodeSet:
        config = self._config
        assert config.eval_episodes
        task = catalogue.build_task(config)
        return self._given or task.episodes(config.eval_scenes, config.eval_episodes, VALIDATION_SEED)

    @functools.cached_property
    def _agent(self) -> tuple[Player, Weights, int]:
        path, checkpoint = find_checkpoint(self._run.folder.path)
        if not self._run.summary:  # between two saves, best.pt can be the newer
            with suppress(InputError):
                best = find_checkpoint(Shelf(self._run.folder.checkpoints).best)
                path, checkpoint = best if best[1].env_steps > checkpoint.env_steps else (path, checkpoint)
        task, spaces = catalogue.build_task(self._config), Spaces.from_description(checkpoint.spaces)
        make_policy = functools.partial(catalogue.build_policy, spaces=spaces, greedy=task.greedy)
        make_model = catalogue.model_maker(self._config, task, spaces)
        with torch.random.fork_rng(devices=[]):
            load_weights(path, checkpoint, make_model())
        player = Player(self._episodes, LearnedPolicy(make_model, make_policy), VALIDATION_SEED)
        return player, as_weights(checkpoint.model), checkpoint.env_steps

    def _answer(self, handler: Handler, requests: list) -> list:
        if self._config.backend != "builtin":
            return baselines.answer_apart(handler, requests, self._seconds, self._config.hang_seconds)
        if isinstance(self._episodes, SceneEpisodes):
            return baselines.answer_here(handler, requests, self._seconds)
        seconds = min(max(self._seconds, LEAST_CHILD_SECONDS), MOST_CHILD_SECONDS)
        return baselines.answer_in_child(handler, requests, seconds)

    def _check_episodes(self) -> None:
        if not isinstance(self._episodes, SceneEpisodes):
            return
        leeway_m = 0.01 if self._config.backend == "builtin" else math.inf  # others measure for themselves
        episodes, rows = self._episodes.episodes, self._found.rows
        if len(episodes) != len(rows) or any(
            episode.scene != row.get("scene", "")
            or abs((getattr(episode, "geodesic_m", None) or math.nan) - row.get("geodesic_m", math.nan))
            > leeway_m
            for episode, row in zip(episodes, rows, strict=True)
        ):
            raise InputError(f"The scenes in {self._config.eval_scenes} have changed since the run.")

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError) as error:
            scenes = str(self._run.config.get("eval_scenes", "generated:"))
            has_moved = not scenes.startswith("generated:") and not Path(scenes).exists()
            cause = f"The run's scenes are no longer at {scenes}." if has_moved else str(error)
            self._found.notes.append(f"{what}. {cause.splitlines()[0]}")
            log.warning("Report of %s: %s", self._run.name, self._found.notes[-1])
