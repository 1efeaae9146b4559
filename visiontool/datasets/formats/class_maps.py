"""Mask files as class maps, whether they hold indices, black and white, or colours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from visiontool.core.console import notice
from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets.assembly import is_background
from visiontool.datasets.formats.legend import Colour, Legend, voc_colour
from visiontool.datasets.formats.objects import object_file, objects_in
from visiontool.datasets.photos import Size, each_file
from visiontool.datasets.reading import Reading
from visiontool.datasets.samples import Sample
from visiontool.datasets.upright import Turn, turn_between, turn_pixels

_VOC_VALUES = {voc_colour(value): value for value in range(256)}
_UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
_JPEG_TRACE = 24
_UNKNOWN = -1  # the value of a colour that no table explains


@dataclass(frozen=True)
class _Survey:
    """What one mask file holds. A code is a pixel as `_read_codes` gives it."""

    size: Size
    values: dict[int, int]  # by code
    pixels: Counter[int]  # by value
    stray: Colour | None  # a colour that no table explains


def add_class_maps(
    samples: Sequence[Sample], masks: Sequence[Path], legend: Legend, reading: Reading
) -> tuple[list[str], list[Sample]]:
    """The classes, and the samples with their masks and the labels that those show."""
    surveyed = []
    found = each_file(partial(_survey, legend), masks, "Checking masks")
    for sample, mask, survey in zip(samples, masks, found, strict=True):
        if isinstance(survey, str):
            reading.stop(mask, survey)
        else:
            surveyed.append((sample, mask, survey))
    classes, meaning = _interpret([survey for *_, survey in surveyed], legend, reading.ignore_index)

    masked = []
    for sample, mask, survey in surveyed:
        size = sample.width, sample.height
        turn = turn_between(survey.size, size, sample.path) if survey.size != size else None
        if survey.size != size and not turn:
            sizes = f"{survey.size[0]}x{survey.size[1]}, but {sample.path} is {size[0]}x{size[1]}"
            reading.stop(mask, f"the mask is {sizes}")
        elif unknown := survey.pixels.keys() - meaning.keys():
            reading.stop(mask, _unexplained(min(unknown), survey.stray, legend))
        else:
            table = {code: meaning[value] for code, value in survey.values.items()}
            labels = {*sample.labels, *table.values()} - {BACKGROUND, IGNORE}
            class_map = partial(_read_class_map, mask, table, turn)
            sample = replace(sample, labels=tuple(sorted(labels)), class_map=class_map)
            if reading.task == "instances":
                sample = _with_objects(sample, object_file(mask), turn, reading)
            masked.append(sample)
    return classes, masked


def _with_objects(sample: Sample, file: Path | None, turn: Turn | None, reading: Reading) -> Sample:
    assert sample.class_map
    class_map, numbers = sample.class_map(), None
    if file:
        try:
            numbers = turn_pixels(_read_codes(file), turn) if turn else _read_codes(file)
        except _UNREADABLE as error:
            reading.stop(file, f"the mask cannot be read: {error}")
            return sample
        if numbers.shape != class_map.shape:
            reading.stop(file, "it is not of the size of its class mask")
            return sample
    return replace(sample, shapes=objects_in(class_map, numbers))


def _unexplained(value: int, stray: Colour | None, legend: Legend) -> str:
    if stray:
        table = legend.source if legend.colours else "classes.txt"
        return f"the colour {stray} has no class: give {table} a line `name R G B` for each colour"
    return (
        f"the value {value} has no class in {legend.source}, which counts from "
        f"{min(legend.names)} (add a line, such as `background` first, or use --ignore-index)"
    )


def _open(mask: Path) -> Image.Image:
    """A mask in one of the modes L, P, I and RGB."""
    with Image.open(mask) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode in ("RGBA", "LA"):  # what is transparent is unlabelled, whatever its colour
        return Image.composite(image, Image.new(image.mode, image.size), image).convert("RGB")
    if image.mode in ("L", "P", "RGB"):
        return image
    return image.convert({"1": "L", "CMYK": "RGB"}.get(image.mode, "I"))


def _code(pixel: int | Colour) -> int:
    return pixel if isinstance(pixel, int) else pixel[0] << 16 | pixel[1] << 8 | pixel[2]


def _read_codes(mask: Path) -> np.ndarray:
    pixels = np.asarray(_open(mask))
    return pixels if pixels.ndim == 2 else pixels @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _read_class_map(mask: Path, table: dict[int, int], turn: Turn | None) -> np.ndarray:
    codes = _read_codes(mask)
    known, classes = np.array(sorted(table.items())).T
    if codes.dtype == np.uint8:
        class_map = classes.astype(np.int16).take(known.searchsorted(range(256)), mode="clip")[
            codes
        ]
    else:
        class_map = classes.astype(np.int16).take(known.searchsorted(codes), mode="clip")
    return np.ascontiguousarray(turn_pixels(class_map, turn) if turn else class_map)


def _survey(legend: Legend, mask: Path) -> _Survey | str:
    try:
        image = _open(mask)
    except _UNREADABLE as error:
        return f"the mask cannot be read: {error}"
    counted: list = image.getcolors(4096) or []
    if not counted:
        return "it has thousands of colours, so it is no mask: save masks as PNG, without smoothing"
    present = [pixel for _, pixel in counted]
    colours = present
    if image.mode == "P":
        palette = np.resize(image.getpalette() or [0], (256, 3)).tolist()
        colours = [tuple(palette[index]) for index in present]
    elif image.mode == "L":
        colours = [(grey,) * 3 for grey in present]

    if all(colour in legend.colours for colour in colours):
        values = [legend.colours[colour] for colour in colours]
    elif image.mode != "RGB":
        values = present
    elif _is_grey(colours):
        values = [red for red, _, _ in colours]
    else:
        table = {voc_colour(255): 255} | legend.colours if legend.colours else _VOC_VALUES
        values = [table.get(colour, _UNKNOWN) for colour in colours]
    pixels: Counter[int] = Counter()
    for (count, _), value in zip(counted, values, strict=True):
        pixels[value] += count
    stray = colours[values.index(_UNKNOWN)] if _UNKNOWN in values else None
    return _Survey(image.size, dict(zip(map(_code, present), values, strict=True)), pixels, stray)


def _is_grey(colours: list[Colour]) -> bool:
    """A black and white mask that has been through JPEG has a trace of colour at its edges."""
    trace = _JPEG_TRACE if (255, 255, 255) in colours and len(colours) > 32 else 0
    return all(max(colour) - min(colour) <= trace for colour in colours)


def _interpret(
    surveys: list[_Survey], legend: Legend, ignore_index: int
) -> tuple[list[str], dict[int, int]]:
    """The classes, and what each value stands for: a class, BACKGROUND or IGNORE."""
    pixels: Counter[int] = Counter()
    for survey in surveys:
        pixels.update(survey.pixels)
    names = dict(legend.names)
    if len(names) == 1 and not is_background(only := next(iter(names.values()))):
        names = {0: "background", max(1, *names): only}

    if _two_tone(surveys, pixels, names):
        dark, light = [names[value] for value in sorted(names)] or ["background", "object"]
        # Smoothed edges go to the nearer side. Only in a mask of 0 and 1 is 1 the object.
        unit = any(max(survey.pixels) == 1 for survey in surveys)
        names = {value: light if value > 127 else dark for value in range(256)}
        names[1] = light if unit else dark
    else:
        if not names:
            values = sorted(pixels.keys() - {0, _UNKNOWN, ignore_index})
            names = {0: "background"} | {v: str(v) if values != [1] else "object" for v in values}
            notice("No classes.txt names the masks' values, so 0 is taken for the background.")
        if ignore_index != 255 or 255 not in names:
            names[ignore_index] = "void"

    real = {name for name in names.values() if not _is_void(name)}

    def special(name: str) -> int | None:
        if _is_void(name):
            # Beside one class alone, what is unlabelled is all that the class can be told from.
            return IGNORE if len(real) > 1 else BACKGROUND
        return BACKGROUND if is_background(name) else None

    classes = [name for name in dict.fromkeys(names.values()) if special(name) is None]
    return classes, {value: special(name) or classes.index(name) for value, name in names.items()}


def _is_void(name: str) -> bool:
    return name.strip("_").lower() in ("void", "ignore", "unlabeled", "unlabelled")


def _two_tone(surveys: list[_Survey], pixels: Counter[int], names: dict[int, str]) -> bool:
    """Whether white is the object, rather than the value to ignore among class indices."""
    if len(names) > 2 or not pixels[255]:
        return False
    if any(survey.pixels.keys() - {0} == {1, 255} for survey in surveys):
        return False  # class 1, with a border to ignore
    between = pixels.keys() - {0, 1, 255}
    smoothed = any(128 <= value < 255 for value in between) and len(between) > 8
    return not between or (smoothed and pixels[0] + pixels[255] > 0.75 * pixels.total())
