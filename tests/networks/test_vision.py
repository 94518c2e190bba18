import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from hogwild.config.resolve import resolve
from hogwild.fused.network import FusedNetwork, can_fuse
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.config import NetworkConfig
from hogwild.networks.distributions import distribution_for
from hogwild.networks.navigation_features import build_navigation_features
from hogwild.networks.spaces import Spaces
from hogwild.networks.vision import GOAL_GAIN, Pixels
from hogwild_envs.config import SENSORS, SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.explore.rules import ExploreRules
from hogwild_envs.tasks.pointnav import PointNavRules

STEPS, BATCH, ACTIONS, GOALS = 3, 5, 6, (7, 9, 12)
ENCODINGS = (
    PointNavRules.embody(list(SENSORS), SimConfig(success_m=0.5)).encodings | ExploreRules.embody().encodings
)


def boxes(names, height, width):
    known = {
        "depth": Box(0, 1, (height, width, 1)),
        "rgb": Box(0, 255, (height, width, 3), np.uint8),
        "semantic": Box(0, 14, (height, width, 2)),
        "map_fine": Box(0, 255, (16, 16, 2), np.uint8),
        "map_coarse": Box(0, 255, (24, 24, 3), np.uint8),
        "goal": Box(0, 3, (2,)),
        "gps": Box(-9, 9, (2,)),
        "compass": Box(-3, 3, (1,)),
        "scan": Box(0, 10, (7,)),
        "object_goal": Box(0, 1, (len(GOALS),)),
    }
    return Dict({name: known[name] for name in names}, seed=0)


def model_for(space, **network):
    torch.manual_seed(0)
    spaces = Spaces.of(space, Discrete(ACTIONS))
    goals = GOALS if "object_goal" in spaces.parts else ()
    features = build_navigation_features(spaces, NetworkConfig(**network), ENCODINGS, goal_categories=goals)
    return RecurrentActorCritic(features, distribution_for(spaces.action), widths=(32,), memory=16)


def draw(space):
    observation = {name: np.stack([box.sample() for _ in range(BATCH)]) for name, box in space.items()}
    if "semantic" in observation:
        observation["semantic"] = observation["semantic"].round()
    if "object_goal" in observation:
        observation["object_goal"] = np.eye(len(GOALS), dtype=np.float32)[np.arange(BATCH) % len(GOALS)]
    return observation


def tensors(observation):
    return {name: torch.from_numpy(array) for name, array in observation.items()}


@pytest.mark.parametrize(
    ("names", "height", "width"),
    [
        (["depth", "goal"], 32, 32),
        (["depth", "rgb", "semantic", "object_goal", "gps", "compass"], 37, 50),
        (["semantic"], 3, 9),
        (["scan", "map_fine", "map_coarse"], 1, 1),
    ],
    ids=["depth", "every camera at an odd size", "no vectors", "maps"],
)
def test_the_fused_cnn_matches_autograd(names, height, width):
    space = boxes(names, height, width)
    model = model_for(space)
    assert can_fuse(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    observations = [draw(space) for _ in range(STEPS)]
    pull = torch.randn(STEPS, BATCH, ACTIONS + 1)
    state, expected = torch.zeros(BATCH, 16), []
    for observation in observations:
        logits, value, state = model(tensors(observation), state)
        expected.append(torch.cat([logits, value[:, None]], 1))
    wanted = torch.autograd.grad((torch.stack(expected) * pull).sum(), list(model.parameters()))

    network, ended = FusedNetwork(model, STEPS, BATCH), np.zeros((STEPS, BATCH), bool)
    network.load_weights()
    for _ in range(2):  # nothing of the first pass may linger
        for t, observation in enumerate(observations):
            network.carry_state(t - 1, t, ended[t] | (t == 0))
            network.step(t, observation, BATCH)
        network.step(STEPS, {name: array[:2] for name, array in draw(space).items()}, 2)
        network.d_outputs[:STEPS, :, : ACTIONS + 1] = pull.numpy()
        network.backward(ended)
    outputs = network.outputs[:STEPS, :, : ACTIONS + 1]
    np.testing.assert_allclose(outputs, torch.stack(expected).detach().numpy(), atol=2e-4)
    for parameter, gradient in zip(model.parameters(), wanted, strict=True):
        assert gradient.any()
        torch.testing.assert_close(parameter.grad, gradient, rtol=0, atol=5e-4 * float(gradient.abs().max()))


@pytest.mark.parametrize("network", [{"encoder": "resnet"}, {"channels": (10,)}], ids=str)
def test_other_encoders_learn_every_weight_through_autograd(network):
    space = boxes(["depth", "rgb", "semantic", "object_goal", "map_fine"], 20, 70)
    model = model_for(space, **network)
    logits, value, _ = model(tensors(draw(space)), torch.ones(BATCH, 16))
    (logits.square().sum() + value.sum()).backward()
    assert not can_fuse(model) and all(parameter.grad.any() for parameter in model.parameters())


def test_the_mask_shows_the_sought_category_and_instances_are_ignored():
    pixels = Pixels({"semantic": (1, 3, 2)}, GOALS)
    semantic = torch.tensor([[[[7, 40], [9, 41], [9, 42]]]], dtype=torch.int16)
    image = pixels({"semantic": semantic, "object_goal": torch.tensor([[0.0, 1, 0]])})[0, :, 0]
    assert image[-1].tolist() == [0, GOAL_GAIN, GOAL_GAIN]
    assert image[:, 1].equal(image[:, 2]) and not image[:2, 0].equal(image[:2, 1])


def test_an_encoder_without_its_images_is_refused():
    with pytest.raises(InputError, match="--sensors depth"):
        resolve({"sensors": ["scan"], "network.encoder": "resnet"})
    with pytest.raises(InputError, match="add rgb to --sensors"):
        model_for(boxes(["depth"], 8, 8), encoder="resnet18-imagenet")
