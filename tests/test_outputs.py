import csv
import io
from pathlib import Path

import numpy as np
import pytest
import supervision
from fake_analyzer import LABELS, FakeAnalyzer, save_model
from media import BLUE, GREEN, contents, save_image
from PIL import Image
from pycocotools.coco import COCO

pytest_plugins = ["faking"]

CAT, DOG = [0, 0, 16, 24], [16, 0, 32, 24]


@pytest.fixture
def flat(pets):
    """supervision reads one flat folder."""
    (pets / "c/d.jpg").rename(pets / "d.jpg")
    (pets / "c").rmdir()


def boxes_by_image(dataset):
    return {
        Path(path).name: [
            (dataset.classes[index], box.round().tolist())
            for index, box in zip(found.class_id, found.xyxy, strict=True)
        ]
        for path, found in dataset.annotations.items()
    }


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_supervision_reads_the_annotation_formats(call, flat, task):
    for format in "coco", "yolo", "voc":
        call(task, "pets", "--format", format, "--output", format)
    read = supervision.DetectionDataset
    expected = {
        "a.jpg": [("cat", CAT)],
        "b.png": [("dog", DOG)],
        "d.jpg": [("dog", DOG), ("cat", CAT)],
        "e.jpg": [],
    }
    assert boxes_by_image(read.from_coco("pets", "coco")) == expected
    assert boxes_by_image(read.from_yolo("pets", "yolo", "yolo/data.yaml")) == expected
    # supervision takes VOC's corners to count from 1.
    [(label, box)] = boxes_by_image(read.from_pascal_voc("pets", "voc"))["b.png"]
    assert (label, box) == ("dog", pytest.approx(DOG, abs=1))


def test_pycocotools_reads_masks_and_keypoints(call, pets):
    call("segment pets --output masks.json")
    call("pose pets --output poses.json")
    masks, poses = COCO("masks.json"), COCO("poses.json")
    names = [image["file_name"] for image in masks.imgs.values()]
    assert names == ["a.jpg", "b.png", "c/d.jpg", "e.jpg"]
    [dog] = masks.imgToAnns[2]
    assert masks.cats[dog["category_id"]]["name"] == "dog"
    assert masks.annToMask(dog)[:24, 16:32].sum() == dog["area"] == 16 * 24
    assert poses.imgToAnns[2][0]["keypoints"] == [20, 6, 2, 0, 0, 0]
    assert poses.cats[1]["skeleton"] == [[1, 2]]


def test_png_masks_hold_class_numbers(call, pets):
    call("segment pets --format png --output masks")
    expected = np.zeros((48, 64))
    expected[:24, :16], expected[:24, 16:32] = 1, 2
    assert (np.asarray(Image.open("masks/c/d.png")) == expected).all()
    assert Path("masks/classes.txt").read_text().splitlines() == ["background", *LABELS]


def test_csv_has_a_row_a_finding_and_no_formulas(call, pets):
    save_image(Path("=1+1.png"), BLUE)
    rows = list(csv.DictReader(io.StringIO(call("pose =1+1.png pets --format csv").stdout)))
    assert [row["label"] for row in rows] == [f"'{LABELS[2]}", "cat", "dog", "dog", "cat", ""]
    assert rows[0]["path"] == "'=1+1.png"
    assert (rows[2]["x1"], rows[2]["left_eye_x"]) == ("16.0", "20.0")


@pytest.mark.parametrize("command", ["detect", "run"])
def test_tables_keep_text_as_text(call, command):
    save_image(Path("in/[bold]:smile:\x1b[2J.png"), BLUE)
    table = call(command, "in", "--format", "table").stdout
    assert "in/[bold]:smile:\\x1b[2J.png" in table
    assert LABELS[2] in table
    assert "\x1b" not in table


def test_has_picks_images(call, pets):
    def picked(options):
        return call(f"tag pets --format paths {options}").stdout.split()

    assert picked("--has dog") == ["pets/b.png", "pets/c/d.jpg"]
    assert picked("--has Dog --has cat") == ["pets/c/d.jpg"]
    assert picked("--has dog,cat --draw drawn") == ["pets/a.jpg", "pets/b.png", "pets/c/d.jpg"]
    assert len(contents("drawn")) == 3


def test_images_of_one_name_get_a_file_each(call):
    for name in "a/1.jpg", "a/1.png", "a/1.png.jpg", "a/1.bmp", "b/1.jpg", f"b/{'x' * 251}.bmp":
        save_image(Path(name))
    call("detect a b --draw drawn --format yolo --output labels")
    drawn, labels = set(contents("drawn")), set(contents("labels"))
    assert (len(drawn), len(labels)) == (6, 6 + 2)
    assert {"a/1.jpg", "a/1.png", "a/1.bmp.jpg", "b/1.jpg"} < drawn
    assert {"a/1.txt", "a/1.jpg.txt", "a/1.png.txt", "b/1.txt"} < labels


def test_labels_may_lie_beside_their_images_and_spare_the_class_list(call, pets):
    save_image(pets / "classes.jpg")
    call("detect pets --format yolo --output pets")
    assert {"a.txt", "c/d.txt", "classes.jpg.txt"} < set(contents(pets))
    assert (pets / "classes.txt").read_text().splitlines() == LABELS


def test_drawings_are_full_size_and_leave_records_alone(call):
    noise = np.random.default_rng(0).integers(140, 255, (600, 800, 3), np.uint8)
    Image.fromarray(noise).save("big.jpg")
    assert call("run big.jpg --draw drawn --report a.html").stdout == call("run big.jpg").stdout
    assert Image.open("drawn/big.jpg").size == (800, 600)
    assert "big.jpg" in Path("a.html").read_text()


@pytest.mark.parametrize(
    "options", ["--output a.csv", "--draw a", "--report a.html", "--format voc --output a"]
)
def test_results_are_replaced_only_with_overwrite(call, pets, options):
    call(f"detect pets {options}")
    before = contents(options.split()[-1])
    save_image(pets / "a.jpg", GREEN)
    assert "--overwrite" in call(f"detect pets {options}", status=2).stderr
    assert (contents(options.split()[-1]), FakeAnalyzer.loads) == (before, 0)
    call(f"detect pets {options} --overwrite")
    assert contents(options.split()[-1]) != before


@pytest.mark.parametrize(
    "options",
    [
        "--draw pets",
        "--draw .",
        "--draw pets/c",
        "--output pets/a.jpg",
        "--report pets/b.png",
        "--format png --output pets",
        "--model m.bin --output m.bin",
    ],
)
def test_no_input_is_ever_overwritten(call, pets, options):
    save_image(pets / "d.jpg")
    save_model("m.bin", "segment")
    before = contents(".")
    call(f"segment pets --overwrite {options}", status=2)
    assert contents(".") == before


def test_drawing_elsewhere_in_a_used_folder_needs_no_overwrite(call, pets):
    call("detect pets/a.jpg --draw drawn")
    call("detect pets/b.png --draw drawn")
    assert sorted(contents("drawn")) == ["a.jpg", "b.png"]


def test_has_counts_only_the_winner_of_classify(call, pets):
    save_image(pets / "f.png", (255, 200, 0))  # a cat, and less surely a dog
    command = "classify pets/f.png --format paths --has dog"
    assert call(command).stdout == ""
    assert call(command, "--threshold", 0.3).stdout == "pets/f.png\n"
