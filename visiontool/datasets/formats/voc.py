"""Pascal VOC: an XML file an image, lists of splits, and masks for some of the images."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from visiontool.core.labels import match_labels
from visiontool.datasets import files
from visiontool.datasets.assembly import (
    dataset_of,
    finish_objects,
    is_background,
    sample_of,
    with_classes,
    with_samples,
)
from visiontool.datasets.formats.class_maps import add_class_maps
from visiontool.datasets.formats.legend import Legend, find_legend
from visiontool.datasets.formats.voc_tree import Listing, Tree, everything, split_lists
from visiontool.datasets.photos import Size, measure
from visiontool.datasets.reading import MASKED, WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import area_of

VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(path: Path, reading: Reading) -> Splits:
    tree = Tree(path, reading.images)
    if tree.xml or (files.child(path, "imagesets") and tree.masks):
        lists = split_lists(tree, reading.task) or {WHOLE: everything(tree)}
        return {split: partial(_read, tree, names, reading) for split, names in lists.items()}
    trees = {split: Tree(found[0], None) for split, found in files.split_folders(path).items()}
    return {
        split: partial(_read, tree, everything(tree), reading)
        for split, tree in trees.items()
        if tree.xml
    }


def _read(tree: Tree, listing: Listing, reading: Reading) -> Dataset:
    found = []
    for name, place in listing.items():
        file = tree.xml.get(name)
        root = _parse(file, reading) if file else Element("annotation")
        if not file and name not in tree.masks:
            reading.stop(place, f"{name} has no XML file")
        elif root is not None:
            found.append((name, str(file or place), root, _photo(tree, name, root)))
    sizes = measure([photo for *_, photo in found], reading, [file for _, file, *_ in found])
    labels = sorted(
        {_name(item) for *_, root, _ in found for item in root.findall("object")} - {""}
    )
    legend = _legend(tree, labels)
    listed = [name for name in legend.names.values() if not is_background(name)]
    classes = listed + [name for name in labels if match_labels([name], listed) == [None]]
    index = dict(zip(labels, match_labels(labels, classes), strict=True))
    samples = {
        name: _sample(file, root, photo, size, index, reading)
        for (name, file, root, photo), size in zip(found, sizes, strict=True)
        if size
    }
    if listing == everything(tree):  # so no image is another split's
        used = {photo for *_, photo in found}
        for name, photo in tree.photos.items():
            if photo not in used and name not in listing:
                reading.skip(photo, "the image has no XML file")
    dataset = dataset_of(tree.root, classes, list(samples.values()))
    masks = {samples[name].path: tree.masks[name] for name in samples if name in tree.masks}
    if masks and reading.task in (*MASKED, None):
        dataset = _with_masks(dataset, masks, legend, reading)
    return finish_objects(dataset)


def _legend(tree: Tree, labels: list[str]) -> Legend:
    legend, standard = find_legend(tree.root), VOC_CLASSES.split()
    if not legend.names and tree.masks and set(labels) <= set(standard):
        return Legend(dict(enumerate(standard)), source="Pascal VOC's own classes")
    if 0 in legend.names and not legend.colours and not is_background(legend.names[0]):
        # In VOC's masks 0 is the background, even where the list of classes leaves that out.
        shifted = {value + 1: name for value, name in legend.names.items()}
        return replace(legend, names={0: "background"} | shifted)
    return legend


def _with_masks(
    dataset: Dataset, masks: dict[Path, Path], legend: Legend, reading: Reading
) -> Dataset:
    if not legend.names:
        note = reading.stop if reading.task else reading.skip
        note(dataset.name, "its masks need a classes.txt or labelmap.txt that names their values")
        return dataset
    bare = [Sample(s.path, s.width, s.height) for s in dataset.samples if s.path in masks]
    classes, masked = add_class_maps(bare, [masks[s.path] for s in bare], legend, reading)
    unlisted = [name for name in dataset.classes if name not in legend.names.values()]
    dataset = with_classes(dataset, classes + unlisted)
    by_path = {sample.path: sample for sample in masked}

    def joined(sample: Sample) -> Sample:
        other = by_path.get(sample.path, sample)
        labels = tuple(sorted({*sample.labels, *other.labels}))
        shapes = other.shapes or sample.shapes
        return replace(sample, labels=labels, shapes=shapes, class_map=other.class_map)

    return with_samples(dataset, list(map(joined, dataset.samples)))


def _parse(file: Path, reading: Reading) -> Element | None:
    """The XML's root, each element with its line, which ElementTree's own parser forgets."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    try:
        parser.Parse(file.read_bytes(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:  # the last two: its encoding
        reading.stop(f"{file}:{parser.ErrorLineNumber}", f"this is not readable XML: {error}")
        return None
    if (root := builder.close()).tag.lower() != "annotation":
        reading.skip(file, f"this is not Pascal VOC: it begins with <{root.tag}>")
        return None
    return root


def _photo(tree: Tree, name: str, root: Element) -> Path:
    """The image named like the XML file, since renaming both leaves <filename> stale."""
    stated = files.written_path(root.findtext("filename") or f"{name}.jpg").name
    exact = tree.photo_folder / Path(name).parent / stated
    if exact.stem == Path(name).name and exact.is_file():
        return exact
    return tree.photos.get(name) or tree.photos.get(Path(name).name, exact)


def _name(item: Element) -> str:
    return (item.findtext("name") or "").strip()


def _number(parent: Element, tag: str) -> float:
    text = parent.findtext(tag)
    try:
        return float(text or "")
    except ValueError:
        raise ValueError(f"<{tag}> should hold a number, not {text or 'nothing'}") from None


def _sample(
    file: str, root: Element, photo: Path, size: Size, index: dict, reading: Reading
) -> Sample:
    placed = []
    for item in root.findall("object"):
        place = f"{file}:{item.get('line')}"
        try:
            x1, y1, x2, y2 = (_number(item, f"bndbox/{corner}") for corner in CORNERS)
        except ValueError as error:
            reading.stop(place, str(error))
            continue
        if not _name(item):
            reading.stop(place, "the object has no <name>")
            continue
        box = x1, y1, x2, y2
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        placed.append((place, Shape(index[_name(item)], box, area_of(box), difficult=difficult)))
    return sample_of(photo, size, placed, reading, _stated_size(file, root))


def _stated_size(file: str, root: Element) -> tuple[str, Size] | None:
    if (stated := root.find("size")) is None:
        return None
    try:
        width, height = (int(_number(stated, side)) for side in ("width", "height"))
    except ValueError, OverflowError:
        return None
    # LabelImg writes 0 where it could not tell.
    return (f"{file}:{stated.get('line')}", (width, height)) if width and height else None
