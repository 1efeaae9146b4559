"""One model's findings as a first draft of labels: COCO, YOLO, Pascal VOC, PNG class masks."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from visiontool.core.masks import paint_class_map
from visiontool.core.models import Card
from visiontool.core.records import Record
from visiontool.datasets import writing
from visiontool.datasets.findings import shape_of
from visiontool.datasets.keypoints import flip_order_of
from visiontool.datasets.samples import Sample
from visiontool.outputs.draw.colours import colour_of
from visiontool.outputs.folders import encode_picture
from visiontool.outputs.writers import NamedRecords

_MOST_CLASSES_IN_8_BITS = 254  # 0 is the background, and readers take 255 for "ignore"


@dataclass(frozen=True)
class Annotations:
    """The findings under `key`. An image's `name` is its path from the sources' folder."""

    key: str
    card: Card

    def coco(self, records: NamedRecords) -> Iterator[bytes]:
        """The file in pieces, from two passes over the records, so that none is held."""

        def numbered() -> Iterator[tuple[int, Sample]]:
            return enumerate((self._sample(r, name) for r, name in records() if not r.error), 1)

        card, ids = self.card, itertools.count(1)
        lists: dict[str, Iterable[Any]] = {
            "categories": writing.coco_categories(card.labels, None, card.keypoints, card.skeleton),
            "images": (writing.coco_image(s, n, s.path.as_posix()) for n, s in numbered()),
            "annotations": (
                writing.coco_annotation(shape, next(ids), number, shape.label + 1)
                for number, sample in numbered()
                for shape in sample.shapes
            ),
        }
        yield b'{"info": {"description": "Model-labelled, by visiontool"}, "licenses": []'
        for name, entries in lists.items():
            yield f',\n"{name}": ['.encode()
            for position, entry in enumerate(entries):
                yield b"," * bool(position) + b"\n" + json.dumps(entry).encode()
            yield b"\n]"
        yield b"}\n"

    def yolo(self, record: Record, name: str) -> bytes:
        return writing.yolo_text(self._sample(record, name)).encode()

    def voc(self, record: Record, name: str) -> bytes:
        return writing.voc_text(self._sample(record, name), self.card.labels).encode()

    def png(self, record: Record, name: str) -> bytes:
        """Each pixel is its class plus one, and 0 for the background. The surest mask is on top."""
        sample = self._sample(record, name)
        masks = ((found.index, found.mask) for found in reversed(record[self.key]) if found.mask)
        values = paint_class_map(masks, sample.width, sample.height) + 1
        if len(self.card.labels) > _MOST_CLASSES_IN_8_BITS:
            return encode_picture(Image.fromarray(values.astype(np.uint16)), ".png")
        image = Image.fromarray(values.astype(np.uint8))
        image.putpalette(b"\0\0\0" + b"".join(bytes(colour_of(x)) for x in self.card.labels))
        return encode_picture(image, ".png")

    def legends(self, format: str) -> dict[str, str]:
        """The files, by name, that tell a reader of that format what the classes are."""
        labels, points = self.card.labels, self.card.keypoints
        listed = ["background", *labels] if format == "png" else labels
        files = {"classes.txt": "".join(f"{label}\n" for label in listed)}
        if format == "yolo":
            files["data.yaml"] = writing.yolo_yaml(labels, {}, points, flip_order_of(points))
        return files

    def _sample(self, record: Record, name: str) -> Sample:
        assert record.width and record.height
        shapes = tuple(shape_of(found, self.card.keypoint_threshold) for found in record[self.key])
        return Sample(Path(name), record.width, record.height, shapes=shapes)
