"""Class folders and CSV files; and what all layouts share: checked images, and a seeded split."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from dataset_files import labels, photo, write

from visiontool.core.errors import UserError
from visiontool.datasets import hold_out, read_dataset, read_training
from visiontool.datasets.files import distinct_names
from visiontool.datasets.samples import Dataset, Sample

TAGS = {"a": ["cat", "red fox"], "b": ["cat"], "c": []}


@pytest.fixture
def folder(tmp_path):
    for name in "abc":
        photo(tmp_path / f"photos/{name}.jpg")
    return tmp_path


def test_class_folders(tmp_path):
    for name in "train/a.JPG", "background/b.png", "007/deep/c.jpg", ".thumbs/d.jpg":
        photo(tmp_path / name)
    write(tmp_path / "train/._a.JPG", ""), write(tmp_path / "names.csv", "id,name\n7,bond")
    train, val = read_training(tmp_path, "classify")
    assert labels(train) == {"a": ["train"], "b": ["background"], "c": ["007"]}
    assert val is None


def test_splits_are_matched_by_name(tmp_path, capsys):
    for name in "train/cat/a", "train/dog/b", "valid/Dog/c", "valid/ant/d", "test/cat/e":
        photo(tmp_path / f"{name}.jpg")
    train, val = read_training(tmp_path, "classify")
    assert (train.classes, val.classes) == (["cat", "dog"], ["cat", "dog", "ant"])
    assert labels(val) == {"c": ["dog"], "d": ["ant"]}
    assert "Only the val split has ant" in capsys.readouterr().err
    assert list(labels(read_dataset(tmp_path, "classify"))) == ["c", "d"]
    assert "Using the val split" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "path,labels\nphotos/a.jpg,cat;red fox\nphotos/b.jpg,cat\nphotos/c.jpg,",
        '\ufeffPath;Tags\r\n\r\nphotos\\a.jpg;cat, red fox\r\nphotos\\b.jpg;"cat"\r\nphotos/c.jpg;',
        "a.jpg\tcat|red fox\nb.jpg\tcat\nc.jpg\t",
        "My photos\n\nwidth,file,tags\n1,a.jpg,cat\n1,a.jpg,red fox\n1,b.jpg,cat\n1,c.jpg",
        "id,labels\na,\"['cat', 'red fox']\"\nb,['cat']\nc,[]",
        "path,cat,red fox\n-,0/1,0/1\na.jpg,1.0E+00,1\nb.jpg,1,0\nc.jpg,0,0",
        "path,cat,red fox\na.jpg,1,1\nb.jpg,1,0\nc.jpg,0,0",
        ",title,image, cat, red fox\n0,A,a.jpg, 1.0, TRUE\n1,B,b.jpg, x,\n2,C,c.jpg, 0, no",
    ],
)
def test_tables_as_people_save_them(folder, text):
    write(folder / "labels.csv", text)
    assert labels(read_dataset(folder, "tag")) == TAGS


def test_spaces_part_labels_only_where_words_recur(folder):
    file = write(folder / "x.csv", "path,tags\na.jpg,haze road\nb.jpg,haze\nc.jpg,road")
    assert read_dataset(file, "tag").classes == ["haze", "road"]
    write(file, "path,tags\na.jpg,hot dog\nb.jpg,dog\nc.jpg,dog")
    assert read_dataset(file, "tag").classes == ["dog", "hot dog"]


def test_a_column_of_splits_and_classes_called_0_and_1(folder):
    write(folder / "x.csv", "file,label,split\na.jpg,0,train\nb.jpg,1,train\nc.jpg,1,validation")
    train, val = read_training(folder, "classify")
    assert (labels(train), labels(val)) == ({"a": ["0"], "b": ["1"]}, {"c": ["1"]})


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("tag", "path,cat,dog\na.jpg,1,0\nb.jpg,2,0\nc.jpg,1,1", "3: cat is 2"),
        ("tag", "path,labels\na.jpg,cat\n\ngone.jpg,cat", "4: .*gone.jpg: the image is missing"),
        ("tag", "path,labels\na.jpg,cat,dog", "2: .*more cells"),
        ("tag", 'path,labels\na.jpg,"cat\nb.jpg,dog', "2: .*quote"),
        ("classify", "path,labels\na.jpg,cat;dog", "2: the image has 2 labels"),
    ],
)
def test_table_faults_name_their_line(folder, task, text, message):
    with pytest.raises(UserError, match=f"x.csv:{message}"):
        read_dataset(write(folder / "x.csv", text), task)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp"])
@pytest.mark.parametrize("share", [0, 0.9])
def test_an_image_cut_short_is_named(tmp_path, suffix, share):
    image = photo(tmp_path / f"cat/cut.{suffix}")
    content = image.read_bytes()
    image.write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match=f"cut.{suffix}: "):
        read_dataset(tmp_path, "classify")


def test_bytes_after_a_whole_image_are_no_fault(tmp_path):
    image = photo(tmp_path / "cat/a.jpg")
    image.write_bytes(image.read_bytes() + b"a phone's trailer")
    assert labels(read_dataset(tmp_path, "classify")) == {"a": ["cat"]}


def names_in(dataset):
    return {sample.path.name for sample in dataset.samples}


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_is_seeded_stratified_and_blind_to_order(seed):
    classes = [0] * 50 + [1] * 10 + [2] * 2 + [3]
    samples = [Sample(Path(f"{n}.jpg"), 1, 1, (label,)) for n, label in enumerate(classes)]
    dataset = Dataset("x", list("abcd"), samples, frozenset({"classify"}))
    train, val = hold_out(dataset, 0.2, seed)
    assert sorted(sample.labels[0] for sample in val.samples) == [0] * 10 + [1] * 2 + [2]
    assert names_in(train) == names_in(dataset) - names_in(val)
    shuffled = replace(dataset, samples=random.Random(seed).sample(samples, len(samples)))
    assert names_in(hold_out(shuffled, 0.2, seed)[1]) == names_in(val)
    assert names_in(hold_out(dataset, 0.2, seed + 1)[1]) != names_in(val)
    for fraction in 0.01, 0.99:
        sides = hold_out(replace(dataset, samples=samples[-2:]), fraction, seed)
        assert [len(side.samples) for side in sides] == [1, 1]


def test_names_for_a_flat_folder_never_collide():
    paths = [
        "a/1.jpg",
        "b/1.jpg",
        "a/1.png",
        "a_1.jpg",
        "a/a_1_2.jpg",
        "b/X.jpg",
        "b/x.jpg",
        "z.jpg",
    ]
    names = distinct_names(list(map(Path, paths)))
    assert len({Path(name).stem.lower() for name in names}) == len(paths)
    assert names[-1] == "z.jpg"
