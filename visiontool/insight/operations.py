"""One of torch's primitive operations, as it was called: its window, its cost, what it mixes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor
from torch.utils.flop_counter import flop_registry

Pair = tuple[int, int]  # rows, columns

_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm"}
_REDUCTIONS = {"mean", "sum", "amax", "amin", "var", "var_mean", "std", "linalg_vector_norm"}


@dataclass(frozen=True)
class Window:
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    transposed: bool


class Operation:
    def __init__(self, function: Any, args: tuple, kwargs: dict[str, Any]) -> None:
        result = function(*args, **kwargs)
        names = (argument.name for argument in function._schema.arguments)
        self.name: str = function.overloadpacket.__name__.removesuffix("_with_indices")
        self.arguments = dict(zip(names, args, strict=False)) | kwargs
        self.inputs, self.outputs = _tensors([*self.arguments.values()]), _tensors(result)
        self.result = result
        count = flop_registry.get(function.overloadpacket)
        self.macs: int = count(*args, **kwargs, out_val=result) // 2 if count else 0

    @cached_property
    def window(self) -> Window | None:
        """Of a convolution or a pooling over a map."""
        given = self.arguments
        if self.name not in ("convolution", "max_pool2d", "avg_pool2d") or self.inputs[0].ndim < 4:
            return None
        kernel = given.get("kernel_size") or given["weight"].shape[2:]
        return Window(
            _pair(kernel),
            _pair(given.get("stride") or kernel),
            _pair(given.get("padding", [0])),
            _pair(given.get("dilation", [1])),
            given.get("transposed", False),
        )

    @property
    def margins(self) -> tuple[Pair, Pair] | None:
        """What it pads a map with: above and to the left, then below and to the right."""
        sides = self.arguments.get("pad", ())
        return ((sides[2], sides[0]), (sides[3], sides[1])) if len(sides) == 4 else None

    @property
    def factors(self) -> list[Tensor]:
        """The left and the right one, if it multiplies matrices."""
        return self.inputs[-2:] if self.name in _PRODUCTS else []

    @property
    def resizes(self) -> bool:
        return "upsample" in self.name or "adaptive" in self.name

    @property
    def copies_shape(self) -> bool:
        """Whether it takes nothing but a shape from its input, as `ones_like` does."""
        return self.name.endswith("_like") or self.name.startswith("new_")

    @property
    def mixes_cells(self) -> bool:
        """Whether each output depends on all of a map's cells."""
        if self.name in _REDUCTIONS:  # over one axis it is taken to be over the channels
            return len(self.arguments.get("dim") or self.inputs[0].shape) > 1
        # Instance norm is a batch norm that takes its statistics from the image.
        return self.name in ("native_group_norm", "topk") or self.arguments.get("training", False)


def _pair(values: list[int]) -> Pair:
    return values[0], values[-1]


def _tensors(nested: Any) -> list[Tensor]:
    if isinstance(nested, list | tuple):
        return [tensor for part in nested for tensor in _tensors(part)]
    return [nested] if isinstance(nested, Tensor) else []
