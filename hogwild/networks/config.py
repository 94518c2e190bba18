"""The settings of the built-in models and of their optimizer."""

from dataclasses import dataclass
from typing import Literal

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """Sizes of the built-in models."""

    widths: tuple[int, ...] | None = None
    """Widths of the layers before the memory or the heads."""
    memory: int | None = None
    """Size of the recurrent state."""
    encoder: Literal["cnn", "resnet", "resnet18-imagenet"] | None = None
    """For a navigator's images: a small fast CNN, a ResNet, or for rgb a frozen pretrained ResNet-18."""
    channels: tuple[int, ...] | None = None
    """Channels of each stage of the cnn or the resnet."""
    pretrained: str | None = None
    """A folder or a Hugging Face name with the ResNet-18's weights; by default timm/resnet18.a1_in1k."""

    def __post_init__(self) -> None:
        conform(self, "network.")
        for name, sizes in (("widths", self.widths), ("channels", self.channels)):
            if sizes is not None:
                check_range(f"The number of network.{name}", len(sizes), 1, 16)
                for size in sizes:
                    check_range(f"network.{name}", size, 1, 16384)
        check_range("network.memory", self.memory, 1, 16384)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """The shared optimizer; its learning rate is --lr."""

    kind: Literal["adam", "adamax", "soap", "rmsprop", "sgd"] | None = None
    """soap is Adam in the eigenbasis of each weight matrix's gradients."""
    schedule: Literal["linear", "constant", "step"] | None = None
    """linear lowers the learning rate to zero over the run, and step to a tenth for its last sixth."""
    warmup_updates: int | None = None
    """The learning rate rises from zero over so many updates."""
    momentum: float | None = None
    """SGD's."""
    weight_decay: float | None = None
    """Times the weights: SGD adds it to the clipped gradient, and the others to their step, as AdamW does."""
    beta1: float | None = None
    """Adam's decay of the mean gradient."""
    beta2: float | None = None
    """Adam's or RMSprop's decay of the squared gradient."""
    eps: float | None = None
    """Added outside Adam's square root, and inside RMSprop's."""
    max_norm: float | None = None
    """Longer gradients are shortened to this."""

    def __post_init__(self) -> None:
        conform(self, "optimizer.")
        check_range("optimizer.warmup_updates", self.warmup_updates, 0)
        check_range("optimizer.momentum", self.momentum, 0, 0.9999)
        check_range("optimizer.weight_decay", self.weight_decay, 0, 1)
        check_range("optimizer.beta1", self.beta1, 0, 0.9999)
        check_range("optimizer.beta2", self.beta2, 0, 0.999999)
        check_range("optimizer.eps", self.eps, 1e-30, 1e3)
        check_range("optimizer.max_norm", self.max_norm, 0, above=True)
