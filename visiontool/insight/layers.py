"""A network's layers, found by watching it run on one image.

It watches operations and not only modules, since pooling, attention and the sum of a skip link
are often plain functions.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from visiontool.insight.fields import Field, field_after
from visiontool.insight.operations import Operation, Pair


@dataclass
class Layer:
    """A module, or for one made of others, what it does between them."""

    path: str  # among the network's modules
    kind: str
    kernel: Pair | None = None
    stride: Pair | None = None
    padding: Pair | None = None
    shape: tuple[int, ...] = ()  # of its output for one image
    parameters: int = 0
    macs: int = 0
    field: Field | None = None  # None: it does not depend on the image
    output: Tensor | None = None  # if that was asked for

    @property
    def name(self) -> str:
        return re.sub(r"^heads\.0", "head", self.path.removeprefix("trunk."))

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "kernel": self.kernel,
            "stride": self.stride,
            "padding": self.padding,
            "output": self.shape,
            "parameters": self.parameters,
            "macs": self.macs,
            "receptive_field": self.field and (self.field.size or "whole image"),
        }


@torch.no_grad()
def trace(net: nn.Module, pixels: Tensor, keep: Collection[str] = ()) -> list[Layer]:
    """The layers in the order that they end in, with the outputs of those named in `keep`."""
    tracer = _Tracer(net, keep)
    tracer.fields[pixels] = Field.of_image(*pixels.shape[1:3])
    with ExitStack() as hooks:
        for path, module in net.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(tracer.enter, path)))
            hooks.enter_context(module.register_forward_hook(tracer.leave))
        with sdpa_kernel(SDPBackend.MATH), tracer:  # attention as products, which are counted
            net(pixels)
    return list(tracer.layers.values())


def grid_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Those before the head whose output is a map of several cells, with the channels first."""
    sides = {layer.shape[1:] for layer in layers if layer.kernel} - {(1, 1)}
    trunk = (x for x in layers if x.path.startswith("trunk.") and "Adaptive" not in x.kind)
    return [layer for layer in trunk if layer.shape[1:] in sides]


class _Tracer(TorchDispatchMode):
    def __init__(self, net: nn.Module, keep: Collection[str]) -> None:
        super().__init__()
        self.keep, self.modules = keep, dict(net.named_modules())
        self.owners = {id(x): path.rpartition(".")[0] for path, x in net.named_parameters()}
        self.leaves = {path for path, module in self.modules.items() if _is_leaf(module)}
        self.counted: set[int] = set()
        self.running = [""]
        self.fields: Any = WeakTensorKeyDictionary()
        self.layers: dict[str, Layer] = {}

    def enter(self, path: str, *_: object) -> None:
        self.running.append(self.running[-1] if self.running[-1] in self.leaves else path)

    def leave(self, *_: object) -> None:
        self.running.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation = Operation(func, args, kwargs or {})
        field = field_after(operation, self.fields)
        bases = (x if x._base is None else x._base for x in operation.inputs)
        weights = {id(x): x.numel() for x in bases if id(x) in self.owners}
        if operation.outputs and (path := self._path(operation, weights, field)):
            self._record(path, operation, weights, field)
        if field:
            self.fields.update([(output, field) for output in operation.outputs])
        return operation.result

    def _path(self, operation: Operation, weights: dict[int, int], field: Field | None) -> str:
        """The layer that an operation is part of. Mere rearranging between layers has none."""
        path = self.running[-1]
        if path in self.leaves:
            return path
        if weights:
            return self.owners[next(iter(weights))]
        if operation.window:
            return f"{path}.{operation.name}"
        joins = sum(x in self.fields for x in operation.inputs) > 1
        goes_on = path == next(reversed(self.layers), None)
        pools = field and operation.mixes_cells
        return path if operation.macs or joins or pools or goes_on else ""

    def _record(
        self, path: str, operation: Operation, weights: dict[int, int], field: Field | None
    ) -> None:
        kind = type(self.modules[path]).__name__ if path in self.modules else operation.name
        layer = self.layers[path] = self.layers.pop(path, Layer(path, kind))
        layer.macs += operation.macs
        layer.parameters += sum(weights[key] for key in weights.keys() - self.counted)
        self.counted.update(weights)
        if operation.margins and path in self.leaves:  # it pads by itself, as its input needs
            layer.padding = max(operation.margins)
        if window := operation.window:
            layer.kernel, layer.stride = window.kernel, window.stride
            layer.padding = max(window.padding, layer.padding or (0, 0))
        if field or not layer.field:
            output = operation.outputs[0].squeeze(0)
            layer.shape, layer.field = tuple(output.shape), field
            layer.output = output.clone() if layer.name in self.keep else None


def _is_leaf(module: nn.Module) -> bool:
    """One with no parts, or whose parts are only trimmings, such as a norm's activation."""
    parts, own = list(module.children()), list(module.parameters(recurse=False))
    return not parts or 0 < len(own) == len(list(module.parameters()))
