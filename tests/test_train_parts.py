"""The parts of training that a GPU relies on, as far as a CPU can show them."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import generalized_box_iou_loss
from toy_sets import write_toys

from visiontool.core.geometry import areas
from visiontool.engines.network import Network
from visiontool.engines.torch_engine import TorchEngine
from visiontool.nets.backbones import DETR
from visiontool.nets.low_rank import add_factors, merged, stored
from visiontool.nets.state import under
from visiontool.tasks import TASKS
from visiontool.tasks.detect.anchors import giou_loss
from visiontool.tasks.targets import visible_objects
from visiontool.train import looks
from visiontool.train.data import Source, gather
from visiontool.train.examples import Viewer
from visiontool.train.features import CachedFeatures, bytes_of
from visiontool.train.gpu_features import GpuFeatures


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    toys = write_toys(tmp_path_factory.mktemp("toys"))
    gathered = gather("pose", [Source(toys / "objects.json", toys / "images")], None, 0.2, 0, 255)
    return Viewer(TASKS["pose"], gathered, 32, True, 0).training(1)


def test_processes_render_what_one_would_and_in_order(examples, monkeypatch):
    monkeypatch.setattr(looks, "allowed_cores", lambda: 4)
    monkeypatch.setattr(looks, "PIECE", 3)
    wanted = list(map(looks.look_of, examples))
    with closing(looks.Renderer(for_gpu=True)) as renderer:
        assert len(renderer) == 3
        rendered = [pixels for piece in renderer(wanted) for pixels in piece]
    assert all((a == b.render()).all() for a, b in zip(rendered, wanted, strict=True))


def test_a_gpu_keeps_the_maps_that_fit_and_they_are_those_of_the_cache(examples, monkeypatch):
    network, cpu = Network(DETR, levels=("c3", "c4")), torch.device("cpu")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1e9, 1e9))
    room = 9 * bytes_of(network, examples[0]) / 1e9
    source = GpuFeatures(network, looks.Renderer(for_gpu=False), cpu, room)
    cache = CachedFeatures(TorchEngine("cpu", "fp32", 1), network, 0)
    for batch, computed in (examples[:3], 3), (examples[4::-1], 2), (examples[:5], 2):
        assert len(source.load(batch, 1)["pixels"]) == computed
        ours, theirs = (x.finish(batch, x.load(batch, 1), torch.float32) for x in (source, cache))
        assert all((ours[level] - theirs[level]).abs().mean() < 0.02 for level in network.levels)


@pytest.mark.parametrize("rank", [2, 5])
def test_stored_factors_give_the_layer_that_learned_and_it_can_go_on_from_them(rank):
    def published():
        torch.manual_seed(0)
        return nn.Sequential(nn.Conv2d(6, 8, 3))

    learner, plain, later, x = published(), published(), published(), torch.randn(2, 6, 5, 5)
    add_factors(learner[0], 3, {})
    assert torch.equal(learner(x), plain(x))
    nn.init.normal_(learner[0].up)
    held = stored(learner.state_dict())
    assert held.keys() == {"0.up", "0.down"}
    plain.load_state_dict(merged(plain.state_dict(), held))
    add_factors(later[0], rank, under("0.", held))
    assert len(later[0].down) == max(rank, 3)
    torch.testing.assert_close(plain(x), learner(x))
    torch.testing.assert_close(later(x), learner(x))


def test_each_object_of_a_batch_is_placed_by_its_own_view(examples):
    bare = replace(examples[0], sample=replace(examples[0].sample, shapes=()))
    batch = [bare, *examples, bare]
    objects = visible_objects(batch, least=0)
    for image, example in enumerate(batch):
        view, shapes = example.view, example.sample.shapes
        boxes = view.boxes_to_view(np.array([shape.box for shape in shapes]))
        boxes = boxes.clip(0, [view.width, view.height] * 2)
        seen, own = areas(boxes) > 0, objects.images == image
        assert objects.boxes[own] == pytest.approx(boxes[seen], abs=1e-4)
        assert objects.labels[own].tolist() == np.array([s.label for s in shapes])[seen].tolist()
    assert len(objects.images) >= len(examples) and not len(visible_objects([bare]).images)


def test_the_giou_loss_is_torchvisions():
    corners = torch.rand(2, 500, 2, 2, generator=torch.Generator().manual_seed(0))
    a, b = (100 * corners).cumsum(2).flatten(2)
    torch.testing.assert_close(giou_loss(a, b), generalized_box_iou_loss(a, b))
