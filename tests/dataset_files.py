"""Small data sets on disk, for the tests of their readers and commands."""

import json

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 64, 48


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def photo(path, size=(WIDTH, HEIGHT), orientation=1):
    """Noise of that stored size, so that a cut through the file is a cut through its pixels."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    return save(path, pixels, exif=exif)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def coco(annotations, names=("a.jpg",), categories=({"id": 1, "name": "cat"},)):
    """A COCO document. Unless it says otherwise, an annotation is of image 1 and category 1."""
    images = [
        {"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT}
        for number, name in enumerate(names, 1)
    ]
    filled = [
        {"id": number, "image_id": 1, "category_id": 1} | annotation
        for number, annotation in enumerate(annotations, 1)
    ]
    return {"images": images, "annotations": filled, "categories": list(categories)}


def coco_set(folder, annotations, **options):
    document = coco(annotations, **options)
    for image in document["images"]:
        photo(folder / "images" / image["file_name"])
    return write(folder / "labels.json", document)


def voc_xml(objects, size=(WIDTH, HEIGHT)):
    """Each object is a name, a box and any more XML. The first is on line 3."""
    lines = ["<annotation>", "<size><width>{}</width><height>{}</height></size>".format(*size)]
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for name, box, *more in objects:
        inside = f"<name>{name}</name>{''.join(more)}<bndbox>{corners.format(*box)}</bndbox>"
        lines.append(f"<object>{inside}</object>")
    return "\n".join([*lines, "</annotation>"])


def voc_set(folder, objects_by_name, **lists):
    for name, objects in objects_by_name.items():
        photo(folder / "JPEGImages" / f"{name}.jpg")
        write(folder / "Annotations" / f"{name}.xml", voc_xml(objects))
    for split, names in lists.items():
        write(folder / "ImageSets/Main" / f"{split}.txt", "\n".join(names))
    return folder


def boxes(dataset):
    """Each image's objects, by its name: the class's name, then the box."""
    return {
        sample.path.stem: [
            (dataset.classes[shape.label], *(round(value, 2) for value in shape.box))
            for shape in sample.shapes
        ]
        for sample in dataset.samples
    }


def labels(dataset):
    return {s.path.stem: sorted(dataset.classes[i] for i in s.labels) for s in dataset.samples}
