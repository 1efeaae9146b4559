import numpy as np
import pytest
from dataset_files import HEIGHT, WIDTH, photo, save, write
from PIL import Image

from visiontool.core.errors import UserError
from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets import read_dataset, read_training

INDICES = np.random.default_rng(0).integers(0, 3, (HEIGHT, WIDTH), np.uint8)
COLOURS = np.array([[0, 0, 0], [200, 10, 10], [10, 200, 10]], np.uint8)
NAMES = "background\nroad\nred car"
OBJECT = INDICES == 1


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def read(folder, mask, legend=None, legend_name="classes.txt", **options):
    photo(folder / "images/a.jpg")
    save(folder / "masks/a.png", mask)
    if legend:
        write(folder / legend_name, legend)
    dataset = read_dataset(folder, "segment", **options)
    return dataset.classes, dataset.samples[0].class_map()


@pytest.mark.parametrize(
    ("mask", "name", "legend"),
    [
        (INDICES, "classes.txt", "\ufeff_background_\r\n\r\nroad\r\nred car\r\n"),
        (INDICES.astype(np.uint16), "labels.txt", f"__ignore__\n{NAMES}"),
        (np.dstack([INDICES] * 3), "classes.txt", NAMES),
        (INDICES * 10, "classes.txt", "0 background\n10 road\n20 red car"),
        (INDICES, "_classes.csv", "Pixel Value, Class\n0, background\n1, road\n2, red car"),
        (with_palette(INDICES, COLOURS), "classes.txt", NAMES),
        (np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)[INDICES], "classes.txt", NAMES),
        *(
            (mask, name, legend)
            for mask in (COLOURS[INDICES], with_palette(2 - INDICES, COLOURS[::-1]))
            for name, legend in [
                ("class_dict.csv", "name;r;g;b\nbg;0;0;0\nroad;200;10;10\nred car;10;200;10"),
                ("labelmap.txt", "# x\nbackground:0,0,0::\nroad:200,10,10::\nred car:10,200,10::"),
                ("label_colors.txt", "0 0 0\tBackground\n200 10 10\troad\n10 200 10\tred car"),
                ("classes.txt", "background #000000\nroad #C80A0A\nred car #0ac80a"),
            ]
        ),
    ],
)
def test_every_form_gives_the_same_class_map(tmp_path, mask, name, legend):
    classes, class_map = read(tmp_path, mask, legend, name)
    assert classes == ["road", "red car"]
    assert class_map.dtype == np.int16
    assert (class_map == INDICES.astype(int) - 1).all()


@pytest.mark.parametrize("legend", [None, "crack", "background\ncrack", "unlabeled\ncrack"])
@pytest.mark.parametrize(
    "mask",
    [OBJECT, OBJECT * np.uint8(255), OBJECT * np.uint8(1), np.dstack([OBJECT * np.uint8(255)] * 3)],
)
def test_one_class(tmp_path, mask, legend):
    classes, class_map = read(tmp_path, mask, legend)
    assert classes == ["crack" if legend else "object"]
    assert (class_map == np.where(OBJECT, 0, BACKGROUND)).all()


def test_smoothed_edges_go_to_the_nearer_side(tmp_path):
    mask = OBJECT * np.uint8(255)
    mask[0] = np.arange(WIDTH) * 4 + 1
    assert ((read(tmp_path, mask)[1] == 0) == (mask > 127)).all()


def test_the_value_to_ignore(tmp_path):
    mask = np.where(INDICES == 2, 255, INDICES).astype(np.uint8)
    classes, class_map = read(tmp_path, mask, "sky\nroad\ncar")
    assert classes == ["sky", "road", "car"]
    assert (class_map == np.where(INDICES == 2, IGNORE, INDICES.astype(int))).all()
    classes, other_map = read(tmp_path, INDICES, "sky\nroad", ignore_index=2)
    assert classes == ["sky", "road"]
    assert (other_map == class_map).all()


def test_a_mask_of_the_stored_pixels_is_turned_upright(tmp_path):
    read(tmp_path, INDICES, NAMES)
    photo(tmp_path / "images/a.jpg", orientation=6)
    class_map = read_dataset(tmp_path, "segment").samples[0].class_map()
    assert (class_map + 1 == np.rot90(INDICES, -1)).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/a.jpg", "masks/{}/a.png"),
        ("{}/Images/a.jpg", "{}/Masks/a_mask.png"),
        ("images/{}/a.jpg", "annotations/{}/a.jpg.png"),
        ("{}/a.jpg", "{}/a_mask.png"),
        ("{}_images/a.jpg", "{}_masks/a.png"),
    ],
)
def test_layouts(tmp_path, image, mask):
    write(tmp_path / "classes.txt", NAMES)
    for value, split in enumerate(["training", "validation"], 1):
        photo(tmp_path / image.format(split))
        save(tmp_path / mask.format(split), np.full_like(INDICES, value))
    parts = read_training(tmp_path, "segment")
    assert [[sample.labels for sample in part.samples] for part in parts] == [[(0,)], [(1,)]]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (INDICES + 1, "the value 3 has no class"),
        (INDICES[:9], "the mask is 64x9, but .* is 64x48"),
        (COLOURS[INDICES], r"the colour \(.*\) has no class"),
    ],
)
def test_faults(tmp_path, mask, message):
    with pytest.raises(UserError, match=f"a.png: {message}"):
        read(tmp_path, mask, NAMES)
