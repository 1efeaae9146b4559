"""Read folders of format test files, and compare each picture with OpenCV's reading of it.

    python benchmarks/public_images.py FOLDER...

Made for checkouts of recurser/exif-orientation-examples, lunapaint/pngsuite, ianare/exif-samples,
link-u/avif-sample-images and tlnagy/exampletiffs. Lists every file on which the two do not agree.
OpenCV ignores an AVIF's rotation, mirroring and crop and the range of a grey one, and refuses
those with transparency. They are compared with what they were made from: fox.png for fox.*.avif.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from visiontool.core.errors import ImageError
from visiontool.core.images import is_image_name, read_picture, read_size

TOLERANCE = 4  # mean difference, of 255: from rounding, colour upsampling and compression


def reference(path: Path) -> np.ndarray | None:
    """OpenCV's reading, upright and laid on white."""
    if ".avif" in path.suffix and re.search("rotate|mirror|crop|monochrome|alpha", path.name):
        name = re.sub(r"(-\d+bpc|\.).*", "", path.name)
        stem = ".".join([name, *re.findall(r"odd-\w+|crop", path.name)])
        sources = filter(Path.exists, (path.with_name(f"{stem}.{x}") for x in ("png", "jpg")))
        if source := next(sources, None):
            return read_with_opencv(source, grey="monochrome" in path.name)
    return read_with_opencv(path)


def read_with_opencv(path: Path, grey: bool = False) -> np.ndarray | None:
    colour = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    if grey:
        colour = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)[..., None]
    layers = cv2.imread(path, cv2.IMREAD_UNCHANGED)
    if colour is None or layers is None or layers.shape != (*colour.shape[:2], 4):
        return colour
    opaque = next(top for top in (255, 1023, 4095, 65535) if layers.max() <= top)
    alpha = layers[..., 3:] / opaque
    return colour * alpha + 255 * (1 - alpha)


def verdict(path: Path) -> tuple[str, str]:
    try:
        picture = read_picture(path)
    except ImageError as error:
        return "refused", str(error)
    if not read_size(path) == (picture.width, picture.height) == picture.pixels.shape[1::-1]:
        return "differs", "its header and its pixels give different sizes"
    if (expected := reference(path)) is None:
        return "read, but not by OpenCV", ""
    if expected.shape[:2] != picture.pixels.shape[:2]:
        return "differs", f"{picture.pixels.shape} against {expected.shape}"
    difference = np.abs(picture.pixels - expected.astype(np.float32)).mean()
    return ("agrees", "") if difference <= TOLERANCE else ("differs", f"by {difference:.1f}")


def main() -> None:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    for folder in map(Path, sys.argv[1:]):
        outcomes: Counter[str] = Counter()
        for path in sorted(filter(is_image_name, folder.rglob("*"))):
            outcome, detail = verdict(path)
            outcomes[outcome] += 1
            if outcome != "agrees":
                print(f"  {path.relative_to(folder)}: {outcome} {detail}")
        print(f"{folder.name}: {dict(outcomes)}")


if __name__ == "__main__":
    main()
