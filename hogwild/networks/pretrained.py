"""Weights from outside a run, such as ImageNet's ResNet-18.

A new run's parent reads them once, and from then on they travel in checkpoints. Only safetensors are read.
"""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from hogwild.networks.features import Features
from hogwild.networks.vision import ResNet
from hogwild_envs.errors import InputError, import_extra

DEFAULT_WEIGHTS = "timm/resnet18.a1_in1k"
FILE_NAME = "model.safetensors"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RESNET18_CHANNELS = (64, 128, 256, 512)
PROJECTED_SIZE = 128
_CURE = f"Give --network.pretrained a folder with the {FILE_NAME} of {DEFAULT_WEIGHTS}."


class PretrainedModule(nn.Module):
    """A part of a model that starts from stored weights. Building it reads no file."""

    def load_pretrained(self) -> None:
        raise NotImplementedError


def load_pretrained(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, PretrainedModule):
            module.load_pretrained()


class _FrozenNorm(nn.Module):
    """Batch norm's statistics, held as frozen parameters since workers publish every buffer they have."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        frozen = functools.partial(nn.Parameter, requires_grad=False)
        self.weight, self.bias = frozen(torch.ones(channels)), frozen(torch.zeros(channels))
        self.running_mean, self.running_var = frozen(torch.zeros(channels)), frozen(torch.ones(channels))

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.batch_norm(image, self.running_mean, self.running_var, self.weight, self.bias)


class FrozenResNet18(PretrainedModule):
    """[B, H, W, 3] bytes to [B, 512] ImageNet features. It is random until `load_pretrained`."""

    size = RESNET18_CHANNELS[-1]

    def __init__(self, source: str | None = None) -> None:
        super().__init__()
        self._source = source or DEFAULT_WEIGHTS
        self.resnet = ResNet(3, RESNET18_CHANNELS, blocks=2, norm=_FrozenNorm, pool=True)
        self.requires_grad_(False)

    def load_pretrained(self) -> None:
        _load_resnet18(self.resnet, self._source)

    def forward(self, rgb: Tensor) -> Tensor:
        image = rgb.float() / 255
        image = (image - image.new_tensor(IMAGENET_MEAN)) / image.new_tensor(IMAGENET_STD)
        return self.resnet(image.permute(0, 3, 1, 2)).mean((2, 3))


class ImageNetFeatures(Features):
    """`rgb` through the frozen ResNet-18 and a learned projection."""

    def __init__(self, source: str | None) -> None:
        super().__init__()
        self.frozen = FrozenResNet18(source)
        self.projection = nn.Linear(self.frozen.size, PROJECTED_SIZE)
        self.size = PROJECTED_SIZE

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.projection(self.frozen(observation["rgb"])).relu()


def _load_resnet18(resnet: nn.Module, source: str) -> None:
    reader = import_extra("safetensors.torch", extra="imagenet", needed_for="A pretrained ResNet")
    path = _find_weights(source)
    try:
        stored = reader.load_file(path)
    except Exception as error:  # safetensors has an error type of its own
        raise InputError(f"{path} cannot be read as safetensors: {error}. {_CURE}") from None
    wanted = resnet.state_dict()
    for name, tensor in wanted.items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise InputError(f"{path} is not a ResNet-18: it has no {name} of {list(tensor.shape)}. {_CURE}")
    if deeper := [name for name in stored if name.endswith("conv1.weight") and name not in wanted]:
        raise InputError(f"{path} is a deeper network than ResNet-18: it has {deeper[0]}. {_CURE}")
    resnet.load_state_dict({name: stored[name] for name in wanted})


def _find_weights(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        files = [path / FILE_NAME] if (path / FILE_NAME).exists() else list(path.glob("*.safetensors"))
        if len(files) != 1:
            raise InputError(f"{path} holds no {FILE_NAME}. {_CURE}")
        return files[0]
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise InputError(f"{source} does not exist. {_CURE}")
    hub = import_extra("huggingface_hub", extra="imagenet", needed_for=f"Downloading {source}")
    try:
        return Path(hub.hf_hub_download(source, FILE_NAME))
    except Exception as error:  # the hub's own, and those of whichever HTTP library it uses
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source} is no folder here, and cannot be downloaded: {cause} {_CURE}") from None
