import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from visiontool.core.images import Picture
from visiontool.core.masks import encode_class_map
from visiontool.core.models import Card
from visiontool.core.records import Finding
from visiontool.outputs.draw import draw
from visiontool.outputs.draw.canvas import Canvas, overlap
from visiontool.outputs.draw.colours import colour_of
from visiontool.outputs.draw.shapes import LEFT, RIGHT

GREY = 100
JOINTS = ["left_hip", "left_knee", "right_hip", "right_knee"]
LEGS = Card("pose", ["person"], "", "", 256, 0.5, keypoints=JOINTS, skeleton=[[0, 1], [2, 3]])
CARDS = {"pose": replace(LEGS, keypoint_threshold=0.3)}

# Two words a script, of equal length: a font that lacked the letters would draw them alike.
WORDS = [
    "ệữ ặẩ", "кот пёс", "γάτα ώμος", "猫们 狗龜", "ねこ イヌ", "고양이 강아지", "قطة كلب",
    "חתול ארנב", "गाय शेर", "แมว หมา", "গরু বাঘ", "பூனை யானை", "კატა ძერა", "🐈 🐕", "猫ж 猫ก",
]  # fmt: skip


def blank(width=320, height=240):
    return Picture(np.full((height, width, 3), GREY, np.uint8), width, height)


def box(label, corners, score=0.9):
    return Finding(label, 0, score, corners)


def mask(label, corners, width=320, height=240):
    left, top, right, bottom = corners
    class_map = np.full((height, width), -1, np.int16)
    class_map[top:bottom, left:right] = 0
    rle, area = encode_class_map(class_map)[0]
    return Finding(label, 0, 0.8, area=area, mask=rle)


def legs(right_knee_score=0.9):
    points = (200, 80, 0.9), (200, 200, 0.9), (120, 80, 0.9), (120, 200, right_knee_score)
    return Finding(
        "person", 0, 0.7, (90, 60, 230, 220), keypoints=dict(zip(JOINTS, points, strict=True))
    )


@pytest.fixture
def written(monkeypatch):
    """Each piece of text that is drawn, with the rectangle of its line."""
    pieces, write = [], Canvas.write

    def note(canvas, text, left, top, colour):
        if text:
            pieces.append(
                (text, (left, top, left + canvas.width_of(text), top + canvas.line_height))
            )
        write(canvas, text, left, top, colour)

    monkeypatch.setattr(Canvas, "write", note)
    return pieces


def test_nothing_found_leaves_the_picture_as_it_was():
    assert (draw(blank(), {"tag": [], "detect": []}, {}) == GREY).all()


def test_a_box_is_framed_on_a_copy():
    picture = blank()
    drawn = draw(picture, {"detect": [box("dog", (50, 60, 200, 180))]}, {})
    assert tuple(drawn[120, 49]) == tuple(drawn[180, 120]) == colour_of("dog")
    assert (drawn[60:180, 50:200] == GREY).all()
    assert (picture.pixels == GREY).all()


def test_findings_follow_a_picture_decoded_at_reduced_size():
    def findings(n):
        return [
            box("dog", (20 * n, 40 * n, 90 * n, 99 * n)),
            mask("cat", (150 * n, 50 * n, 300 * n, 200 * n), 320 * n, 240 * n),
            Finding("tip", 0, 0.9, keypoints={"end": (60 * n, 200 * n, 0.9)}),
        ]

    reduced = Picture(blank().pixels, 1280, 960)
    assert np.array_equal(
        draw(reduced, {"a": findings(4)}, {}), draw(blank(), {"a": findings(1)}, {})
    )


def test_a_mask_is_translucent_and_outlined():
    drawn = draw(blank(), {"segment": [mask("cat", (40, 30, 280, 130))]}, {}).astype(int)
    outside, edge, inside = (np.abs(drawn[y, 60] - colour_of("cat")).sum() for y in (20, 30, 45))
    assert (drawn[20, 60] == GREY).all()
    assert edge < outside / 3 < inside < outside


def test_a_mask_is_named_unless_a_box_names_it(written):
    masks = [mask("cat", (20, 40, 120, 140)), mask("sky", (180, 40, 300, 140))]
    draw(blank(), {"detect": [box("cat", (18, 38, 122, 142))], "segment": masks}, {})
    assert [text for text, _ in written] == ["cat", " 90%", "sky", " 80%"]


def test_a_skeleton_tells_left_from_right():
    drawn = draw(blank(), {"pose": [legs()]}, CARDS)
    assert np.allclose(drawn[140, 200], LEFT, atol=20)
    assert np.allclose(drawn[140, 120], RIGHT, atol=20)


