"""Views, box coding and run-length masks, on seeded random cases."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from pycocotools import mask as coco_mask

from visiontool.core.geometry import Crop, View, areas
from visiontool.core.images import Picture
from visiontool.core.masks import BACKGROUND, encode_class_map, paint_class_map
from visiontool.tasks.detect import anchors
from visiontool.tasks.detect.results import suppress
from visiontool.tasks.detect.tiles import OVERLAP, tile_regions

SEEDS = pytest.mark.parametrize("seed", range(12))


def random_view(rng):
    x, y, side = rng.uniform(60, 140), rng.uniform(60, 140), rng.uniform(150, 500)
    region = x - side / 2, y - side / 2, x + side / 2, y + side * 0.6
    return View(region, 192, 256, bool(rng.integers(2)), rng.uniform(-0.6, 0.6))


@SEEDS
def test_points_come_back_from_a_view(seed):
    rng = np.random.default_rng(seed)
    view, points = random_view(rng), rng.uniform(0, 300, (20, 2))
    assert view.points_to_image(view.points_to_view(points)) == pytest.approx(points)


@SEEDS
@pytest.mark.parametrize("reduction", [1, 2])
def test_a_spot_is_rendered_where_its_point_goes(seed, reduction):
    view, pixels = random_view(np.random.default_rng(seed)), np.zeros((200, 200, 3), np.uint8)
    pixels[92:104, 96:108, 0] = 255
    rendered = view.render(Picture(pixels[::reduction, ::reduction].copy(), 200, 200)).astype(float)
    redness = (rendered[..., 0] - 1.1 * rendered[..., 1]).clip(0)
    y, x = (np.average(axis + 0.5, weights=redness) for axis in np.indices(redness.shape))
    assert (x, y) == pytest.approx(view.points_to_view(np.array([102.0, 98.0])), abs=0.25)


@pytest.mark.parametrize("size", [(1, 1), (5000, 3), (3, 5000), (640, 427), (4000, 3000)])
@pytest.mark.parametrize("frame", [View.of_region, View.of_centre, Crop(), Crop(1.6, 1.25)])
def test_any_image_gives_an_input_in_multiples_of_32(size, frame):
    view = frame((0, 0, *size), 640)
    pixels = view.render(Picture(np.zeros((*size[::-1], 3), np.uint8), *size))
    assert max(pixels.shape) == 640 and pixels.shape[0] % 32 == pixels.shape[1] % 32 == 0


@pytest.mark.parametrize("side", [250, 340, 380, 448, 512])
def test_a_whole_view_is_close_to_the_mean_of_what_each_pixel_covers(side):
    photo = skimage.data.astronaut()[:side, :side]
    rendered = View.of_whole((0, 0, side, side), 224).render(Picture(photo, side, side))
    averaged = cv2.resize(photo, (224, 224), interpolation=cv2.INTER_AREA)
    assert np.abs(rendered.astype(int) - averaged).mean() < 1


@SEEDS
@pytest.mark.parametrize("crop", [Crop(), Crop(0.625, 1.25), Crop(1.6, 1.25)])
def test_a_crop_holds_its_box_tightly_and_within_its_stretch(seed, crop):
    width, height = np.random.default_rng(seed).uniform(20, 200, 2)
    view = crop((50, 50, 50 + width, 50 + height), 256)
    magnified = view.matrix.diagonal()[:2]
    filled = magnified * (width, height) / (view.width, view.height)
    assert view.width / view.height == pytest.approx(crop.aspect)
    assert filled.max() == pytest.approx(0.8)
    stretch = magnified.max() / magnified.min()
    assert stretch <= crop.stretch + 1e-9
    assert stretch == pytest.approx(crop.stretch) or filled.min() == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("sides", "shape"), [((40, 100), (160, 256)), ((80, 100), (192, 256)), ((90, 30), (256, 160))]
)
def test_a_crop_takes_the_shape_of_the_usual_box(sides, shape):
    boxes = np.array([[0, 0, *sides]] * 3 + [[0, 0, 500, 0], [0, 0, 1, 500]])
    view = Crop.fitting(boxes)((0, 0, 10, 10), 256)
    assert (view.width, view.height) == shape


@SEEDS
def test_run_lengths_are_those_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    class_map = rng.integers(BACKGROUND, 1 + seed % 4, rng.integers(1, 9, 2)).repeat(3, 0)
    masks = encode_class_map(class_map)
    assert set(masks) == set(class_map.flat) - {BACKGROUND}
    for index, (rle, area) in masks.items():
        expected = coco_mask.encode(np.asfortranarray(class_map == index, np.uint8))
        assert (rle["counts"], area) == (expected["counts"].decode(), coco_mask.area(expected))
    painted = paint_class_map([(i, rle) for i, (rle, _) in masks.items()], *class_map.shape[::-1])
    assert np.array_equal(painted, class_map)


def test_anchors_lie_on_their_cells_and_offsets_stay_finite():
    pyramid = [torch.zeros(1, 1, 64 // stride, 96 // stride) for stride in anchors.STRIDES]
    grid = anchors.lay_grid(pyramid, anchors.default_sizes())
    assert len(grid) == 3 * (96 + 24 + 6)
    assert grid[3].tolist() == pytest.approx([12, 4, 24 * 0.7, 24 * 1.4, 0])
    assert grid[-2].tolist() == [80, 48, 240, 240, 7]
    assert anchors.apply_offsets(grid[-2], torch.zeros(4)).tolist() == [-40, -72, 200, 168]
    assert anchors.apply_offsets(grid, torch.full((4,), 1e4)).isfinite().all()


def test_anchors_move_to_the_data_only_where_it_has_objects():
    before = anchors.default_sizes()
    after = anchors.fit_sizes(torch.tensor([[20.0, 200.0]] * 30), before)
    assert after[1, 0].tolist() == pytest.approx([20, 200])
    assert torch.allclose(after[[0, 2]], before[[0, 2]])


@SEEDS
def test_suppression_leaves_one_box_an_object(seed):
    rng = np.random.default_rng(seed)
    objects = np.array(
        [[x, y, x + 40, y + 40] for x in range(0, 1000, 50) for y in range(0, 750, 50)]
    )
    boxes = objects.repeat(3, 0) + rng.uniform(-2, 2, (900, 4))
    kept = dict(suppress(boxes, rng.uniform(0.3, 1, 900)))
    assert sorted(best // 3 for best in kept) == list(range(300))
    assert all(np.abs(box - objects[best // 3]).max() <= 2 for best, box in kept.items())


@SEEDS
def test_every_small_object_lies_whole_in_some_tile(seed):
    rng = np.random.default_rng(seed)
    size, side = rng.integers(700, 5000, 2), 640 * OVERLAP - 1
    tiles = np.array(tile_regions(*size, 640))
    tiles = tiles[areas(tiles) <= 640**2]
    for corner in rng.uniform(0, size - side, (50, 2)):
        assert ((tiles[:, :2] <= corner) & (corner + side <= tiles[:, 2:])).all(1).any()
