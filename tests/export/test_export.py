import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.vector.utils import batch_space

import hogwild
from hogwild.cli.export import main as export
from hogwild.networks.actor_critic import state_size
from hogwild.networks.distributions import Gaussian
from hogwild.networks.spaces import ObservationReader
from hogwild.runs.trained import load_trained
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.pointnav import PointNavVectorEnv
from metrics.planted import Mixed, Throttle

HOUSES = str(Path(__file__).parents[2] / "data/samples/houses.h5")


def exported(run):
    export([str(run)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(run / "policy.onnx", options)


def forward(model, observation, state):
    with torch.no_grad():
        outputs, _, state = model({name: torch.from_numpy(part) for name, part in observation.items()}, state)
    return outputs, state


@pytest.fixture(scope="module")
def navigator(opinionated):
    run = opinionated(sensors=("scan", "lidar"), sim={"scan_rays": 4, "lidar_rays": 8, "turn_deg": 15})
    return run, exported(run)


@pytest.mark.slow
def test_the_default_graph_keeps_its_inputs_and_acts_as_the_policy_did_in_training(tmp_path):
    session = onnxruntime.InferenceSession(hogwild.export_policy("pretrained", tmp_path))
    inputs = {entry.name: entry.shape for entry in session.get_inputs()}
    assert set(inputs) == {"scan", "goal", "previous_action", "collided", "recurrent_state"}
    model, random = load_trained(Path("pretrained")).model, np.random.default_rng(0)
    envs = PointNavVectorEnv(2, HOUSES, sensors="scan+sketch", sliding=False)
    observation, state = envs.reset(seed=0)[0], torch.zeros(2, state_size(model))
    carried, ends = np.zeros((2, inputs.pop("recurrent_state")[1]), np.float32), np.zeros(2, bool)
    for _ in range(70):
        sensed = {name: observation[name] for name in inputs}
        found, carried = session.run(None, sensed | {"recurrent_state": carried})
        logits, state = forward(model, observation, state)
        np.testing.assert_allclose(found, logits.softmax(1), atol=1e-4)
        carried[ends], state[ends] = 0, 0  # an episode begins on the step after the last
        observation, _, ends, *_ = envs.step((found.cumsum(1)[:, :-1] < random.random((2, 1))).sum(1))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "lstm", "mlp"])
def test_onnxruntime_matches_the_checkpoint_over_100_whole_episodes(opinionated, kind):
    run = opinionated(model=kind, sensors=("scan",), network={"clearance": False})
    session, model = exported(run), load_trained(run).model
    envs, random = PointNavVectorEnv(100, HOUSES), np.random.default_rng(0)
    observation, _ = envs.reset(seed=0)
    state = torch.zeros(100, state_size(model))
    carried = [state.numpy().copy()] * (kind != "mlp")
    playing, seen = np.ones(100, bool), []
    while playing.any():
        found, *carried = session.run(
            None, observation | dict(zip(["recurrent_state"], carried, strict=False))
        )
        logits, state = forward(model, observation, state)
        np.testing.assert_allclose(found[playing], logits.softmax(1)[playing], atol=1e-4)
        seen.append(found[playing])
        actions = (found.cumsum(1)[:, :-1] < random.random((100, 1))).sum(1)
        observation, _, terminated, truncated, _ = envs.step(actions)
        playing &= ~(terminated | truncated)
    seen = np.concatenate(seen)
    assert len(seen) > 100 * 100 and seen.max(1).mean() > 0.55 and seen.std(0).max() > 0.1


def test_the_description_is_in_the_file_and_in_the_model(navigator):
    run, session = navigator
    description = json.loads((run / "policy.json").read_text())
    assert description == json.loads(session.get_modelmeta().custom_metadata_map["hogwild"])
    for role, tensors in (("inputs", session.get_inputs()), ("outputs", session.get_outputs())):
        assert [(t.name, t.shape) for t in tensors] == [(n, e["shape"]) for n, e in description[role].items()]
    inputs, actions = description["inputs"], description["actions"]
    assert np.tan(inputs["scan"]["angles_rad"]) == pytest.approx([0.75, 0.25, -0.25, -0.75], abs=1e-5)
    assert np.degrees(inputs["lidar"]["angles_rad"][:3]) == pytest.approx([0, 45, 90], abs=1e-3)
    assert (actions["names"][2], actions["turn_deg"], actions["forward_m"]) == ("left", 15, 0.25)


def test_the_graph_clips_ranges_and_wraps_the_bearing(navigator):
    _, session = navigator

    def probabilities(**given):
        inputs = {
            t.name: np.full([1, *t.shape[1:]], given.get(t.name, 0), "float32") for t in session.get_inputs()
        }
        return session.run(["probabilities"], inputs)[0]

    usual = probabilities(scan=10, lidar=0, goal=(2, -0.2))
    assert probabilities(scan=np.inf, lidar=-np.inf, goal=(2, 2 * np.pi - 0.2)) == pytest.approx(
        usual, abs=1e-5
    )
    assert probabilities(scan=5, lidar=0, goal=(2, -0.2)) != pytest.approx(usual, abs=1e-3)


