"""A task as a Gymnasium environment: a natively batched one, and a single one."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, ClassVar, Protocol

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from hogwild_envs.config import BODIES, SimConfig
from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.scenes.library import SceneLibrary, SceneSource, open_scenes
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.scenes.window import SceneWindow
from hogwild_envs.sim.body import Body, ContinuousBody, StepBody
from hogwild_envs.sim.random_streams import stream_for
from hogwild_envs.sim.sensors import Observation
from hogwild_envs.tasks.core.baselines import EXPERT_HORIZON_STEPS, Oracle
from hogwild_envs.tasks.core.embodiment import SensorChoice, find_body
from hogwild_envs.tasks.core.rules import BUILT_IN, Backend, PreparedScene, Rules
from hogwild_envs.tasks.core.seeking import GoalRules
from hogwild_envs.tasks.core.steps import take_slots

RENDERING = {"render_modes": ["rgb_array"], "render_fps": 10}
ROTATE_STEPS = 2048  # environment steps between looks at the scene window
NO_SLOT = -1

PIXELS = 512
KEPT_BACKGROUNDS = 20
AGENT_COLOUR = (31, 111, 235)
GOAL_COLOUR = (214, 48, 49)


class Observer(Protocol):
    """Follows the agents of any task from outside. `rows` is a mask."""

    def began(self, rows: NDArray[np.bool_]) -> None: ...

    def stepped(self, rows: NDArray[np.bool_]) -> None:
        """Called before any row restarts."""


class NavigationVectorEnv(VectorEnv):
    """Endless random episodes of a subclass's `rules`.

    Other keyword arguments replace fields of `config` or of the task's own `settings`. `sensors` may hold
    `Sensor` objects, and `control` may be a `Body`; `body` stands in for the one that `control` names.
    `shard=(worker, workers)` takes that worker's share of the scenes. With `copy=False`, the observations
    are the same arrays on every step. Nothing is loaded before the first `reset`.
    """

    rules: ClassVar[type[Rules]]
    metadata = {**RENDERING, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        scenes: SceneSource = None,
        *,
        sensors: SensorChoice | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
        body: Body | None = None,
        backend: Backend = BUILT_IN,
        cache_mb: float = 32.0,
        shard: tuple[int, int] = (0, 1),
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        render_mode: str | None = None,
        while_loading: Callable[[], AbstractContextManager[object]] = nullcontext,
        visit_steps: int | None = None,
        **overrides: Any,
    ) -> None:
        check_range("num_envs", num_envs, 1)
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"There is no render_mode {render_mode!r}; choose 'rgb_array' or None.")
        if isinstance(control := overrides.get("control"), Body):
            body, overrides["control"] = control, control.name
        self.config, settings = _overridden(self.rules, config, settings, overrides)
        self.num_envs, self.copy, self.render_mode = num_envs, copy, render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.window = SceneWindow(
            open_scenes(scenes),
            self._prepare,
            agents=num_envs,
            cache_mb=cache_mb,
            shard=shard,
            while_loading=while_loading,
            visit_steps=visit_steps,
        )
        self._worker = shard[0]
        slots = len(self.window.open)
        self.task = backend.make_task(
            self.rules, num_envs, slots, sensors=sensors, config=self.config, settings=settings, body=body
        )
        _refuse_other_bodies_settings(self.task)
        self.single_observation_space = self.task.observation_space
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observation = self.task.observation
        self._metric_masks = tuple(f"_{name}" for name in self.task.metrics)
        self._top_down = TopDownRenderer(self.window.library, self.config)
        self._expert: Oracle | None = None
        self.observers: list[Observer] = []
        self._is_started = False
        self._same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        self._steps_to_rotation = ROTATE_STEPS

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """A seed decides the order of scenes too, unless `options["reset_mask"]` picks only some rows."""
        rows = self._reset_rows(options)
        if isinstance(seed, Sequence):
            seed = self._joint_seed(seed)
        super().reset(seed=seed)
        if seed is not None or not self._is_started:
            rng = np.random.default_rng([int(self.np_random.integers(2**63)), self._worker])
            self.task.batch.agents["stream"][rows] = rng.integers(2**64, size=rows.sum(), dtype=np.uint64)
            if rows.all():
                self._is_started = False  # until the scenes have loaded
                self.task.batch.agents["slot"] = NO_SLOT
                self.window.restart(rng)
                self._load_scenes()
                self._is_started, self._steps_to_rotation = True, ROTATE_STEPS
        self._restart(rows)
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        if not self._is_started:
            raise ResetNeeded("Call reset() before step().")
        task = self.task
        batch = task.batch
        waiting = None  # the rows that begin a new episode in this step
        if not self._same_step and np.count_nonzero(batch.done):
            if self.autoreset_mode == AutoresetMode.DISABLED:
                raise ResetNeeded("An episode has ended; call reset(options={'reset_mask': ended}) first.")
            waiting = batch.done.copy()

        infos: dict[str, Any] = {}
        any_ended = task.advance(actions)
        for observer in self.observers:
            observer.stepped(np.ones_like(batch.done) if waiting is None else ~waiting)
        if any_ended:
            ended = batch.terminated | batch.truncated
            infos = dict.fromkeys(self._metric_masks, ended)
            infos.update(zip(task.metrics, batch.scores * ended, strict=True))
            if self._same_step:
                infos = {"final_obs": self._final_observations(ended), "final_info": infos}
                infos["_final_obs"] = infos["_final_info"] = waiting = ended
        if waiting is not None:
            self._restart(waiting)

        self.count_steps(1, 0)
        return self._observe(), batch.rewards.copy(), batch.terminated.copy(), batch.truncated.copy(), infos

    def steps_to_rotation(self) -> int:
        """After how many steps the scenes may change. A compiled caller takes no more at once."""
        return -(-self._steps_to_rotation // self.num_envs)

    def count_steps(self, steps: int, episodes: int) -> None:
        """Note so many steps of the batch and new episodes, and change the scenes if that is due."""
        self._steps_to_rotation -= steps * self.num_envs
        self.window.count_episodes(episodes)
        if self._steps_to_rotation <= 0:
            self._steps_to_rotation = ROTATE_STEPS
            if self.window.rotate():
                self._load_scenes()

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        if not self._is_started:
            raise ResetNeeded("Call reset() before render().")
        return tuple(
            self._top_down.frame(self.window.scene_in[agent["slot"]], agent, self.task.goal_points(row))
            for row, agent in enumerate(self.task.batch.agents)
        )

    def expert_actions(self) -> NDArray[np.int64]:
        """What an agent that knows the map would do next, for imitation. Ask once before each step."""
        if not self._is_started:
            raise ResetNeeded("Call reset() before expert_actions().")
        if not isinstance(self.task, GoalRules):
            raise InputError(f"{self.task.name} has no goal, and so no expert to imitate.")
        if not isinstance(self.task.body, StepBody):
            raise InputError(
                "The expert teaches steps, not velocity commands or other actions; set control to steps."
            )
        self._expert = self._expert or Oracle(self, EXPERT_HORIZON_STEPS)
        return self._expert.advise()

    def scene_names(self) -> list[str]:
        """The scene that each environment is in."""
        if not self._is_started:
            raise ResetNeeded("Call reset() before scene_names().")
        window = self.window
        return [
            window.library.name(window.scene_in[slot]) for slot in self.task.batch.agents["slot"].tolist()
        ]

    def cache_stats(self) -> dict[str, float]:
        """Scene `loads` so far, episodes that began without one (`hits`), and the `bytes` held now."""
        return self.window.stats()

    def _joint_seed(self, seeds: Sequence[int | None]) -> int | None:
        given = [seed for seed in seeds if seed is not None]
        if len(seeds) != self.num_envs or not all(isinstance(seed, Integral) and seed >= 0 for seed in given):
            raise InputError(
                f"The seeds are {seeds!r:.60}; give one whole number from 0, or a list of {self.num_envs}."
            )
        return stream_for(*map(str, seeds)) if given else None

    def _reset_rows(self, options: dict[str, Any] | None) -> NDArray[np.bool_]:
        _check_options(options, known=("reset_mask",))
        rows = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if rows.shape != (self.num_envs,) or rows.dtype != np.bool_:
            raise InputError(
                f"reset_mask is {rows.dtype} of shape {rows.shape}; give bool of shape ({self.num_envs},)."
            )
        if not (self._is_started or rows.all()):
            raise ResetNeeded("Reset every environment before resetting only some.")
        return rows

    def _prepare(self, scene: Scene) -> PreparedScene:
        return self.task.prepare_checked(scene)

    def _restart(self, rows: NDArray[np.bool_]) -> None:
        window, task = self.window, self.task
        window.count_episodes(take_slots(task.batch, rows, window.open, window.running, window.steps_left))
        task.restart(rows)
        task.finish_observation()
        for observer in self.observers:
            observer.began(rows)

    def _load_scenes(self) -> None:
        window = self.window
        for slot, loaded in enumerate(self.task.scenes):
            prepared = window.prepared[window.scene_in[slot]] if slot in window.scene_in else None
            if prepared is not loaded:
                self.task.load_scene(slot, prepared)

    def _observe(self) -> Observation:
        if self.copy:
            return {name: values.copy() for name, values in self._observation.items()}
        return self._observation

    def _final_observations(self, ended: NDArray[np.bool_]) -> NDArray[np.object_]:
        final = np.empty(self.num_envs, object)
        for row in ended.nonzero()[0].tolist():
            final[row] = {name: values[row].copy() for name, values in self._observation.items()}
        return final


def _check_options(options: object, known: tuple[str, ...]) -> None:
    """Refuse options of `reset` that would have no effect."""
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"The options of reset are {options!r:.60}; give a dict, or None.")
    for name in options or ():
        if name not in known:
            raise InputError(
                f"reset has no option {name!r}; it takes {', '.join(known) or 'none'}. Give scenes and "
                "settings when making the environment, and play a chosen start or goal as a fixed episode."
            )


def _overridden(
    rules: type[Rules], config: SimConfig | None, settings: Any, overrides: dict[str, Any]
) -> tuple[SimConfig, Any]:
    config, settings = config or rules.default_config, settings or rules.default_settings
    if limit := overrides.pop("max_episode_steps", None):  # `make_vec` passes on Gymnasium's name for it
        overrides["max_steps"] = limit
    own = [field.name for field in dataclasses.fields(settings)] if settings else []
    known = [field.name for field in dataclasses.fields(config)] + own
    for name in overrides:
        if name not in known:
            raise InputError(f"{rules.name} has no setting {name!r}. {suggest(name, known)}")
    if settings:
        chosen = {name: overrides.pop(name) for name in own if name in overrides}
        settings = dataclasses.replace(settings, **chosen)
    return config.changed(**overrides), settings


def _refuse_other_bodies_settings(task: Rules) -> None:
    config, own = task.config, task.body.settings
    for control in BODIES:
        for name in find_body(control).settings:
            is_changed = vars(config)[name] != vars(task.default_config)[name]
            if is_changed and name not in task.embodiment.settings_read:
                instead = f", or use {', '.join(own)}" if own else ""
                raise InputError(
                    f"{name} has no effect while control is {config.control}; choose {control}{instead}."
                )


class NavigationEnv(gymnasium.Env):
    """A batch of one, with the arguments of `vector`. The last step's info has the metrics.

    Stepping on after the end of an episode starts another, as Gymnasium's vector environments do.
    """

    vector: ClassVar[type[NavigationVectorEnv]]
    metadata = dict(RENDERING)  # noqa: RUF012

    def __init__(
        self, scenes: SceneSource = None, *, render_mode: str | None = None, **settings: Any
    ) -> None:
        self._envs = self.vector(1, scenes, copy=False, render_mode=render_mode, **settings)
        self.config = self._envs.config
        self.render_mode = render_mode
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        _check_options(options, known=())
        super().reset(seed=seed)
        self._envs.np_random = self.np_random
        return _first(self._envs.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action).ravel()
        if isinstance(body := self._envs.task.body, ContinuousBody):
            if actions.size != len(body.action_names):
                raise InputError(f"The command has shape {np.shape(action)}; give {body.command_form}.")
            actions = actions[None]
        observation, rewards, terminated, truncated, infos = self._envs.step(actions)
        info = {name: float(infos[name][0]) for name in self.vector.rules.metrics} if infos else {}
        return _first(observation), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self._envs.render()
        return frames and frames[0]


def _first(observation: Observation) -> Observation:
    return {name: values[0].copy() for name, values in observation.items()}


class TopDownRenderer:
    """The frames of `render`."""

    def __init__(self, library: SceneLibrary, config: SimConfig) -> None:
        self._library = library
        self._config = config
        self._backgrounds: dict[int, Any] = {}

    def frame(self, scene_index: int, agent: Any, goals: Floats) -> NDArray[np.uint8]:
        """[PIXELS, PIXELS, 3]: the scene, the goals [K, 2], and the agent with its heading."""
        from hogwild_envs.scenes.drawing import draw_scene  # workers that never draw skip loading Pillow

        if scene_index not in self._backgrounds:
            if len(self._backgrounds) == KEPT_BACKGROUNDS:
                del self._backgrounds[next(iter(self._backgrounds))]
            self._backgrounds[scene_index] = draw_scene(self._library.load(scene_index), pixels=PIXELS)
        canvas = self._backgrounds[scene_index].copy()
        visible_m = 4 / canvas.pixels_per_m
        radius_m = max(self._config.radius_m, visible_m)
        position = np.array([agent["x"], agent["y"]])
        facing = np.array([np.cos(agent["heading_rad"]), np.sin(agent["heading_rad"])])
        for goal in goals:
            canvas.disc(goal, max(self._config.success_m, visible_m), GOAL_COLOUR)
        canvas.disc(position, radius_m, AGENT_COLOUR)
        canvas.line([position, position + 3 * radius_m * facing], AGENT_COLOUR)
        return canvas.array()
