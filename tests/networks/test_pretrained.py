import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

import hogwild
from hogwild.networks.pretrained import FrozenResNet18
from hogwild.runs.trained import load_trained
from hogwild_envs.errors import InputError


def published_layout():
    """Random weights under the names and shapes of timm's resnet18, written out apart from our module."""
    torch.manual_seed(0)
    weights = {"fc.weight": torch.zeros(1000, 512)}

    def add(conv, norm, before, after, side):
        weights[f"{conv}.weight"] = torch.randn(after, before, side, side) / (before * side**2) ** 0.5
        weights.update({f"{norm}.{name}": torch.rand(after) + 0.5 for name in ("weight", "running_var")})
        weights.update({f"{norm}.{name}": torch.randn(after) / 9 for name in ("bias", "running_mean")})
        weights[f"{norm}.num_batches_tracked"] = torch.tensor(7)

    add("conv1", "bn1", 3, 64, 7)
    for stage, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        for block in range(2):
            name = f"layer{stage}.{block}"
            add(f"{name}.conv1", f"{name}.bn1", after if block else before, after, 3)
            add(f"{name}.conv2", f"{name}.bn2", after, after, 3)
        if stage > 1:
            add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", before, after, 1)
    return weights


def reference(weights, rgb):
    def layer(image, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        image = functional.conv2d(image, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        mean, variance, gain, bias = (
            weights[f"{norm}.{name}"][:, None, None]
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        return (image - mean) / (variance + 1e-5).sqrt() * gain + bias

    image = (rgb / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    image = functional.max_pool2d(layer(image.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        halves = f"{name}.downsample.0.weight" in weights
        change = layer(image, f"{name}.conv1", f"{name}.bn1", 1 + halves).relu()
        kept = layer(image, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else image
        image = (kept + layer(change, f"{name}.conv2", f"{name}.bn2", 1)).relu()
    return image.mean((2, 3))


@pytest.fixture(scope="module")
def weights():
    return published_layout()


@pytest.mark.slow
def test_a_run_loads_the_resnet_once_keeps_it_frozen_and_needs_the_file_no_more(weights, tmp_path):
    (tmp_path / "weights").mkdir()
    save_file(weights, file := tmp_path / "weights/model.safetensors")
    hogwild.train(
        sensors=["rgb"],
        sim={"image_width": 16, "image_height": 16},
        network={"encoder": "resnet18-imagenet", "pretrained": str(file.parent)},
        a3c={"rollout_steps": 2},
        optimizer={"kind": "adam"},
        scenes="generated:train:2",
        envs_per_worker=2,
        steps=4,
        num_processes=0,
        mode="train",
        keep_checkpoints=0,
        run_dir=tmp_path / "run",
    )
    file.unlink()
    frozen = load_trained(tmp_path / "run").model.features.images[0].frozen
    rgb = torch.randint(256, (2, 40, 33, 3), dtype=torch.uint8)
    torch.testing.assert_close(frozen(rgb), reference(weights, rgb), rtol=1e-3, atol=1e-3)


def test_other_files_are_refused_with_the_cure(weights, tmp_path):
    (tmp_path / "text.safetensors").write_text("not weights")
    save_file({"conv1.weight": weights["conv1.weight"]}, tmp_path / "short.safetensors")
    save_file(weights | {"layer1.2.conv1.weight": torch.zeros(1)}, tmp_path / "deep.safetensors")
    causes = {
        "text.safetensors": "cannot be read",
        "short.safetensors": "no bn1.weight",
        "deep.safetensors": "deeper",
        "absent": "does not exist",
        "": "holds no model.safetensors",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{cause}.*--network.pretrained"):
            FrozenResNet18(str(tmp_path / name)).load_pretrained()