@pytest.mark.parametrize("kind", ["lstm", "metrics.planted:Forgetful"])
def test_images_categories_and_custom_models(opinionated, kind):
    run = opinionated(task="metrics.planted:PlantedMixed-v0", model=kind)
    session, model = exported(run), load_trained(run).model
    space = batch_space(Mixed.observation_space, 7)
    space.seed(0)
    raw, state = space.sample(), torch.linspace(-1, 1, 7 * state_size(model)).reshape(7, -1)
    inputs = {"image": raw["image"], "observation/action": raw["action"], "recurrent_state": state.numpy()}
    found, next_state = session.run(None, inputs | {f"body/{name}": v for name, v in raw["body"].items()})
    logits, state = forward(model, ObservationReader(Mixed.observation_space)(raw), state)
    np.testing.assert_allclose(
        found, np.hstack([logits[:, :3].softmax(1), logits[:, 3:].softmax(1)]), atol=1e-5
    )
    np.testing.assert_allclose(next_state, state, atol=1e-5)


def test_continuous_actions_are_in_the_environments_units(opinionated):
    run = opinionated(task="metrics.planted:PlantedThrottle-v0")
    observation = {"observation": np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)}
    action, deviation = exported(run).run(["action", "deviation"], observation)
    outputs, _ = forward(load_trained(run).model, observation, torch.zeros(50, 0))
    np.testing.assert_allclose(
        action, Gaussian(Throttle.action_space).to_action(outputs[:, :2].numpy()), atol=1e-4
    )
    assert (action[:, 0].min(), action[:, 0].max()) == (0, 10) and len(set(action[:, 0])) > 3
    assert deviation[0] == pytest.approx(np.exp(-0.5) * np.array([5, 1]))
    assert json.loads((run / "policy.json").read_text())["actions"]["high"] == [10, None]


def test_a_model_that_tracing_would_change_is_refused(opinionated):
    run = opinionated(task="metrics.planted:PlantedMixed-v0", model="metrics.planted:Branching")
    with pytest.raises(InputError, match="differ from the checkpoint"):
        export([str(run)])
    assert not list(run.glob("policy.*"))


def test_out_is_a_folder_or_a_file(navigator, tmp_path):
    checkpoint = str(navigator[0] / "checkpoints/latest.pt")
    for out in ("new/folder", "robot.onnx"):
        export([checkpoint, "--out", str(tmp_path / out)])
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")}
    assert written == {"new/folder/policy.onnx", "new/folder/policy.json", "robot.onnx", "robot.json"}
    for out, cure in (("robot.json", "ends in .onnx"), ("robot.onnx/inside", "writable folder")):
        with pytest.raises(InputError, match=cure):
            export([checkpoint, "--out", str(tmp_path / out)])


def test_a_missing_extra_is_named(navigator, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"pip install .*onnxruntime"):
        export([str(navigator[0])])


def test_tuple_observations_export_and_a_users_json_is_not_replaced(opinionated, tmp_path):
    run = opinionated(task="Blackjack-v1")
    assert [given.name for given in exported(run).get_inputs()] == [
        f"observation/{part}" for part in range(3)
    ]
    (tmp_path / "plan.json").write_text("{}")
    with pytest.raises(InputError, match="json exists, and is not"):
        export([str(run), "--out", str(tmp_path / "plan.onnx")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "names"),
    [
        (
            {"task": "objectnav", "sensors": ["depth", "rgb", "semantic", "gps", "compass"]}
            | {"sim": {"image_width": 30, "image_height": 20}},
            ["stop", "forward", "left", "right", "look_up", "look_down"],
        ),
        ({"task": "explore"}, ["forward", "left", "right"]),
        ({"sensors": ["depth"], "network": {"encoder": "resnet"}}, ["stop", "forward", "left", "right"]),
    ],
    ids=["objectnav", "explore", "resnet"],
)
def test_sighted_navigators_export_and_load(opinionated, settings, names):
    run = opinionated(**settings)
    session, trained = exported(run), load_trained(run)
    agent = hogwild.load_policy(run, greedy=True)
    assert agent.description["actions"]["names"] == names
    assert ("camera" in agent.description) == ("sensors" in settings)

    random, seen = np.random.default_rng(0), {}
    for name, box in trained.spaces.observation.items():
        top = 12 if name == "semantic" else 255 if box.dtype == np.uint8 else 1
        values = random.uniform(0, top, (1, *box.shape))
        seen[name] = (values.round() if top > 1 else values).astype(box.dtype)
    state = torch.zeros(1, state_size(trained.model))
    found = session.run(None, seen | {"recurrent_state": state.numpy()})[0]
    logits = forward(trained.model, seen, state)[0]
    np.testing.assert_allclose(found, logits.softmax(1), atol=1e-3)
    assert agent.act({name: part[0] for name, part in seen.items()}) == logits.argmax()
    del seen["previous_action"], seen["collided"]
    assert agent.act({name: part[0] for name, part in seen.items()}) in range(len(names))
