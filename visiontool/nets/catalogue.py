"""The names that `train --backbone` takes, beside the two shared ResNets. No torch here."""

import re
from dataclasses import dataclass

from visiontool.core.errors import UserError


@dataclass(frozen=True)
class Architecture:
    idea: str
    timm: str | None = None  # its name there, with the tag of its pretrained weights
    small: bool = False  # made for images of about 32 pixels
    stages: bool = True  # it has maps at strides 4 to 32, and so serves every task

    @property
    def least_side(self) -> int:
        """A smaller image is enlarged to this, or the last map would be a single cell."""
        return 24 if self.small else 64


def _small(idea: str) -> Architecture:
    return Architecture(idea, small=True, stages=False)


CATALOGUE = {
    "mlp": _small("no convolutions: linear layers of 512 and 64"),
    "lenet": _small("two convolutions, then linear layers of 120 and 84"),
    "cnn3": _small("three convolutions and global pooling"),
    "cnn7": _small("seven convolutions of 15 channels"),
    "fastnet": _small("patch whitening and six convolutions, to train quickly"),
    "fastnet_wide": _small("the same at twice the width, for a GPU"),
    "alexnet": Architecture("five convolutions and two wide linear layers", stages=False),
    "googlenet": Architecture("inception blocks: several kernel sizes side by side"),
    **{
        f"resnet{depth}": Architecture("residual blocks", f"resnet{depth}.a1_in1k")
        for depth in (18, 34, 50, 101, 152)
    },
    "preresnet50": Architecture("residual blocks that activate first", "resnetv2_50.a1h_in1k"),
    "densenet121": Architecture("each layer reads all before it", "densenet121.ra_in1k"),
    "mobilenet_v3_small": Architecture("depthwise-separable", "mobilenetv3_small_100.lamb_in1k"),
    "mobilenet_v3_large": Architecture("depthwise-separable", "mobilenetv3_large_100.ra_in1k"),
    "efficientnet_v2_s": Architecture(
        "found by architecture search", "tf_efficientnetv2_s.in21k_ft_in1k"
    ),
    "convnext_tiny": Architecture("large kernels and layer norm", "convnext_tiny.in12k_ft_in1k"),
}


def architecture(name: str) -> Architecture | None:
    # A plain name alone: timm would take one with a colon for a place to load from.
    if match := re.fullmatch(r"timm/([\w.-]+)", name):
        return Architecture("from timm", match[1])
    return CATALOGUE.get(name)


def no_weights(name: str) -> UserError:
    return UserError(f"The hub has no pretrained weights for {name}: train it with --scratch.")
