"""Whole runs of EfficientZero, as a user makes them."""

import re
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box

import hogwild
from algorithms.toy_envs import Patience, picture
from hogwild import builders
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.export.onnx_file import write_onnx
from hogwild.metrics.collector import read_metrics
from hogwild.runs.trained import load_trained
from release.small import layered

ROOT = Path(__file__).parents[3]
HOUSES = str(ROOT / "data/samples/houses.h5")
IMAGES = {"task": f"{__name__}:Pictures-v0"}
SMALL = {
    "algo": "efficientzero",
    "task": "algorithms.toy_envs:Patience-v0",
    "steps": 100,
    "lr": 0.01,
    "num_processes": 0,
    "envs_per_worker": 2,
    "eval_episodes": 10,
    "network": {"widths": (48,), "memory": 16},
    "replay": {"seed_steps": 60, "batch_size": 32, "updates_per_step": 0.25},
    "efficientzero": {
        "value_scale": 0.02,
        "gamma": 0.9,
        "td_steps": 2,
        "target_period": 5,
        "latent": 16,
        "support": 3,
        "bins": 13,
    },
}
RESNET = layered(
    IMAGES,
    {
        "model": "resnet",
        "replay": {"batch_size": 16},
        "efficientzero": {"latent": 4, "simulations": 2, "unroll_steps": 1},
    },
)


class Pictures(Patience):
    """One step, that pays 3 for the second picture and 3 for the second action."""

    observation_space = Box(0, 255, picture(0).shape, np.uint8)

    def step(self, action):
        return self._seen(), 3.0 * (self._cue + action), True, False, {}

    def _seen(self):
        return picture(self._cue)


