"""ResNet-18's pretrained weights, from a folder or the Hugging Face hub. Only safetensors are read."""

import re
from pathlib import Path

from torch import nn

from hogwild_envs.errors import InputError, import_extra

DEFAULT_WEIGHTS = "timm/resnet18.a1_in1k"
FILE_NAME = "model.safetensors"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CURE = f"Give --network.pretrained a folder with the {FILE_NAME} of {DEFAULT_WEIGHTS}."


def load_resnet18(resnet: nn.Module, source: str) -> None:
    reader = import_extra("safetensors.torch", extra="imagenet", needed_for="A pretrained ResNet")
    path = _find(source)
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


def _find(source: str) -> Path:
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
