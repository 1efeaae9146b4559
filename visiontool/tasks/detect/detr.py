"""DETR's own decoder, as a head: the teacher that the anchor head is measured against."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from visiontool.core.geometry import STRIDE
from visiontool.nets.backbones import DETR
from visiontool.nets.transformer import DEPTH, WIDTH, DecoderLayer, positions, tokens
from visiontool.nets.trunk import Features, under
from visiontool.tasks.detect.anchors import cell_centres
from visiontool.tasks.head import Head

# Its outputs are COCO's category ids, then "no object". These ids were never labelled.
CATEGORY_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class DetrDecoder(Head):
    levels = ("memory",)
    queries: Tensor

    def __init__(self) -> None:
        super().__init__()
        state = load_file(DETR.download())
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(DEPTH))
        self.layernorm = nn.LayerNorm(WIDTH)
        self.load_state_dict(under("model.decoder.", state), strict=False)
        self.classifier = nn.Linear(WIDTH, 92)
        self.classifier.load_state_dict(under("class_labels_classifier.", state))
        self.box_layers = nn.ModuleList(nn.Linear(WIDTH, width) for width in (WIDTH, WIDTH, 4))
        self.box_layers.load_state_dict(under("bbox_predictor.layers.", state))
        self.register_buffer("queries", state["model.query_position_embeddings.weight"])

    def forward(self, features: Features) -> dict[str, Tensor]:
        maps = features["memory"]
        memory = tokens(maps)
        keys = memory + positions(maps)
        x = torch.zeros_like(memory[:, :1]) * self.queries
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            x = layer.decode(x, self.queries, keys, memory)
        x = self.layernorm(x)
        scores = self.classifier(x).float().softmax(2)[..., CATEGORY_IDS]
        first, second, last = self.box_layers
        centres, sizes = last(second(first(x).relu()).relu()).float().sigmoid().chunk(2, -1)
        extent = (cell_centres(maps)[-1] + 0.5) * STRIDE
        boxes = torch.cat([(centres - sizes / 2) * extent, (centres + sizes / 2) * extent], -1)
        return {"boxes": boxes, "scores": scores * (scores >= scores.amax(2, keepdim=True))}
