import json

import numpy as np
import pytest
from dataset_files import boxes, coco, coco_set, photo, save, voc_set, write
from pycocotools.coco import COCO

from visiontool.core.images import read_picture
from visiontool.datasets import read_dataset

CAT = ("cat", (4, 4, 60, 44))


@pytest.fixture
def pets(tmp_path):
    objects = {"a": [CAT, CAT, ("[bold]dog", (1, 1, 9, 9))], "b": [], "c": [CAT]}
    return voc_set(tmp_path / "pets", objects, train="ab", val="c", trainval="abc")


def test_check_counts_and_draws(cli, pets, tmp_path):
    save(pets / "JPEGImages/c.jpg", np.zeros((48, 64, 3), np.uint8))
    done = cli("data", "check", pets, "--draw", tmp_path / "drawn")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["train", "2", "1", "3", "0"] in rows
    assert ["[bold]dog", "1", "0", "25.0%", "#####"] in rows
    assert rows[-1] == ["No", "faults."]
    assert len(list(tmp_path.glob("drawn/*/*.jpg"))) == 3
    assert read_picture(tmp_path / "drawn/val/c.jpg").pixels.max() > 100
    assert (
        "--overwrite" in cli("data", "check", pets, "--draw", tmp_path / "drawn", status=2).stderr
    )


def test_check_names_every_fault(cli, pets):
    voc_set(pets, {"b": [("cat", (5, 5, 5, 9))] * 12})
    done = cli("data", "check", pets, status=1)
    assert done.stdout.count("is flat") == 12 and "b.xml:14: " in done.stdout
    (pets / "JPEGImages/c.jpg").unlink()
    (summary,) = cli("data", "check", pets, "--json", status=2).records
    assert [fault["fatal"] for fault in summary["faults"]] == [False] * 12 + [True]
    assert summary["splits"]["train"]["per_class"]["cat"] == {"images": 1, "objects": 2}


def test_check_never_draws_into_the_images(cli, tmp_path):
    image = photo(tmp_path / "all/a.jpg")
    before = image.read_bytes()
    cli("data", "check", image.parent, "--draw", tmp_path, "--overwrite", status=2)
    assert image.read_bytes() == before


def test_an_unknown_layout(cli, tmp_path):
    write(tmp_path / "notes.txt", "hello")
    assert "none of the known layouts" in cli("data", "check", tmp_path, status=2).stderr


def test_convert_round_all_formats_keeps_splits(cli, tmp_path):
    source = tmp_path / "source"
    for x, split in enumerate(["train", "val"]):
        write(source / f"{split}.json", coco([{"bbox": [x, 2, 10.5, 20]}]))
        photo(source / split / "a.jpg")
    for target in "yolo", "voc", "coco":
        cli("data", "convert", source, "--format", target, "--output", tmp_path / target)
        source = tmp_path / target
        for x, split in enumerate(["train", "val"]):
            (found,) = boxes(read_dataset(source, "detect", split=split)).values()
            assert found == [("cat", x, 2, x + 10.5, 22)]
    assert len(COCO(source / "annotations/instances_val.json").getAnnIds()) == 1


def test_convert_keeps_ids_and_says_what_is_lost(cli, tmp_path):
    annotations = [
        {"id": 2**60, "category_id": 0, "segmentation": [[1, 1, 9, 1, 9, 9]]},
        {"id": 0, "category_id": 90, "bbox": [1, 1, 5, 5], "iscrowd": 1},
    ]
    categories = [{"id": 0, "name": "cat"}, {"id": 90, "name": "dog"}]
    file = coco_set(tmp_path / "set", annotations, categories=categories)
    done = cli("data", "convert", file, "--format", "coco", "--output", tmp_path / "x.json")
    assert "cannot hold" not in done.stderr
    before, after = json.loads(file.read_text()), json.loads((tmp_path / "x.json").read_text())
    assert after["images"] == before["images"]
    assert [(a["id"], a["category_id"]) for a in after["annotations"]] == [(2**60, 0), (0, 90)]
    done = cli("data", "convert", file, "--format", "voc", "--output", tmp_path / "voc")
    assert all(what in done.stderr for what in ("crowd regions (1)", "outlines (1)", "COCO ids"))


def test_convert_replaces_only_when_told_and_never_its_input(cli, pets, tmp_path):
    stale, notes = write(tmp_path / "out/labels/old.txt", ""), write(tmp_path / "out/notes", "mine")
    command = "data", "convert", pets, "--format", "yolo", "--output"
    assert "--overwrite" in cli(*command, tmp_path / "out", status=2).stderr
    assert stale.exists()
    cli(*command, tmp_path / "out", "--overwrite")
    assert not stale.exists() and notes.exists()
    assert "could replace" in cli(*command, pets, "--overwrite", status=2).stderr
