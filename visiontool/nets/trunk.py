"""The shared trunk: a pretrained ResNet, DETR's encoder if it has one, and narrow projections."""

from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from visiontool.nets.backbones import FEATURE_LIMIT, POOLED_CHANNELS, Backbone, Cnn
from visiontool.nets.decoder import Decoder
from visiontool.nets.low_rank import holds_factors, merged
from visiontool.nets.projected import Features, ProjectedTrunk
from visiontool.nets.quantise import Layer
from visiontool.nets.resnet import STAGES, ResNet
from visiontool.nets.state import as_tensors, under
from visiontool.nets.transformer import WIDTH, Attention, Encoder, EncoderLayer


class Trunk(ProjectedTrunk):
    """Computes the feature maps that heads ask for by name.

    "c2" to "c5" and "encoder" are projected onto their principal components, which makes them
    small enough to cache. "wide4" and "wide5" keep every channel of c4 and c5, which a small crop
    can afford. "pooled" is the mean of c5, and "objects" what DETR's decoder finds.
    """

    pooled_scale: Tensor

    def __init__(self, backbone: Backbone, decoding: bool = False) -> None:
        super().__init__()
        state = load_file(backbone.download())
        self.resnet = ResNet(under("model.backbone.conv_encoder.model.", state) or state)
        self.encoder = Encoder(STAGES["c5"]) if "encoder" in backbone.projected else None
        if self.encoder:
            self.encoder.input_projection.load_state_dict(under("model.input_projection.", state))
            self.encoder.load_state_dict(under("model.encoder.", state), strict=False)
        self.decoder = Decoder(state) if decoding else None
        self.projections = nn.ModuleDict(
            {k: nn.Conv2d(STAGES.get(k, WIDTH), n, 1) for k, n in backbone.projected.items()}
        )
        self.register_buffer("pooled_scale", torch.ones(POOLED_CHANNELS, 1, 1), persistent=False)

    def unprojected(self, pixels: Tensor, levels: Collection[str]) -> Features:
        maps = self.resnet(pixels)
        if self.encoder and ("encoder" in levels or "objects" in levels):
            maps["encoder"] = self.encoder(maps["c5"])
        if self.decoder and "objects" in levels:
            maps["objects"] = self.decoder(maps["encoder"])
        for name, stage in ("wide4", "c4"), ("wide5", "c5"):
            if name in levels:  # the root evens out activations that are mostly near zero
                peak = self.resnet.blocks(stage)[-1].summed.peak.clamp(min=1e-3).view(-1, 1, 1)
                maps[name] = ((maps[stage] / peak).clamp(max=1) + 1e-6).sqrt() * FEATURE_LIMIT
        if "pooled" in levels:
            maps["pooled"] = maps["c5"].mean((2, 3), keepdim=True) * self.pooled_scale
        return {name: maps[name] for name in levels}

    @torch.no_grad()
    def quantise(self) -> None:
        outside: dict[str, list[Layer]] = {
            name: [layer] for name, layer in self.projections.items() if isinstance(layer, Layer)
        }
        if self.encoder:
            outside["c5"].append(self.encoder.input_projection)
        # The queries of the decoder's first layer are constants, and OpenVINO fails on rounding
        # those. So that layer's attention stays as it is.
        spared = list(self.decoder.layers[0].children()) if self.decoder else []
        for layer in self.modules():
            if isinstance(layer, EncoderLayer | Attention) and layer not in spared:
                layer.quantise()
        self.pooled_scale = self.resnet.quantise(outside).view(-1, 1, 1)


def load_trunk(
    backbone: Backbone | Cnn, tuned: Mapping[str, np.ndarray] | None = None, decoding: bool = False
) -> ProjectedTrunk:
    """The pretrained trunk with its shipped calibration, or one that a model holds."""
    if isinstance(backbone, Cnn):
        from visiontool.nets.cnn import load_cnn  # timm takes a second to import

        return load_cnn(backbone, tuned).eval().requires_grad_(False)
    trunk = Trunk(backbone, decoding)
    # A trunk's state leaves out attention's ranges, which hold only for the published weights.
    places = (
        trunk.state_dict()
        if tuned
        else dict(chain(trunk.named_parameters(), trunk.named_buffers()))
    )
    for name, values in load_file(backbone.calibration).items():
        if name in places:
            places[name].data.copy_(values)
    if tuned:
        held = as_tensors(tuned)
        trunk.load_state_dict(merged(places, held) if holds_factors(held) else held)
    return trunk.eval().requires_grad_(False)
