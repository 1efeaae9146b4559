"""Receptive fields: the pixels that each cell of a map depends on, followed through a network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from visiontool.insight.operations import Operation, Pair, Window


@dataclass(frozen=True)
class Axis:
    """The first and the last pixel of each row, or of each column.

    One size would not do: branches can be off centre, and after a transposed convolution
    neighbouring cells have fields of different sizes.
    """

    first: np.ndarray
    last: np.ndarray
    jump: float  # pixels from one cell to the next

    def __len__(self) -> int:
        return len(self.first)

    def reading(self, first: np.ndarray, last: np.ndarray, stride: float) -> Axis:
        """The axis whose cells read these ranges of this one's."""
        return Axis(self._at(self.first, first), self._at(self.last, last), self.jump * stride)

    def _at(self, pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The map repeats beyond its edges, so that a field is not cut to the image's size."""
        turns, within = np.divmod(cells.astype(int), len(self))
        return pixels[within] + turns * round(len(self) * self.jump)

    def through(self, window: Window, axis: int, count: int) -> Axis:
        stride, padding, cells = window.stride[axis], window.padding[axis], np.arange(count)
        reach = window.dilation[axis] * (window.kernel[axis] - 1)
        if window.transposed:
            last = (cells + padding) / stride
            return self.reading(np.ceil(last - reach / stride), np.floor(last), 1 / stride)
        return self.reading(cells * stride - padding, cells * stride - padding + reach, stride)

    def resized(self, count: int, linearly: bool = False) -> Axis:
        cells, ratio = np.arange(count), len(self) / count
        if linearly:
            centres = (cells + 0.5) * ratio - 0.5
            return self.reading(np.floor(centres), np.ceil(centres), ratio)
        starts, ends = cells * len(self) / count, (cells + 1) * len(self) / count
        return self.reading(np.floor(starts), np.ceil(ends) - 1, ratio)


@dataclass(frozen=True)
class Field:
    axes: tuple[Axis, ...] = ()  # rows and columns; none, once it is the whole image

    @classmethod
    def of_image(cls, rows: int, columns: int) -> Self:
        return cls(tuple(Axis(np.arange(n), np.arange(n), 1) for n in (rows, columns)))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> Pair | None:
        """Of the largest field of any cell, in pixels."""
        sizes = [int((axis.last - axis.first).max()) + 1 for axis in self.axes]
        return (sizes[0], sizes[1]) if sizes else None


WHOLE = Field()


def field_after(operation: Operation, known: Mapping[Tensor, Field]) -> Field | None:
    """The field of an operation's outputs, or None if they do not depend on the image."""
    fields = [known[tensor] for tensor in operation.inputs if tensor in known]
    if not fields or operation.copies_shape:
        return None
    field = _union(fields)
    if field is WHOLE or operation.mixes_cells:
        return WHOLE
    if operation.factors:
        left, right = operation.factors
        kept = left.shape[:-1].numel() if left in known else right.shape[-1]
        attends = left in known and right in known
        return WHOLE if attends or kept != np.prod(field.grid) else field
    if operation.window or operation.margins or operation.resizes:
        return _on_new_grid(field, operation)
    return field


def _union(fields: list[Field]) -> Field:
    if len(fields) == 1:
        return fields[0]
    if any(not field.axes or field.grid != fields[0].grid for field in fields):
        return WHOLE
    return Field(
        tuple(
            Axis(
                np.min([a.first for a in axes], 0), np.max([a.last for a in axes], 0), axes[0].jump
            )
            for axes in zip(*(field.axes for field in fields), strict=True)
        )
    )


def _on_new_grid(field: Field, operation: Operation) -> Field:
    before, after = operation.inputs[0].shape[-2:], operation.outputs[0].shape[-2:]
    if after == (1, 1):
        return WHOLE
    axes = []
    for i, axis in enumerate(field.axes):
        axis = axis.resized(before[i])  # a reshape may have moved cells into the channels
        if operation.window:
            axes.append(axis.through(operation.window, i, after[i]))
        elif operation.margins:
            cells = np.arange(after[i]) - operation.margins[0][i]
            axes.append(axis.reading(cells, cells, 1))
        else:
            axes.append(axis.resized(after[i], linearly="linear" in operation.name))
    return Field(tuple(axes))
