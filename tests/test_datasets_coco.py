import json

import numpy as np
import pytest
from dataset_files import HEIGHT, WIDTH, boxes, coco, coco_set, photo, write
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from visiontool.core.errors import UserError
from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets import read_dataset, read_training
from visiontool.datasets.findings import findings_of
from visiontool.datasets.keypoints import flip_order_of

BOX = {"bbox": [4, 6, 20, 10]}
CAT_AND_DOG = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]


def square(x, y, side):
    return [[x, y, x + side, y, x + side, y + side, x, y + side]]


def rle_of(pixels):
    rle = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    return rle | {"counts": rle["counts"].decode()}


@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("{}.json", "{}"),
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}.json", "images/{}"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_splits_and_their_images_are_found(tmp_path, labels, images):
    for split in "train", "val", "test":
        write(tmp_path / labels.format(split), coco([BOX]))
        photo(tmp_path / images.format(split) / "a.jpg")
    train, val = read_training(tmp_path, "detect")
    test = read_dataset(tmp_path / labels.format("test"), "detect")
    for split, dataset in ("train", train), ("val", val), ("test", test):
        assert dataset.samples[0].path == tmp_path / images.format(split) / "a.jpg"
        assert boxes(dataset) == {"a": [("cat", 4, 6, 24, 16)]}


def test_images_are_never_guessed(tmp_path):
    file = write(tmp_path / "val.json", coco([BOX]))
    photo(tmp_path / "train/a.jpg")
    with pytest.raises(UserError, match="--images"):
        read_dataset(file, "detect")
    photo(tmp_path / "day/a.jpg"), photo(tmp_path / "night/a.jpg")
    with pytest.raises(UserError, match=r"day or .*night"):
        read_dataset(file, "detect")
    assert (
        read_dataset(file, "detect", images=tmp_path / "day").samples[0].path.parent.name == "day"
    )


def test_a_file_from_windows(tmp_path):
    document = coco([BOX], names=["C:\\Users\\me\\photos\\a.jpg"])
    file = write(
        tmp_path / "x.json", "\ufeff" + json.dumps(document, indent=1).replace("\n", "\r\n")
    )
    photo(tmp_path / "photos/a.jpg")
    assert boxes(read_dataset(file, "tag")) == {"a": [("cat", 4, 6, 24, 16)]}


def test_the_file_for_the_task_is_chosen(tmp_path):
    person = {"id": 1, "name": "person", "keypoints": ["nose"]}
    posed = coco([BOX | {"keypoints": [5, 7, 2]}], categories=[person])
    write(tmp_path / "annotations/person_keypoints_val2017.json", posed)
    write(tmp_path / "annotations/instances_val2017.json", coco([BOX]))
    write(tmp_path / "annotations/captions_val2017.json", {"images": [], "annotations": []})
    photo(tmp_path / "val2017/a.jpg")
    assert read_dataset(tmp_path, "pose").classes == ["person"]
    assert read_dataset(tmp_path, "detect").classes == ["cat"]
    with pytest.raises(UserError, match="no training split"):
        read_training(tmp_path, "detect")


@pytest.mark.parametrize("ids", [(0, 1), (3, 90), (7, 2**70), ("a", "b")])
def test_ids_of_any_kind(tmp_path, ids):
    categories = [{"id": ids[1], "name": "dog"}, {"id": ids[0], "name": "cat"}]
    file = coco_set(tmp_path, [BOX | {"category_id": ids[1]}], categories=categories)
    dataset = read_dataset(file, "detect")
    assert (dataset.classes, dataset.class_ids) == (["cat", "dog"], list(ids))
    assert dataset.samples[0].labels == (1,)


def test_placeholder_categories_are_no_classes(tmp_path):
    categories = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": "pets"},
        {"id": 2, "name": "__background__"},
    ]
    dataset = read_dataset(coco_set(tmp_path, [BOX], categories=categories), "detect")
    assert (dataset.classes, dataset.class_ids) == (["cat"], [1])


def test_area_is_stated_or_of_the_mask_or_of_the_box(tmp_path):
    outlined = BOX | {"segmentation": square(4, 6, 10)}
    annotations = [outlined | {"area": 7}, outlined, {"bbox": [0.1, 0.7, 32, 32]}]
    shapes = read_dataset(coco_set(tmp_path, annotations), "detect").samples[0].shapes
    assert [shape.area for shape in shapes] == [7, 100, 1024]


def test_class_map_has_small_objects_on_top(tmp_path):
    runs = {"size": [HEIGHT, WIDTH], "counts": [HEIGHT * (WIDTH - 1), HEIGHT]}
    annotations = [
        {"segmentation": square(10, 10, 5), "category_id": 2},
        {"segmentation": square(0, 0, 30)},
        {"segmentation": runs, "iscrowd": 1, "category_id": 2},
        {"bbox": [40, 0, 4, 4]},
    ]
    dataset = read_dataset(coco_set(tmp_path, annotations, categories=CAT_AND_DOG), "segment")
    expected = np.full((HEIGHT, WIDTH), BACKGROUND)
    expected[:30, :30], expected[:4, 40:44] = 0, IGNORE
    expected[10:15, 10:15] = expected[:, -1] = 1
    class_map = dataset.samples[0].class_map()
    assert class_map.dtype == np.int16
    assert (class_map == expected).all()
    found = findings_of(dataset, dataset.samples[0], "segment")
    assert [(f.label, f.area) for f in found] == [("cat", 875), ("dog", 25 + HEIGHT)]
    assert len(findings_of(dataset, dataset.samples[0], "detect")) == 3


