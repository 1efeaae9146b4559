"""Any CNN of the catalogue as a trunk. It has no int8 form."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from visiontool.core.errors import UserError
from visiontool.nets.backbones import STRIDES, Cnn
from visiontool.nets.catalogue import architecture
from visiontool.nets.libraries import build_net, configuration
from visiontool.nets.projected import Features, ProjectedTrunk
from visiontool.nets.small import Whitening
from visiontool.nets.state import load_arrays


class CnnTrunk(ProjectedTrunk):
    """It gives either stages, "c2" to "c5", or "pooled": what the net's own classifier would read.

    Without `weights`, it starts at random.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, cnn: Cnn, weights: Path | None = None) -> None:
        super().__init__()
        known, inputs = architecture(cnn.name), configuration(cnn.name)
        assert known
        self.side = cnn.side and max(cnn.side, known.least_side)
        self.register_buffer("mean", 255 * torch.tensor(inputs.mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(inputs.std).view(-1, 1, 1))
        wanted = [level for level in cnn.maps if level in STRIDES]
        self.net = build_net(cnn, self.side or 32, bool(wanted), weights)
        stages = self.net.feature_info.get_dicts() if wanted else []  # type: ignore[operator, union-attr]
        by_stride = {stage["reduction"]: position for position, stage in enumerate(stages)}
        self.positions = {level: by_stride[STRIDES[level]] for level in wanted}
        channels = {level: stages[at]["num_chs"] for level, at in self.positions.items()}
        self.projections = nn.ModuleDict(
            {level: nn.Conv2d(n, min(n, cnn.maps[level]), 1) for level, n in channels.items()}
        )

    def normalise(self, pixels: Tensor) -> Tensor:
        x = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        # Outside training it always resizes, so that an export is right whatever its example.
        if self.side and not (self.training and x.shape[2:] == (self.side, self.side)):
            return nn.functional.interpolate(x, (self.side, self.side), mode="bilinear")
        return x

    def fit_whitening(self, photos: Sequence[Tensor]) -> None:
        for layer in self.net.modules():
            if isinstance(layer, Whitening):
                layer.fit(torch.cat([self.normalise(pixels) for pixels in photos]))

    def unprojected(self, pixels: Tensor, levels: Collection[str]) -> Features:
        output = self.net(self.normalise(pixels))
        if not self.positions:
            return {"pooled": output.flatten(1)[..., None, None]}
        return {level: output[self.positions[level]] for level in levels}


def load_cnn(cnn: Cnn, arrays: Mapping[str, np.ndarray] | None) -> CnnTrunk:
    trunk = CnnTrunk(cnn)
    try:
        load_arrays(trunk, load_file(cnn.state) if cnn.state else arrays or {})
    except RuntimeError as error:
        raise UserError(f"The model's tensors do not fit this version's {cnn.name}.") from error
    return trunk
