"""The layers of a backbone or a model, with their totals."""

from pathlib import Path
from typing import Any

from torch import nn

from visiontool.core.errors import UserError
from visiontool.core.labels import suggestion
from visiontool.core.models import SHIPPED, load_model
from visiontool.insight.layers import trace
from visiontool.insight.networks import BareCnn, BareTrunk, blank, graph_of, view_of
from visiontool.nets.backbones import BACKBONES, Cnn
from visiontool.nets.catalogue import CATALOGUE, Architecture, architecture

SIDE, CLASSES = 224, 1000  # ImageNet's
SMALL_SIDE, SMALL_CLASSES = 32, 10  # CIFAR-10's
MOST_SMALL_SIDE = 512  # their linear layers grow with the image's area


def summarise(name: str, size: int | None = None, norm: str | None = None) -> dict[str, Any]:
    net, height, width = _subject(name, size, norm)
    layers = trace(net, blank(height, width))
    return {
        "name": name,
        "input": [height, width],
        "parameters": sum(layer.parameters for layer in layers),
        "macs": sum(layer.macs for layer in layers),
        "layers": [layer.to_json() for layer in layers],
    }


def _subject(name: str, size: int | None, norm: str | None) -> tuple[nn.Module, int, int]:
    """A network, and the height and width of its input."""
    is_model = name in SHIPPED or Path(name).is_file()
    if not is_model and (known := architecture(name)):
        return _bare(name, known, size, norm)
    if not is_model and name not in BACKBONES:
        hint = suggestion(name, [*CATALOGUE, *BACKBONES, *SHIPPED])
        raise UserError(
            f"There is no backbone, shipped model or model file called {name}.{hint} "
            "`visiontool models` and `visiontool models backbones` list the names."
        )
    if norm:
        raise UserError(f"{name} keeps its own normalisation: leave out --norm.")
    if not is_model:
        return BareTrunk(BACKBONES[name]), size or SIDE, size or SIDE
    model = load_model(name)
    graph, view = graph_of([model]), view_of(model.card, size)
    return graph, view.height, view.width


def _bare(
    name: str, known: Architecture, size: int | None, norm: str | None
) -> tuple[nn.Module, int, int]:
    if known.small:
        side, classes = max(size or SMALL_SIDE, known.least_side), SMALL_CLASSES
        if side > MOST_SMALL_SIDE:
            raise UserError(f"{name} is for small images: --size can be {MOST_SMALL_SIDE} at most.")
    else:
        side, classes = size or SIDE, CLASSES
    try:
        net = BareCnn(Cnn(name, side=side if known.small else None, norm=norm), side, classes)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(
            f"{name} cannot take images of {side} pixels: try another --size."
        ) from error
    return net, side, side
