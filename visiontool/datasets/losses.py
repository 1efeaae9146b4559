"""What a conversion loses."""

from visiontool.datasets.samples import Dataset


def losses(parts: dict[str, Dataset], target: str) -> list[str]:
    """What the target format cannot hold of these labels, and what becomes of it."""
    samples = [sample for part in parts.values() for sample in part.samples]
    shapes = [shape for sample in samples for shape in sample.shapes]
    outlines = [shape.outline for shape in shapes if shape.outline and not shape.crowd]
    intricate = sum(isinstance(outline, dict) or len(outline) > 1 for outline in outlines)
    posed = sum(shape.keypoints is not None for shape in shapes)
    limbs = max(len(part.skeleton) for part in parts.values())
    crowds = sum(shape.crowd for shape in shapes)
    difficult = sum(shape.difficult for shape in shapes)
    ids = sum(sample.id is not None for sample in samples)
    maps = sum(
        bool(sample.class_map and sample.labels) and not any(s.outline for s in sample.shapes)
        for sample in samples
    )
    table = [
        ("coco", difficult, "difficult objects", "given a `difficult` key, which others ignore"),
        ("yolo", difficult, "difficult objects", "written as ordinary ones"),
        ("yolo", crowds, "crowd regions", "left out"),
        ("voc", crowds, "crowd regions", "written as difficult objects"),
        ("yolo", 0 if posed else intricate, "masks, and outlines in parts", "one polygon each"),
        ("yolo", len(outlines) if posed else 0, "outlines beside keypoints", "left out"),
        ("voc", len(outlines), "outlines", "only their boxes are kept"),
        ("yolo", limbs, "the skeleton's limbs", "left out"),
        ("voc", posed, "objects' keypoints", "left out"),
        ("yolo voc", ids, "COCO ids of images", "left out, as are those of classes and objects"),
        ("coco yolo voc", maps, "class masks", "left out, since they belong to no one object"),
    ]
    return [
        f"{what} ({count:,}): {fate}"
        for formats, count, what, fate in table
        if count and target in formats
    ]
