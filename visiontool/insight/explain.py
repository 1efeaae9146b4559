"""All the pictures of what a model makes of one image."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.images import Picture
from visiontool.core.labels import suggestion
from visiontool.core.models import Model
from visiontool.insight.anchors import fire
from visiontool.insight.heat import Evidence
from visiontool.insight.layers import Layer, grid_layers, trace
from visiontool.insight.networks import graph_of, view_of
from visiontool.insight.overlays import anchor_overlay, heat_overlay, offset_sheet
from visiontool.insight.sheets import feature_sheet, filter_sheet
from visiontool.tasks.task import Query

Pictures = dict[str, np.ndarray]  # by file name

TOP_LABELS = 3
_LONGEST_LABEL = 40  # characters of it in a file's name


@dataclass(frozen=True)
class Wishes:
    labels: Sequence[int] = ()
    layers: Sequence[str] = ()
    top: int | None = None
    threshold: float | None = None
    size: int | None = None


class Explainer:
    def __init__(self, model: Model, picture: Picture, wishes: Wishes) -> None:
        self.model, self.picture, self.wishes = model, picture, wishes
        self.graph = graph_of([model])
        card, size = model.card, (picture.width, picture.height)
        view = view_of(card, wishes.size, (0, 0, *size))
        threshold = card.threshold if wishes.threshold is None else wishes.threshold
        self.query = Query(card, view, *size, threshold, top=wishes.top)
        self.pixels = torch.tensor(view.render(picture))[None]
        self.layers = trace(self.graph, self.pixels)

    def pictures(self) -> Pictures:
        inner = self.filters() | self.features()
        if self.model.card.task in ("classify", "tag"):
            return self.heat_maps() | inner
        return self.anchors() | inner if self.model.card.task == "detect" else inner

    def heat_maps(self) -> Pictures:
        evidence, query, pictures = Evidence(self.graph, self.pixels, self.layers), self.query, {}
        best = np.argsort(-evidence.scores, kind="stable")[: self.wishes.top or TOP_LABELS]
        for index in self.wishes.labels or best.tolist():
            found, heat = query.finding(index, evidence.scores[index]), evidence.heat(index)
            name = _file_name(f"heat-{index}-{found.label[:_LONGEST_LABEL]}")
            pictures[name] = heat_overlay(self.picture, query.view, heat, query.card.task, found)
            if not heat.any():
                notice(f"No place in the image speaks for {found.label}: its heat map is blank.")
        return pictures

    def anchors(self) -> Pictures:
        if self.model.card.pretrained_head:
            notice(f"{self.model.name} has no anchors; coco-detect and trained detectors do.")
            return {}
        fired, won = fire(self.graph, self.pixels, self.query)
        pictures = {"anchors.png": anchor_overlay(self.picture, fired, won)}
        if not won:
            notice(
                "Nothing was detected, so there are no offsets to show. Try a lower --threshold."
            )
            return pictures
        return pictures | {"offsets.png": offset_sheet(self.picture, won)}

    def filters(self) -> Pictures:
        first = next(layer for layer in self.layers if layer.parameters)
        weights = self.graph.get_parameter(f"{first.path}.weight").numpy()
        if weights.ndim == 2:  # a linear layer on the pixels: each row is a picture too
            side = math.isqrt(weights.shape[1] // 3)
            weights = weights.reshape(-1, 3, side, side)
        if weights.shape[1:2] != (3,):
            notice(f"The first layer, {first.name}, has no filters of red, green and blue to draw.")
            return {}
        return {"filters.png": filter_sheet(first.name, weights)}

    def features(self) -> Pictures:
        """By default, of an early, a middle and a late layer."""
        grids, known = grid_layers(self.layers), [layer.name for layer in self.layers]
        usual = [grids[i].name for i in (0, len(grids) // 3, -1)] if grids else []
        for name in self.wishes.layers:
            if name not in known:
                raise UserError(
                    f"{self.model.name} has no layer called {name}.{suggestion(name, known)} "
                    "`visiontool summary` lists them."
                )
        sides = {layer.shape[1:] for layer in self.layers if layer.kernel}
        return {
            _file_name(f"features-{layer.name}"): feature_sheet(layer.name, _maps(layer, sides))
            for layer in trace(self.graph, self.pixels, keep=self.wishes.layers or usual)
            if layer.output is not None
        }


def _maps(layer: Layer, sides: set[tuple[int, ...]]) -> np.ndarray:
    """Its output as (channels, rows, columns), given the sizes that the network's maps have."""
    assert layer.output is not None
    output = layer.output.float().numpy()
    if layer.shape[1:] in sides:
        return output
    for grid in sides:
        if layer.shape[:-1] in (grid, (math.prod(grid),)):  # channels last, or a row a cell
            return output.reshape(*grid, -1).transpose(2, 0, 1)
    shape = "x".join(map(str, layer.shape))
    raise UserError(f"The output of {layer.name}, {shape}, is not a map: choose another --layer.")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text) + ".png"
