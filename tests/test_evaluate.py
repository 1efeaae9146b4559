"""`visiontool eval` on files of predictions."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from visiontool.core.errors import UserError
from visiontool.core.records import Finding, Record
from visiontool.datasets import read_dataset
from visiontool.datasets.findings import findings_of
from visiontool.datasets.samples import Dataset, Sample
from visiontool.evaluate.pairing import pair_paths
from visiontool.evaluate.report import write_report
from visiontool.evaluate.runner import Trial, try_file
from visiontool.outputs.pages.chart import line_chart

HEADLINES = {"classify": "top1", "tag": "mAP", "detect": "AP", "segment": "mIoU", "pose": "AP"}
CLASSES = {0: "<b>cat", 9_000_000_000: "[bold]dog"}
every_task = pytest.mark.parametrize("task", HEADLINES)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """Four images with an object each, labelled for every task, under awkward ids and names."""
    folder = tmp_path_factory.mktemp("set")
    images, annotations = [], []
    for index, category in enumerate([*CLASSES] * 2):
        name = f"photos/{CLASSES[category]}/é {index}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48), "grey").save(folder / name)
        images.append({"id": 5 * index, "file_name": name, "width": 64, "height": 48})
        x = 4 * index
        annotations.append(
            {"id": index, "image_id": 5 * index, "category_id": category, "bbox": [x, 8, 30, 20]}
            | {"segmentation": [[x, 8, x + 30, 8, x + 30, 28, x, 28]]}
            | {"keypoints": [x + 2, 10, 2, x + 20, 20, 2]}
        )
    categories = [
        {"id": number, "name": name, "keypoints": ["head", "tail"], "skeleton": [[1, 2]]}
        for number, name in CLASSES.items()
    ]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


@pytest.fixture
def data(coco, task):
    return coco.with_name("photos") if task == "classify" else coco


def folders(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(root / name / "1.png")
    return root


def true_records(data, task):
    dataset = read_dataset(data, task)
    return [
        Record(
            str(one.path), one.width, one.height, {task: findings_of(dataset, one, task)}
        ).to_json()
        for one in dataset.samples
    ]


def true_results(coco):
    return [one | {"score": 0.9} for one in json.loads(coco.read_text())["annotations"]]


@pytest.fixture
def saved(tmp_path):
    def save(*values):
        path = tmp_path / "predictions.json"
        path.write_text("".join(json.dumps(value) + "\n" for value in values))
        return path

    return save


def headline(data, task, path):
    return try_file(path, read_dataset(data, task), task).score().figures[HEADLINES[task]]


@every_task
def test_figures_and_a_report_of_predictions_with_one_mistake(cli, data, task, saved, tmp_path):
    records = true_records(data, task)
    records[0][task][0]["label"] = CLASSES[9_000_000_000]
    options = "--predictions", saved(*records), "--report", tmp_path / "report.html"
    (figures,) = cli("eval", task, data, "--json", *options).records
    assert 0.3 < figures[HEADLINES[task]] < 0.9
    assert set(figures.pop("per_class")) - {"background"} == set(CLASSES.values())
    assert all(0 <= value <= 1 for value in figures.values())

    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<figure") == 1 and "é 0.png" in page and "data:image/webp" in page
    assert "&lt;b&gt;cat → [bold]dog" in page and "<b>cat" not in page
    assert "<polyline" in page


@every_task
def test_the_truth_scores_one_in_every_form_and_nothing_scores_zero(coco, data, task, saved):
    assert headline(data, task, saved(*true_records(data, task))) == 1
    assert headline(data, task, coco) == 1
    assert headline(data, task, saved(*(r | {task: []} for r in true_records(data, task)))) == 0
    assert headline(data, task, saved([])) == headline(data, task, saved()) == 0
    if task == "classify":
        with pytest.raises(UserError, match="by COCO ids"):
            headline(data, task, saved(true_results(coco)))
    else:
        assert headline(data, task, saved(true_results(coco))) == 1


def test_tables_keep_names_as_text_and_state_the_limit(cli, coco):
    table = cli("eval", "detect", coco, "--predictions", coco).stdout
    assert all(text in table for text in ("[bold]dog", "AP50", "100.0", "Up to 100 objects"))


def test_a_report_is_not_replaced_unasked(cli, coco, tmp_path):
    (report := tmp_path / "report.html").write_text("mine")
    arguments = "eval", "tag", coco, "--predictions", coco, "--report", report
    assert "--overwrite" in cli(*arguments, status=2).stderr
    assert report.read_text() == "mine"
    cli(*arguments, "--overwrite")
    assert "Confusion matrix" in report.read_text("utf-8")


def test_sigmas_set_how_near_a_keypoint_must_be(cli, coco, saved):
    moved = [one | {"keypoints": [v + 4 for v in one["keypoints"]]} for one in true_results(coco)]
    path = saved(moved)
    assert headline(coco, "pose", path) == 0
    outcome = cli("eval", "pose", coco, "--predictions", path, "--sigmas", "1,1", "--json")
    assert outcome.records[0]["AP"] == 1


def test_a_whole_coco_file_is_matched_by_name_and_not_by_id(coco, saved):
    document = json.loads(coco.read_text())
    for entries, keys in ("images", ["id"]), ("annotations", ["image_id"]):
        document[entries] = [
            one | {key: 15 - one[key] for key in keys} for one in document[entries]
        ]
    for category in document["categories"]:
        category["keypoints"].reverse()
    for annotation in document["annotations"]:
        annotation["keypoints"] = annotation["keypoints"][3:] + annotation["keypoints"][:3]
    assert headline(coco, "pose", saved(document)) == 1


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_results_may_hold_only_run_length_masks(coco, task, saved):
    results = true_results(coco)
    for result in results:
        del result["bbox"]
        (rle,) = coco_mask.frPyObjects(result["segmentation"], 48, 64)
        result["segmentation"] = rle | {"counts": rle["counts"].decode()}
    assert headline(coco, task, saved(results)) == 1


def test_failed_and_missing_images_count_as_nothing_found(coco, saved, capsys):
    first, _, *rest = true_records(coco, "detect")
    path = saved({"path": first["path"], "error": "the PNG ends early"}, *rest)
    assert headline(coco, "detect", path) == pytest.approx(0.5, abs=0.01)
    notices = capsys.readouterr().err
    assert "é 0.png" in notices and "é 1.png" in notices and "é 2.png" not in notices


def test_a_misspelled_label_is_named_and_numbers_may_be_text(coco, saved, capsys):
    records = true_records(coco, "tag")
    records[0]["tag"].append({"label": "<b>kat", "score": "0.5"})
    assert headline(coco, "tag", saved(*records)) == 1
    assert "lacks (1): <b>kat" in capsys.readouterr().err


def test_records_from_another_machine_under_a_key_of_their_own(coco, tmp_path):
    records = [
        {"path": "C:\\photos\\" + Path(record["path"]).name, "mine": record["detect"], "tag": []}
        for record in true_records(coco, "detect")
    ]
    (path := tmp_path / "a.txt").write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    assert headline(coco, "detect", path) == 1


def test_paths_pair_only_where_there_is_no_doubt(tmp_path):
    cat, dog = (folders(tmp_path, f"val/{name}") / f"val/{name}/1.png" for name in ("cat", "dog"))
    assert pair_paths([cat, dog], ["x/dog/1.png", "x/cat/1.png"]) == {
        cat: "x/cat/1.png",
        dog: "x/dog/1.png",
    }
    assert pair_paths([cat, dog], ["1.png"]) == {}
    assert pair_paths([cat], ["a/1.png", "b/1.png"]) == {}
    other = folders(tmp_path, "train/dog") / "train/dog/1.png"
    assert pair_paths([cat, dog], [str(cat), str(other)]) == {cat: str(cat)}
    (tmp_path / "link.png").symlink_to(dog)
    assert pair_paths([cat, dog], [str(tmp_path / "link.png")]) == {dog: str(tmp_path / "link.png")}


def test_numbered_folders_are_class_indices_even_where_labels_repeat(tmp_path, saved):
    data = folders(tmp_path / "set", "007", "012", "100")
    records = [
        {"path": f"{name}/1.png", "classify": [{"label": "crane", "class": index, "score": 0.9}]}
        for name, index in (("007", 7), ("012", 7), ("100", 100))
    ]
    scores = try_file(saved(*records), read_dataset(data, "classify"), "classify").score()
    top1 = {name: row["top1"] for name, row in scores.per_class.items()}
    assert top1 == {"007 crane": 1, "012": 0, "100 crane": 1}


def test_unknown_classes_are_reported_and_refused_if_all_are(cli, tmp_path, saved):
    def run(label, status):
        record = {"path": "Cat/1.png", "classify": [{"label": label, "class": 0, "score": 1}]}
        return cli("eval", "classify", data, "--predictions", saved(record), status=status).stderr

    data = folders(tmp_path / "set", "Cat", "yak")
    assert "never found (1): yak" in run("cat", status=0)
    assert "None of the data set's classes" in run("zebra", status=2)


def record(task, **fields):
    return {"path": "é 0.png", task: [{"label": "<b>cat", "class": 0, "score": 0.5} | fields]}


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("tag", '{"path": "a.png", "tag": []}\n{"path": "b', "line 2: the JSON is damaged"),
        ("tag", "[1, 2]", "no JSON object"),
        ("tag", {"results": []}, "has no `path`"),
        ("tag", record("tag", score=float("nan")), "line 1: a score must be a finite number"),
        ("tag", record("tag", label=None), "has no label"),
        ("tag", record("tag") | {"path": "other.png"}, "No path in"),
        ("detect", record("tag"), "under tag, but none under detect"),
        ("detect", record("detect"), "has no box"),
        ("detect", record("detect", box=[9, 9, 1, 1]), "inverted"),
        ("segment", record("segment", mask={"size": [2, 2], "counts": "04"}), r"size \[2, 2\]"),
        ("segment", record("segment", mask={"size": [48, 64], "counts": [5, 9]}), "add up"),
        ("pose", record("pose", keypoints={"nose": [1, 1, 1]}), "None of the data set's keypoints"),
        ("detect", [{"image_id": 1, "category_id": 0}], "No image_id"),
        ("detect", [{"image_id": 0, "category_id": 0}], "prediction 1: 'score' is missing"),
        ("pose", [{"image_id": 0, "category_id": 0, "score": 1, "keypoints": [1]}], "must be 6"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(coco, tmp_path, task, content, message):
    (path := tmp_path / "a.json").write_text(
        content if isinstance(content, str) else json.dumps(content)
    )
    with pytest.raises(UserError, match=message):
        headline(coco, task, path)


def test_a_report_of_a_thousand_classes_stays_small(coco, tmp_path):
    classes = [f"class {index}" for index in range(1000)]
    photo = next(coco.parent.rglob("*.png"))
    samples = [Sample(photo, 64, 48, (index,)) for index in range(1000)]
    said = np.arange(1000) - np.arange(1000) % 2
    predictions = [[Finding(classes[index], index, 0.5)] for index in said]
    trial = Trial("classify", "model", Dataset("set", classes, samples, frozenset()), predictions)
    write_report(path := tmp_path / "report.html", trial, trial.score())
    assert path.stat().st_size < 400_000
    assert all(f">{name}<" in path.read_text("utf-8") for name in classes[::99])


@pytest.mark.parametrize("points", [[], [(1, 5)], [(1, 3), (2, float("nan")), (3, -2e6)]])
def test_a_chart_is_valid_svg_that_holds_its_points(points):
    svg = ElementTree.fromstring(line_chart({"a < b & c": points}, "epoch", "loss"))
    assert "a < b & c" in svg.itertext()
    width, height = map(float, svg.get("viewBox").split()[2:])
    placed = [point.split(",") for point in svg.find(".//{*}polyline").get("points").split()]
    assert bool(placed) == bool(points)
    assert all(0 < float(x) < width and 0 < float(y) < height for x, y in placed)
