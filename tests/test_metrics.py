"""The metrics against pycocotools and scikit-learn, on seeded random cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

from visiontool.core.errors import UserError
from visiontool.core.masks import BACKGROUND, IGNORE, encode_class_map
from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.tasks.classify.metric import score as score_classify
from visiontool.tasks.detect.metric import score as score_detect
from visiontool.tasks.pose.metric import COCO_KEYPOINTS, keypoint_sigmas
from visiontool.tasks.pose.metric import score as score_pose
from visiontool.tasks.scoring import Ranking
from visiontool.tasks.segment.metric import score as score_segment
from visiontool.tasks.tag.metric import score as score_tag

CLASSES = list("abcdefgh")
BOX_FIGURES = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl"
POSE_FIGURES = "AP AP50 AP75 APm APl AR AR50 AR75 ARm ARl"
seeded = pytest.mark.parametrize("seed", range(4))


def dataset(samples, **facts):
    return Dataset("test", CLASSES, samples, frozenset(), **facts)


def sample(**facts):
    return Sample(Path("a.png"), 24, 16, **facts)


def label_findings(scores):
    return [[Finding(CLASSES[i], i, s) for i, s in enumerate(row) if s] for row in scores.tolist()]


@seeded
def test_classify_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, said = random.integers(8, size=60), random.random((60, 8))
    scores = score_classify(dataset([sample(labels=(i,)) for i in truth]), label_findings(said))
    for k in 1, 5:
        expected = metrics.top_k_accuracy_score(truth, said, k=k, labels=range(8))
        assert scores.figures[f"top{k}"] == pytest.approx(expected)
    matrix = [[scores.confusion[true, guess] for guess in CLASSES] for true in CLASSES]
    assert matrix == metrics.confusion_matrix(truth, said.argmax(1), labels=range(8)).tolist()


@seeded
def test_tag_equals_scikit_learn_with_ties_and_unlisted_labels(seed):
    random = np.random.default_rng(seed)
    truth = random.random((50, 8)) < 0.3
    truth[:, 7] = False
    said = (random.random((50, 8)) + 0.4 * truth - 0.4).clip(0).round(1)
    said[:, 0] = 0
    data = dataset([sample(labels=tuple(np.flatnonzero(row))) for row in truth])
    scores = score_tag(data, label_findings(said))
    expected = metrics.average_precision_score(truth[:, :7], said[:, :7], average=None)
    assert [row["AP"] for row in scores.per_class.values()] == pytest.approx(expected)
    assert scores.figures["mAP"] == pytest.approx(expected.mean())

    def f1(threshold):
        return metrics.f1_score(truth.ravel(), said.ravel() >= threshold)

    assert f1(scores.threshold) == pytest.approx(max(map(f1, np.unique(said)[1:])))


@pytest.mark.parametrize(
    ("guesses", "expected"),
    [
        ([(0.9, True), (0.8, True), (0.2, False)], 0.5),
        ([(0.9, True), (0.8, True)], 0.4),
        ([(0.9, True), (0.8, False), (0.7, False), (0.6, True), (0.1, False)], 0.35),
        ([(0.9, False)], 0.5),
        ([], 0.5),
    ],
)
def test_the_threshold_lies_in_the_middle_of_the_widest_best_gap(guesses, expected):
    assert Ranking.of(guesses, 2).best_threshold() == expected


@seeded
@pytest.mark.parametrize("lowest", [BACKGROUND, 0])
def test_segment_equals_scikit_learn(seed, lowest):
    random = np.random.default_rng(seed)
    truth = random.choice([IGNORE, *range(lowest, 3)], (3, 16, 24)).astype(np.int16)
    said = np.where(random.random(truth.shape) < 0.5, truth, random.integers(-1, 5, truth.shape))
    names = [*CLASSES[:4], "not in the data set"]
    predictions = [
        [Finding(names[i], i, 1, mask=mask) for i, (mask, _) in encode_class_map(one).items()]
        for one in said
    ]
    scores = score_segment(dataset([sample(class_map=one.copy) for one in truth]), predictions)
    pixels = truth[truth != IGNORE], np.where(said == 4, BACKGROUND, said)[truth != IGNORE]
    expected = metrics.jaccard_score(*pixels, labels=range(lowest, 4), average="macro")
    assert scores.figures["mIoU"] == pytest.approx(expected)
    assert scores.figures["pixel_accuracy"] == pytest.approx(metrics.accuracy_score(*pixels))


def random_objects(seed):
    """Shapes and findings with crowds, tied scores, empty images and ids out of order."""
    random = np.random.default_rng(seed)
    samples, predictions = [], []
    for number in random.permutation(10).tolist():
        shapes, findings = [], []
        for _ in range(random.integers(6)):
            corner, size = random.integers(200, size=2), random.integers(8, 160, size=2)
            box, label = np.append(corner, corner + size), int(random.integers(3))
            seen = random.integers(3, size=17) * (random.random() > 0.2)
            points = np.column_stack([corner + size * random.random((17, 2)), seen])
            crowd, area = random.random() < 0.15, 0.7 * size.prod()
            shapes.append(Shape(label, tuple(box.tolist()), area, crowd, keypoints=points))
            for _ in range(random.integers(4)):
                said = label if random.random() < 0.8 else int(random.integers(4))
                moved = tuple((box + random.integers(-3, 4, 4) * (size.min() // 12)).tolist())
                near = points + random.normal(0, size.mean() * random.random() / 8, (17, 3))
                named = dict(reversed(list(zip(COCO_KEYPOINTS, near.tolist(), strict=True))))
                score = round(random.random(), 1)
                findings.append(Finding(CLASSES[said], said, score, moved, keypoints=named))
        samples.append(sample(shapes=tuple(shapes), id=7 * number))
        predictions.append(findings)
    return dataset(samples, keypoints=COCO_KEYPOINTS), predictions


def pycocotools_summary(data, predictions, kind):
    def entry(one, label, box, points):
        bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
        flat = np.ravel(points).tolist()
        return {"image_id": one.id, "category_id": label, "bbox": bbox, "keypoints": flat}

    annotations = [
        entry(one, shape.label, shape.box, shape.keypoints)
        | {"area": shape.area, "iscrowd": shape.crowd, "num_keypoints": shape.keypoints[:, 2].sum()}
        for one in data.samples
        for shape in one.shapes
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": one.id} for one in data.samples],
        "categories": [{"id": index} for index in range(8)],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    truth.createIndex()
    results = [
        entry(one, found.index, found.box, [found.keypoints[name] for name in COCO_KEYPOINTS])
        | {"score": found.score}
        for one, findings in zip(data.samples, predictions, strict=True)
        for found in findings
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


@seeded
@pytest.mark.parametrize(
    ("score", "kind", "names"),
    [(score_detect, "bbox", BOX_FIGURES), (score_pose, "keypoints", POSE_FIGURES)],
    ids=["detect", "pose"],
)
def test_objects_equal_pycocotools(seed, score, kind, names, capsys):
    data, predictions = random_objects(seed)
    scores = score(data, predictions)
    assert capsys.readouterr() == ("", "")
    summary = zip(names.split(), pycocotools_summary(data, predictions, kind), strict=True)
    assert scores.figures == pytest.approx({name: value for name, value in summary if value >= 0})
    assert 0 < scores.figures["AP"] < 1
    for name, row in scores.per_class.items():
        assert row["count"] == sum(n for (true, _), n in scores.confusion.items() if true == name)


def box_at(x, y=0):
    return (20 * x, 20 * y, 20 * x + 16, 20 * y + 16)


def test_difficult_objects_are_neither_rewarded_nor_punished():
    shapes = Shape(0, box_at(0), 256), Shape(0, box_at(1), 256, difficult=True)
    data = dataset([sample(shapes=shapes)])
    plain, hard = (Finding("a", 0, 0.5 + x / 4, box_at(x)) for x in (0, 1))
    speck = replace(hard, box=(22, 2, 24, 4))  # inside the difficult box, but no match for it
    cases = [plain], [plain, hard, hard], [hard], [plain, speck]
    assert [score_detect(data, [found]).figures["AP"] for found in cases] == [1, 1, 0, 0.5]


def test_the_limit_rises_to_hold_every_object():
    boxes = [box_at(x, y) for x in range(15) for y in range(10)]
    data = dataset([sample(shapes=tuple(Shape(0, box, 256) for box in boxes))])
    scores = score_detect(data, [[Finding("a", 0, 0.9, box) for box in boxes]])
    assert (scores.limit, scores.figures["AP"], scores.figures["AR150"]) == (150, 1, 1)
    assert "APl" not in scores.figures


def test_a_box_of_the_wrong_class_is_one_mistake():
    shapes = tuple(Shape(0, box_at(x), 256) for x in range(3))
    found = [Finding("a", 0, 0.8, box_at(0)), Finding("b", 1, 0.9, box_at(1))]
    scores = score_detect(dataset([sample(id=2), sample(shapes=shapes, id=1)]), [[], found])
    assert scores.confusion == {("a", "a"): 1, ("a", "b"): 1, ("a", None): 1}
    assert scores.errors == [0, 2]


def test_sigmas_follow_the_names_of_the_keypoints():
    assert keypoint_sigmas(COCO_KEYPOINTS[::-1], None)[[0, -1]] == pytest.approx([0.089, 0.026])
    assert keypoint_sigmas(["nose", "tail"], None).tolist() == [0.05, 0.05]
    assert keypoint_sigmas(["nose", "tail"], [0.1]).tolist() == [0.1, 0.1]
    for wrong in [0.1, 0.2, 0.3], [0], [float("nan")]:
        with pytest.raises(UserError, match="--sigmas"):
            keypoint_sigmas(["nose", "tail"], wrong)
