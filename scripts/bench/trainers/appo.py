"""Sample Factory's APPO, with batched sampling. It saves its own checkpoints."""

from types import SimpleNamespace
from typing import Any

import gymnasium
from sample_factory.algo.utils.context import global_model_factory
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import default_make_actor_critic_func
from sample_factory.train import run_rl

from trainers.shared import SNAPSHOT_SECONDS, FeatureEnvs, new_model, read_settings


def _forwarded(wrapper: gymnasium.Wrapper, name: str) -> Any:
    if name.startswith("_") or name == "env":
        raise AttributeError(name)
    return getattr(wrapper.env, name)


# Sample Factory was written for Gymnasium 0.29, whose wrappers did this. Our simulator needs a later one.
gymnasium.Wrapper.__getattr__ = _forwarded  # type: ignore[attr-defined]


class Agents(gymnasium.Env):
    """A batch, which Sample Factory takes as one environment of many agents."""

    def __init__(self, name: str, config: Any, place: Any = None, render_mode: str | None = None) -> None:
        self.num_agents, self.is_multiagent = config.agents, True
        shard = (place.env_id, config.num_workers * config.num_envs_per_worker) if place else (0, 1)
        self._envs = FeatureEnvs(self.num_agents, shard)
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space

    def reset(self, **options: Any) -> Any:
        return self._envs.reset(**options)[0], {}

    def step(self, actions: Any) -> Any:
        return *self._envs.step(actions)[:4], {}


def with_our_head(config: Any, observations: Any, actions: Any) -> Any:
    model = default_make_actor_critic_func(config, observations, actions)
    model.action_parameterization.distribution_linear.load_state_dict(
        new_model("gru", [*config.encoder_mlp_layers, config.rnn_size]).heads.policy.state_dict()
    )
    return model


def main(settings: SimpleNamespace) -> None:
    ours = new_model("gru", settings.sizes)
    register_env("pointnav", Agents)
    global_model_factory().register_actor_critic_factory(with_our_head)
    flags = f"""--env pointnav --experiment run --train_dir . --device cpu --seed {settings.seed}
        --batched_sampling True --num_workers 1 --num_envs_per_worker 1 --worker_num_splits 1
        --serial_mode {settings.serial} --async_rl {not settings.serial} --set_workers_cpu_affinity False
        --decorrelate_envs_on_one_worker False --default_niceness 0 --train_for_env_steps {10**12}
        --rollout {settings.rollout} --recurrence {settings.rollout} --batch_size {settings.minibatch}
        --num_batches_per_epoch {settings.envs * settings.rollout // settings.minibatch}
        --num_epochs {settings.epochs} --learning_rate {settings.lr} --gae_lambda 0.9 --value_bootstrap True
        --exploration_loss_coeff {settings.entropy} --ppo_clip_ratio 0.2 --normalize_input False
        --encoder_mlp_layers {ours.encoder[0].out_features} {ours.core.input_size} --nonlinearity relu
        --gamma {settings.gamma} --use_rnn True --rnn_type gru --rnn_size {ours.core.hidden_size}
        --save_every_sec {SNAPSHOT_SECONDS} --save_best_every_sec 100000"""
    parser, _ = parse_sf_args(flags.split())
    parser.add_argument("--agents", default=settings.envs)
    run_rl(parse_full_cfg(parser, flags.split()))


if __name__ == "__main__":
    main(read_settings())
