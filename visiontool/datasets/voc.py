"""Pascal VOC: an XML file an image, lists of splits, and masks for some of the images."""

from dataclasses import dataclass
from functools import cached_property, partial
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
from visiontool.datasets.class_maps import add_class_maps
from visiontool.datasets.legend import Legend, find_legend
from visiontool.datasets.photos import Size, measure
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import area_of

VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)
CORNERS = ("xmin", "ymin", "xmax", "ymax")

Listing = dict[str, str]  # where each name of a split is listed


@dataclass
class _Tree:
    """A VOC folder's files, by name: the path below their own folder, without the suffix."""

    root: Path
    images: Path | None

    @cached_property
    def xml(self) -> dict[str, Path]:
        folder = files.child(self.root, "annotations", "annotation", "xmls", "xml", "labels")
        below = [file for file in files.walk(folder) if _is_xml(file)] if folder else []
        if folder and below:
            return _by_name(folder, below)
        return _by_name(self.root, files.files_in(self.root, ".xml"))

    @cached_property
    def photo_folder(self) -> Path:
        return self.images or files.child(self.root, "jpegimages", "images") or self.root

    @cached_property
    def photos(self) -> dict[str, Path]:
        return _by_name(self.photo_folder, files.images_under(self.photo_folder))

    @cached_property
    def masks(self) -> dict[str, Path]:
        folder = files.child(self.root, "segmentationclass")
        return _by_name(folder, files.files_in(folder, ".png")) if folder else {}


def _is_xml(file: Path) -> bool:
    return file.suffix.lower() == ".xml"


def _by_name(folder: Path, found: list[Path]) -> dict[str, Path]:
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in found}


def find(path: Path, reading: Reading) -> Splits:
    tree = _Tree(path, reading.images)
    if tree.xml or (files.child(path, "imagesets") and tree.masks):
        lists = _lists(tree, reading.task) or {WHOLE: _everything(tree)}
        return {split: partial(_read, tree, names, reading) for split, names in lists.items()}
    trees = {split: _Tree(found[0], None) for split, found in files.split_folders(path).items()}
    return {
        split: partial(_read, tree, _everything(tree), reading)
        for split, tree in trees.items()
        if tree.xml
    }


def _everything(tree: _Tree) -> Listing:
    return {name: str(file) for name, file in (tree.masks | tree.xml).items()}


def _lists(tree: _Tree, task: str | None) -> dict[str, Listing]:
    main, masked = (_read_lists(tree, kind) for kind in ("main", "segmentation"))
    if not masked or (main and task != "segment"):
        return main
    # Masks have splits of their own. Any other image that is not for testing adds its boxes.
    held = {split: masked[split] for split in ("val", "test") if split in masked}
    barred = {name for names in (*held.values(), main.get("test", {})) for name in names}
    pool = (item for names in (*main.values(), *masked.values()) for item in names.items())
    return {"train": {name: place for name, place in pool if name not in barred}} | held


def _read_lists(tree: _Tree, kind: str) -> dict[str, Listing]:
    sets = files.child(tree.root, "imagesets")
    folder = sets and (files.child(sets, kind) or (sets if kind == "main" else None))
    lists = {}
    for file in files.files_in(folder, ".txt") if folder else []:
        split = "trainval" if file.stem == "trainval" else files.split_called(file.stem)
        if split and (lines := files.read_lines(file)):
            lists[split] = {_listed_name(line, tree): place for place, line in lines}
    if "train" not in lists and (both := lists.get("trainval")):
        lists["train"] = {name: both[name] for name in both if name not in lists.get("val", {})}
    return lists


def _listed_name(line: str, tree: _Tree) -> str:
    """Lists ought to hold bare names, and often hold file names or paths."""
    if line in tree.xml or not (path := files.written_path(line)).name:
        return line
    spellings = path.as_posix(), path.with_suffix("").as_posix(), path.name, path.stem
    return next((name for name in spellings if name in tree.xml or name in tree.masks), line)


def _read(tree: _Tree, listing: Listing, reading: Reading) -> Dataset:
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
    dataset = dataset_of(tree.root, classes, list(samples.values()))
    masks = {samples[name].path: tree.masks[name] for name in samples if name in tree.masks}
    if masks and reading.task in ("segment", None):
        dataset = _with_masks(dataset, masks, legend, reading)
    return finish_objects(dataset)


def _legend(tree: _Tree, labels: list[str]) -> Legend:
    legend, standard = find_legend(tree.root), VOC_CLASSES.split()
    if not legend.names and tree.masks and set(labels) <= set(standard):
        return Legend(dict(enumerate(standard)), source="Pascal VOC's own classes")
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
    dataset = with_classes(
        dataset, classes + [n for n in dataset.classes if n not in legend.names.values()]
    )
    by_path = {sample.path: sample for sample in masked}

    def joined(sample: Sample) -> Sample:
        other = by_path.get(sample.path, sample)
        labels = tuple(sorted({*sample.labels, *other.labels}))
        return Sample(
            sample.path, other.width, other.height, labels, sample.shapes, other.class_map
        )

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


def _photo(tree: _Tree, name: str, root: Element) -> Path:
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
    except (ValueError, OverflowError):
        return None
    # LabelImg writes 0 where it could not tell.
    return (f"{file}:{stated.get('line')}", (width, height)) if width and height else None