def test_an_unsure_keypoint_and_its_limb_are_left_out():
    drawn = draw(blank(), {"pose": [legs(right_knee_score=0.29)]}, CARDS)
    assert (drawn[90:210, 110:130] == GREY).all()
    assert tuple(drawn[80, 120]) == RIGHT


def test_a_person_found_by_detect_and_pose_has_one_box():
    detection = {"detect": [box("person", (93, 62, 228, 218))]}
    both = draw(blank(), detection | {"pose": [legs()]}, CARDS)
    assert np.array_equal(
        both, draw(blank(), detection | {"pose": [replace(legs(), box=None)]}, CARDS)
    )
    assert tuple(draw(blank(), {"pose": [legs()]}, CARDS)[140, 89]) == colour_of("person")


def test_the_panel_shares_its_rows_and_keeps_clear_of_objects(written):
    tags = [Finding(f"tag{n}", n, 0.9) for n in range(50)]
    results = {
        "tag": tags,
        "classify": [Finding("tabby", 0, 0.8)],
        "d": [box("cat", (0, 20, 90, 90))],
    }
    draw(blank(640, 480), results, {})
    places = dict(written)
    shown = sum(tag.label in places for tag in tags)
    assert shown and f"+{50 - shown}" in places
    assert places["tabby"][0] > 320


@pytest.mark.parametrize("seed", range(12))
def test_words_stay_inside_the_picture_and_apart(seed, written):
    rng = random.Random(seed)
    width, height = rng.choice([64, 200, 640, 1500]), rng.choice([64, 200, 480])
    labels = ["cat", "dining table", "猫", "a very long name " * 9]
    boxes = []
    for _ in range(300):
        x, y = rng.uniform(-20, width), rng.uniform(-20, height)
        corners = x, y, x + rng.uniform(0, width / 2), y + rng.uniform(0, height / 2)
        boxes.append(box(rng.choice(labels), corners, rng.random()))
    tags = [Finding(label, 0, 0.5) for label in labels]
    draw(blank(width, height), {"tag": tags, "detect": boxes}, {})
    rects = [rect for _, rect in written]
    assert len(rects) > 1
    assert all(x >= 0 and y >= 0 and r <= width and b <= height for x, y, r, b in rects)
    assert not any(overlap(a, b) for a, b in combinations(rects, 2))


@pytest.mark.parametrize(("width", "height"), [(1, 1), (5000, 3), (3, 5000), (17, 17)])
def test_any_size_and_any_finding_is_drawn(width, height):
    strays = {"left_hip": (1e30, -1e30, 1), "left_knee": (0, 0, 1), "right_hip": (np.nan, 0, 1)}
    results = {
        "tag": [Finding("a\0\n\udce9", 0, 0.5)],
        "detect": [box("", (0, 0, width, height)), box("out", (-9, np.nan, -5, np.inf))],
        "segment": [mask("all", (0, 0, width, height), width, height)],
        "pose": [Finding("person", 0, 0.5, (1, 1, 0, 0), keypoints=strays)],
    }
    drawn = draw(blank(width, height), results, CARDS)
    assert drawn.shape == (height, width, 3) and (drawn != GREY).any()


@pytest.mark.parametrize("words", WORDS)
def test_every_script_has_its_own_letters(words):
    first, second = Canvas(blank()), Canvas(blank())
    for canvas, word in zip((first, second), words.split(), strict=True):
        canvas.write(word, 5, 5, (255, 255, 255))
    assert not np.array_equal(first.pixels, second.pixels)


def test_colours_are_the_same_in_another_process():
    code = "from visiontool.outputs.draw.colours import colour_of; print(colour_of('scratch'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(
        colour_of("scratch")
    )


@pytest.mark.parametrize(
    "scene",
    [
        ["person", "car", "truck", "bus", "bicycle", "motorcycle", "backpack", "handbag"],
        ["person", "chair", "dining table", "cup", "bottle", "tv", "potted plant"],
        ["person", "cat", "dog", "couch", "bed"],
    ],
)
def test_classes_seen_together_have_distant_colours(scene):
    pairs = combinations(map(colour_of, scene), 2)
    assert min(np.linalg.norm(np.subtract(a, b)) for a, b in pairs) > 80


def test_threads_draw_what_one_thread_draws():
    def job(n):
        results = {"detect": [box(WORDS[n % 4], (30, 60, 200, 150))]}
        return draw(blank(300 + 40 * n, 400), results, {}).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(24))) == list(map(job, range(24)))
