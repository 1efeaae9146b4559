"""YOLO and Pascal VOC."""

import numpy as np
import pytest
from dataset_files import HEIGHT, WIDTH, boxes, photo, save, voc_set, voc_xml, write

from visiontool.core.errors import UserError
from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets import hold_out, read_dataset, read_training

LINE = "1 0.5 0.5 0.25 0.5"
DOG = ("dog", 24, 12, 40, 36)
CAT = ("cat", (1, 2, 30, 40))


def yolo_set(folder, text, config="names: [cat, dog]"):
    photo(folder / "images/a.jpg")
    write(folder / "labels/a.txt", text)
    write(folder / "data.yaml", config)
    return folder


@pytest.mark.parametrize(
    ("images", "labels", "config"),
    [
        ("images/{}", "labels/{}", "train: images/train\nval: images/val"),
        (
            "{}/images",
            "{}/labels",
            "train: ../train/images\nval: ../val/images\ntest: ../test/images",
        ),
        ("images/{}", "labels/{}", "path: /home/dev/gone\ntrain: images\\train\nval: [images/val]"),
        ("images/{}", "labels/{}", "train: train.txt\nval: val.txt"),
        ("images/{}", "labels/{}", None),
        ("{}/images", "{}/labels", None),
        ("{}", "{}", None),
    ],
)
def test_yolo_layouts(tmp_path, images, labels, config):
    for split in "train", "val":
        photo(tmp_path / images.format(split) / f"{split}.jpg")
        write(tmp_path / labels.format(split) / f"{split}.txt", LINE)
        if config:
            write(tmp_path / f"{split}.txt", f"./{images.format(split)}/{split}.jpg\n")
    if config:
        write(tmp_path / "data.yaml", f"{config}\nnames:\n  0: cat\n  1: dog\n")
    else:
        write(tmp_path / "classes.txt", "\ufeffcat\r\n\r\ndog\r\n")
    train, val = read_training(tmp_path, "detect")
    assert (boxes(train), boxes(val)) == ({"train": [DOG]}, {"val": [DOG]})


def test_yolo_never_validates_on_its_training_images(tmp_path):
    yolo_set(tmp_path, LINE, "train: images\nval: images\nnames: [cat, dog]")
    assert read_training(tmp_path / "data.yaml", "detect")[1] is None


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\r\n{LINE} \r\n\r\n",
        LINE.replace(" ", "\t"),
        LINE.replace(" ", ";"),
        LINE.replace(" ", ","),
        LINE.replace(".", ","),
        "1.0 .5 5e-1 0.25 0.5 0.93",
    ],
)
def test_yolo_lines_as_people_save_them(tmp_path, text):
    assert boxes(read_dataset(yolo_set(tmp_path, text), "detect")) == {"a": [DOG]}


def test_names_stay_as_written(tmp_path):
    yolo_set(tmp_path, LINE, "names: [no, 010]")
    assert read_dataset(tmp_path, "tag").classes == ["no", "010"]
    (tmp_path / "data.yaml").unlink()
    write(tmp_path / "labels/classes.txt", "1 euro\n2 euro")
    assert read_dataset(tmp_path, "tag").classes == ["1 euro", "2 euro"]


def test_yolo_background_images(tmp_path, capsys):
    yolo_set(tmp_path, LINE)
    photo(tmp_path / "images/absent.jpg"), photo(tmp_path / "images/empty.jpg")
    write(tmp_path / "labels/empty.txt", "")
    assert boxes(read_dataset(tmp_path, "detect")) == {"a": [DOG], "absent": [], "empty": []}
    assert "2 of 3 images are background" in capsys.readouterr().err


def test_yolo_polygons(tmp_path):
    dataset = read_dataset(yolo_set(tmp_path, "1 0 0 .5 0 .5 .5 0 .5"), "segment")
    assert boxes(dataset) == {"a": [("dog", 0, 0, 32, 24)]}
    assert (dataset.samples[0].class_map() == 1).sum() == 32 * 24