gymnasium.register("Pictures-v0", Pictures)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Without the report, which takes longer than such a run."""
    monkeypatch.setattr("hogwild.report.page.write_report_after_training", lambda *_, **__: None)

    def train(*layers, folder="", **settings):
        return hogwild.train(layered(SMALL, *layers, settings), run_dir=tmp_path / folder)

    return train


def logged(run):
    """The latest of each scalar, and the names of the histograms."""
    rows = read_metrics(run / "metrics.jsonl")
    return layered(*rows), {name for row in rows for name in row.get("histograms", {})}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("planning")
    settings = {"steps": 1600, "num_processes": 2, "debug_histograms": True, "replay": {"keep": True}}
    return run, hogwild.train(layered(SMALL, settings), run_dir=run)


@pytest.mark.slow
def test_two_workers_learn_to_wait_and_what_that_is_worth(finished):
    run, summary = finished
    assert summary["eval"]["return"] == 4 and summary["worker_restarts"] == 0
    assert "(mlp, fused)" in (run / "train.log").read_text()
    assert hogwild.evaluate(run, episodes=10, num_processes=0) == summary["eval"]
    states = {"observation": torch.tensor([[1.0, -1], [1, 0], [1, 1]])}
    first, second, last = load_trained(run).model(states, None)[1].tolist()
    # Targets include the exploring steps that stopped early, which lowers a value the further it looks.
    assert 2 < first < second < last and first < 3.24 + 0.4 and last == pytest.approx(4, abs=0.5)


@pytest.mark.slow
def test_puct_learns_it_too(train):
    puct = {"search": "puct", "simulations": 12, "value_scale": None}
    assert train(steps=800, efficientzero=puct)["eval"]["return"] == 4


@pytest.mark.slow
def test_everything_is_logged(finished):
    scalars, histograms = logged(finished[0])
    names = """lr episodes
        replay/steps replay/bytes episode/return_mean episode/return_max episode/length_mean
        episode/length_max selfplay/temperature selfplay/visit_entropy selfplay/priority priority_mean
        priority_std value/target_std value/predicted_mean value_prefix/target_mean value_prefix/predicted_std
        unroll/prefix_error_5 unroll/consistency_1 weight_magnitude/dynamics"""
    assert set(names.split()) <= set(scalars)
    assert [scalars[f"eval/return{part}"] for part in ("", "_min", "_max", "_std")] == [4, 4, 4, 0]
    loss = {name[5:]: value for name, value in scalars.items() if name.startswith("loss/")}
    assert loss["total"] == pytest.approx(loss["weighted"] + loss["regularisation"])
    weights = load_trained(finished[0]).config.get(EfficientZeroConfig)
    terms = weights.value_weight * loss["value"] + weights.consistency_weight * loss["consistency"]
    assert loss["unweighted"] == pytest.approx(loss["policy"] + loss["value_prefix"] + terms, abs=1e-3)
    names = """replay/priorities replay/batch_weights replay/batch_indices priority latent policy/target
        policy/predicted value/target value/predicted value_prefix/target value_prefix/predicted
        weights/online.prefix.gates.weight gradients/online.prefix.gates.weight"""
    assert set(names.split()) <= histograms


@pytest.mark.slow
def test_the_report_plots_predicted_against_target_values(finished):
    section = (
        (finished[0] / "report.html").read_text().partition('id="value-fit"')[2].partition("</section>")[0]
    )
    scalars = logged(finished[0])[0]
    dots = [float(value) for value in re.findall(r"<title>predicted: ([^<]+)", section.replace("−", "-"))]
    assert dots == pytest.approx([scalars[f"value_fit/predicted_{rank}"] for rank in range(8)], abs=0.02)


@pytest.mark.slow
def test_python_searches_and_onnx_gives_the_priors(finished):
    seen = np.float32([[-1, -1], [1, -1]])
    assert [hogwild.load_policy(finished[0]).act(one) for one in seen] == [0, 1]
    session = onnxruntime.InferenceSession(write_onnx(finished[0])[0])
    assert session.run(None, {"observation": seen})[0].argmax(1).tolist() == [0, 1]


@pytest.mark.slow
def test_a_resume_keeps_the_weights_and_the_replay(finished, train, tmp_path):
    run, before = finished
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    after = train(steps=before["env_steps"] + 8)
    assert after["resumed_from_step"] == before["env_steps"] and after["updates"] > before["updates"]
    assert after["eval"]["return"] == 4 and logged(tmp_path)[0]["replay/steps"] >= before["env_steps"]


@pytest.mark.slow
def test_a_checkpoint_brings_its_networks_to_a_new_run(finished, tmp_path):
    start = {"task": SMALL["task"], "num_processes": 0, "steps": 1}
    assert hogwild.train(checkpoint=finished[0], run_dir=tmp_path, **start)["eval"]["return"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("switch", "metric", "value_when_off"),
    [("consistency", "loss/consistency", 0), ("correction", "value/td_steps", 5)],
)
def test_a_switch_takes_its_part_out(train, tmp_path, switch, metric, value_when_off):
    for on in (True, False):
        settings = {"td_steps": 5, switch: on} | ({"correction_age": 20} if on else {})
        train(folder=str(on), mode="train", efficientzero=settings)
        assert (logged(tmp_path / str(on))[0][metric] == value_when_off) != on


@pytest.mark.slow
@pytest.mark.parametrize(("on", "targets"), [(True, 1.5), (False, 1)])
def test_without_the_value_prefix_single_rewards_are_predicted(train, tmp_path, on, targets):
    """Each step pays 1, so two give prefixes of 1 and 2, but for the few windows that end after one."""
    clock = {
        "task": "algorithms.helpers:DiscreteClock-v0",
        "mode": "train",
        "normalise": {"returns": False},
        "replay": {"batch_size": 64},
    }
    train(clock, efficientzero={"value_prefix": on, "unroll_steps": 2})
    assert logged(tmp_path)[0]["value_prefix/target_mean"] == pytest.approx(targets, abs=0.12 * on)


@pytest.mark.slow
def test_a_resnet_learns_from_images_with_batch_statistics_that_are_shared_and_saved(train, tmp_path):
    # An action's reward takes some 300 updates to learn, and at a higher rate it may never be learned.
    replay = {"seed_steps": 200, "updates_per_step": 1, "batch_size": 32}
    planning = {"value_scale": 0.2, "latent": 8}
    train(RESNET, steps=500, lr=0.003, num_processes=2, mode="train", replay=replay, efficientzero=planning)
    model = load_trained(tmp_path).model.eval()
    logits, values, _ = model({"observation": torch.tensor(np.array([picture(0), picture(1)]))}, None)
    assert logits.argmax(1).tolist() == [1, 1] and values[1] - values[0] > 1
    for networks in (model.online, model.target):
        variances = [values for name, values in networks.named_buffers() if name.endswith("running_var")]
        assert variances and all((values != 1).all() for values in variances)


@pytest.mark.slow
def test_augmentation_changes_what_is_learned_from_images_only(train, tmp_path):
    def weights(folder, task, augment):
        train(task, folder=folder, steps=72, mode="train", efficientzero={"augment": augment})
        return load_trained(tmp_path / folder).model.online.prefix.gates.weight

    assert not torch.equal(weights("a", IMAGES, True), weights("b", IMAGES, False))
    assert torch.equal(weights("c", {}, True), weights("d", {}, False))


@pytest.mark.slow
def test_a_twin_on_a_device_learns_what_the_local_model_would(train, tmp_path, monkeypatch):
    train(folder="plain", mode="train", fused=False)
    monkeypatch.setattr(builders, "gpus_for", lambda device: ["cpu"])
    train(folder="twin", mode="train", device="cuda")
    torch.testing.assert_close(
        *(load_trained(tmp_path / name).model.state_dict() for name in ("twin", "plain"))
    )


@pytest.mark.slow
@pytest.mark.parametrize(("task", "sensors"), [("pointnav", ["scan"]), ("objectnav", ["depth", "semantic"])])
def test_navigation(train, task, sensors):
    scenes = {"scenes": HOUSES, "eval_scenes": HOUSES, "sim": {"max_steps": 10}}
    summary = train(scenes, task=task, sensors=sensors, steps=68, eval_episodes=2)
    assert summary["updates"] and summary["eval"]["episodes"] == 2


@pytest.mark.slow
def test_the_atari_settings_make_an_update(tmp_path):
    pytest.importorskip("ale_py")
    brief = {"steps": 9, "envs_per_worker": 1, "num_processes": 0, "mode": "train", "run_dir": tmp_path}
    brief |= {"replay": {"seed_steps": 9, "batch_size": 2}, "efficientzero": {"simulations": 2}}
    assert hogwild.train(ROOT / "configs/efficientzero_atari100k.toml", **brief)["updates"] == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"task": "Pendulum-v1"}, "chooses one of a few actions"),
        ({"model": "gru"}, "no --model gru"),
        ({"model": "resnet"}, "reads one image"),
        (layered(RESNET, {"replay": {"batch_size": 1}}), "batch-size of 2"),
        ({"efficientzero": {"simulations": 0}}, "efficientzero.simulations is 0"),
        ({"efficientzero": {"temperatures": ()}}, "efficientzero.temperatures is .* 1 to 16 items"),
        ({"algo": "dqn", "network": {"memory": None}}, "has no effect with --algo dqn"),
    ],
)
def test_bad_settings_are_explained(train, settings, words):
    with pytest.raises(hogwild.InputError, match=words):
        train(settings)