def test_boxes_alone_train_segment_but_cannot_score_it(tmp_path):
    file = coco_set(tmp_path, [BOX])
    assert read_training(file, "segment")[0].samples[0].class_map is None
    with pytest.raises(UserError, match=r"segment needs masks.*serves tag, detect"):
        read_dataset(file, "segment")


def test_pose_keeps_the_classes_with_keypoints(tmp_path):
    names = ["nose", "left_ear", "right_ear"]
    dog = {"id": 2, "name": "dog", "keypoints": names, "skeleton": [[1, 3]]}
    annotations = [BOX, BOX | {"category_id": 2, "keypoints": [5, 7, 2, 0, 0, 0, 9, 8, 1]}]
    file = coco_set(tmp_path, annotations, categories=[CAT_AND_DOG[0], dog])
    dataset = read_dataset(file, "pose")
    assert (dataset.classes, dataset.class_ids) == (["dog"], [2])
    assert (dataset.skeleton, dataset.flip_order) == ([[0, 2]], [0, 2, 1])
    (finding,) = findings_of(dataset, dataset.samples[0], "pose")
    assert finding.keypoints == {"nose": (5, 7, 1), "left_ear": (0, 0, 0), "right_ear": (9, 8, 1)}


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["LeftEye", "Nose", "RightEye"], [2, 1, 0]),
        (["LWrist", "RWrist"], [1, 0]),
        (["ear_l", "ear_r", "top-left", "top-right"], [1, 0, 3, 2]),
        (["左", "右"], None),
        (["head", "tail"], None),
        (["left_eye", "right_eye", "left_ear"], None),
    ],
)
def test_flip_order(names, order):
    assert flip_order_of(names) == order


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_on_the_stored_pixels_are_turned_upright(tmp_path, orientation):
    stored = np.zeros((HEIGHT, WIDTH), np.uint8)
    stored[6:16, 4:14] = 1
    box = {"bbox": [4, 6, 10, 10], "keypoints": [9, 11, 2]}
    outlines = [box | {"segmentation": outline} for outline in (square(4, 6, 10), rle_of(stored))]
    file = coco_set(
        tmp_path, [outlines[0], outlines[1] | {"image_id": 2}], names=["a.jpg", "b.jpg"]
    )
    for name in "ab":
        photo(tmp_path / f"images/{name}.jpg", orientation=orientation)
    mask = Image.fromarray(stored)
    mask.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(mask)
    x1, y1, x2, y2 = upright.getbbox()
    for sample in read_dataset(file, "segment").samples:
        assert (sample.width, sample.height) == upright.size
        assert sample.shapes[0].box == (x1, y1, x2, y2)
        assert sample.shapes[0].keypoints.tolist() == [[x1 + 5, y1 + 5, 2]]
        assert ((sample.class_map() == 0) == np.asarray(upright)).all()


def test_labels_on_the_upright_photo_are_left_alone(tmp_path):
    file = coco_set(tmp_path, [BOX])
    photo(tmp_path / "images/a.jpg", (HEIGHT, WIDTH), orientation=6)
    assert boxes(read_dataset(file, "detect")) == {"a": [("cat", 4, 6, 24, 16)]}


def test_unsound_boxes_are_left_out_and_named(tmp_path, capsys):
    unsound = [[4, 6, 0, 9], [9, 9, -3, 4], [70, 1, 5, 5], [1, 1, float("nan"), 1]]
    file = coco_set(tmp_path, [BOX, *({"bbox": box} for box in unsound)])
    assert len(read_dataset(file, "detect").samples[0].shapes) == 1
    lines = capsys.readouterr().err.splitlines()[1:]
    words = "flat", "inverted", "outside", "finite"
    for number, (line, word) in enumerate(zip(lines, words, strict=True), 2):
        assert f"labels.json: annotation {number}: " in line and word in line


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (BOX | {"category_id": 9}, "category_id, 9"),
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({}, "no bbox"),
        ({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}, "far outside"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [1, 2]}}, "do not add up"),
        ({"segmentation": rle_of(np.ones((5, 5)))}, "not of the image's size"),
        (BOX | {"segmentation": {"size": [HEIGHT, WIDTH], "counts": "0ooo1"}}, "Invalid RLE"),
    ],
)
def test_a_malformed_annotation_stops_the_run(tmp_path, annotation, message):
    with pytest.raises(UserError, match=f"annotation 2: .*{message}"):
        read_dataset(coco_set(tmp_path, [BOX, annotation]), "segment")


@pytest.mark.parametrize(
    ("text", "message"),
    [('{\n"images": [', "x.json:2: "), ("[]", "not a COCO"), ('{"images": []}', "'categories'")],
)
def test_a_file_that_is_not_coco(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_dataset(write(tmp_path / "x.json", text), "detect")