@pytest.mark.parametrize(("columns", "points"), [(3, ".5 .25 2 0 0 0"), (2, ".5 .25 0 0")])
def test_yolo_keypoints(tmp_path, columns, points):
    config = f"names: [cat, dog]\nkpt_shape: [2, {columns}]"
    dataset = read_dataset(yolo_set(tmp_path, f"{LINE} {points}", config), "pose")
    assert dataset.samples[0].shapes[0].keypoints.tolist() == [[32, 12, 2], [0, 0, 0]]
    assert dataset.flip_order is None
    write(tmp_path / "data.yaml", f"{config}\nflip_idx: [1, 0]")
    assert read_dataset(tmp_path, "pose").flip_order == [1, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 .5 .5 .1 .1", "class is 2"),
        ("0 32 24 10 10", "fractions"),
        ("0 .5 .5", "3 numbers"),
        ("cat .5 .5 .1 .1", "numbers only"),
        ("0 .5 .5 .1 .1 .5 .5 2", "kpt_shape"),
    ],
)
def test_yolo_faults_name_their_line(tmp_path, line, message):
    with pytest.raises(UserError, match=f"a.txt:3: .*{message}"):
        read_dataset(yolo_set(tmp_path, f"{LINE}\n\n{line}"), "detect")


def test_yolo_labels_without_their_image_or_names(tmp_path):
    write(yolo_set(tmp_path, LINE) / "labels/lost.txt", LINE)
    with pytest.raises(UserError, match=r"lost\.txt: its image is missing"):
        read_dataset(tmp_path, "detect")
    (tmp_path / "data.yaml").unlink()
    with pytest.raises(UserError, match="names its classes"):
        read_dataset(tmp_path, "detect")


def test_voc_keeps_coordinates_and_difficult_objects(tmp_path):
    head = "<part><name>head</name><bndbox><xmin>3</xmin></bndbox></part>"
    objects = [("cat", (12.5, 2, 30, 40), head), ("dog", (1, 1, 5, 5), "<difficult>1</difficult>")]
    dataset = read_dataset(voc_set(tmp_path, {"a": objects}), "detect")
    assert boxes(dataset) == {"a": [("cat", 12.5, 2, 30, 40), ("dog", 1, 1, 5, 5)]}
    assert [shape.difficult for shape in dataset.samples[0].shapes] == [False, True]


def test_voc_splits(tmp_path):
    objects = {"a": [CAT], "b": [("bat", (1, 1, 5, 5)), CAT], "c": [CAT]}
    voc_set(tmp_path, objects, trainval="ab", val=["JPEGImages\\b.jpg\r"], test="c")
    train, val = read_training(tmp_path, "detect")
    assert (list(boxes(train)), list(boxes(val))) == (["a"], ["b"])
    assert (train.classes, val.classes) == (["cat"], ["cat", "bat"])
    for split, names in (None, "b"), ("test", "c"), ("valid", "b"), ("all", "abc"):
        assert "".join(boxes(read_dataset(tmp_path, "detect", split=split))) == names
    with pytest.raises(UserError, match="it has train, val, test"):
        read_dataset(tmp_path, "detect", split="extra")


@pytest.mark.parametrize("folder", [".", "train"])
def test_voc_files_beside_their_images(tmp_path, folder, capsys):
    photo(tmp_path / folder / "a.PNG"), photo(tmp_path / folder / "unlabelled.jpg")
    write(tmp_path / folder / "a.xml", "\ufeff" + voc_xml([CAT], size=(0, 0)))
    assert boxes(read_training(tmp_path, "detect")[0]) == {"a": [("cat", 1, 2, 30, 40)]}
    assert "unlabelled.jpg: the image has no XML file" in capsys.readouterr().err


@pytest.mark.parametrize(("names", "cat"), [(None, 8), ("bird\ncat", 2), ("background\ncat", 1)])
def test_voc_masks_for_some_images(tmp_path, names, cat):
    voc_set(tmp_path, {name: [CAT] for name in "abcd"})
    if names:
        write(tmp_path / "classes.txt", names)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[0, :2] = cat, 255
    for name in "ab":
        save(tmp_path / f"SegmentationClass/{name}.png", mask)
    train, _ = read_training(tmp_path, "segment")
    assert [bool(sample.class_map) for sample in train.samples] == [True, True, False, False]
    first = train.samples[0].class_map()[0, :3].tolist()
    assert first == [train.classes.index("cat"), IGNORE, BACKGROUND]
    assert len(read_dataset(tmp_path, "segment").samples) == 2
    for seed in range(5):
        assert all(sample.class_map for sample in hold_out(train, 0.5, seed)[1].samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc_xml([CAT], size=(100, 100)), "a.xml:2: the stated size is 100x100, but .* is 64x48"),
        (voc_xml([CAT, ("cat", (1, "two", 3, 4))]), "a.xml:4: .*ymin.* two"),
        (voc_xml([("R&D", (1, 2, 3, 4))]), "a.xml:3: this is not readable XML"),
    ],
)
def test_voc_faults_name_their_line(tmp_path, text, message):
    write(voc_set(tmp_path, {"a": []}) / "Annotations/a.xml", text)
    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path, "detect")
