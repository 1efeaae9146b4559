"""DETR's own decoder, which says what COCO objects it sees in the encoder's output."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from visiontool.core.geometry import STRIDE
from visiontool.core.labels import match_labels
from visiontool.core.models import load_model
from visiontool.nets.state import under
from visiontool.nets.transformer import (
    DEPTH,
    WIDTH,
    DecoderLayer,
    cell_centres,
    positions,
    tokens,
)

# Its outputs are COCO's category ids, then "no object". These ids were never labelled.
CATEGORY_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class Decoder(nn.Module):
    """Gives a map of 100 rows and one column: a row an object, with its box and its classes."""

    queries: Tensor
    categories: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(DEPTH))
        self.layernorm = nn.LayerNorm(WIDTH)
        self.load_state_dict(under("model.decoder.", state), strict=False)
        self.classifier = nn.Linear(WIDTH, 92)
        self.classifier.load_state_dict(under("class_labels_classifier.", state))
        self.box_layers = nn.ModuleList(nn.Linear(WIDTH, width) for width in (WIDTH, WIDTH, 4))
        self.box_layers.load_state_dict(under("bbox_predictor.layers.", state))
        self.register_buffer("queries", state["model.query_position_embeddings.weight"])
        self.register_buffer("categories", torch.tensor(CATEGORY_IDS))

    def forward(self, encoded: Tensor) -> Tensor:
        memory = tokens(encoded)
        keys = memory + positions(encoded)
        x = torch.zeros_like(memory[:, :1]) * self.queries
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            x = layer.decode(x, self.queries, keys, memory)
        x = self.layernorm(x)
        scores = self.classifier(x).float().softmax(2).index_select(2, self.categories)
        first, second, last = self.box_layers
        centres, sizes = last(second(first(x).relu()).relu()).float().sigmoid().chunk(2, -1)
        extent = (cell_centres(encoded)[-1] + 0.5) * STRIDE
        rows = [(centres - sizes / 2) * extent, (centres + sizes / 2) * extent, scores]
        return torch.cat(rows, 2).transpose(1, 2)[..., None]


def known_classes(labels: Sequence[str]) -> list[int | None]:
    """Each label's position among the decoder's classes."""
    return match_labels(labels, load_model("coco-detr").card.labels)


class Objects(nn.Module):
    """Reads the decoder's map as boxes and a probability a label: 0 for labels that it lacks."""

    columns: Tensor

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        columns = [len(CATEGORY_IDS) if at is None else at for at in known_classes(labels)]
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    @property
    def known(self) -> Tensor:
        return self.columns < len(CATEGORY_IDS)

    def forward(self, objects: Tensor) -> tuple[Tensor, Tensor]:
        rows = tokens(objects).float()
        return rows[..., :4], nn.functional.pad(rows[..., 4:], (0, 1)).index_select(2, self.columns)
