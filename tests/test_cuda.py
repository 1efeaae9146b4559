"""The real networks as CUDA runs them: as far as a CPU can show, and then on a GPU."""

import ctypes
import runpy
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
import torch
from conftest import needs_cuda
from torch.overrides import TorchFunctionMode

from visiontool.core.models import SHIPPED, load_model
from visiontool.engines import cuda_devices
from visiontool.engines.cuda_graphs import RECURS
from visiontool.engines.graph import Graph
from visiontool.engines.half import FINITE, SAFE_PEAK, Half
from visiontool.engines.network import Network
from visiontool.engines.torch_engine import TorchEngine
from visiontool.nets.backbones import BACKBONES, DETR
from visiontool.nets.trunk import load_trunk
from visiontool.predict.pools.processes import LARGE_JOB
from visiontool.tasks import COMMANDS

MODELS = [load_model(name) for name in SHIPPED]
ON_DETR = Network(DETR, tuple(model for model in MODELS if model.card.backbone == DETR.name))
PERSON = skimage.data.astronaut()
TINY = torch.from_numpy(PERSON[None, ::16, ::16].copy())


def alone(model):
    return Network(BACKBONES[model.card.backbone], (model,))


@pytest.fixture(scope="module")
def graph():
    return Graph(ON_DETR).to(memory_format=torch.channels_last)


@pytest.fixture
def mock_cudnn(monkeypatch):
    """The fused operators, behind torch's own signatures, with a ReLU that loses NaN."""

    @torch.autocast("cpu", enabled=False)
    def add_relu(x, weight, skip, alpha, bias, *geometry):
        summed = torch.conv2d(x.float(), weight.float(), bias.float(), *geometry) + alpha * skip
        return summed.where(summed > 0, 0).half()

    library = torch.library.Library("aten", "IMPL")
    library.impl("cudnn_convolution_add_relu", add_relu, "CPU")
    library.impl("cudnn_convolution_relu", lambda x, w, *rest: add_relu(x, w, 0, 0, *rest), "CPU")
    monkeypatch.setattr(torch, "cudnn_is_acceptable", lambda _: True)
    yield
    library._destroy()


def assert_near(fast, exact):
    """Candidates may change places, so each output's values are compared in sorted order."""
    assert fast.keys() == exact.keys()
    for name in exact:
        ours, theirs = (np.sort(np.asarray(x[name], float), None) for x in (fast, exact))
        assert np.abs(ours - theirs).mean() <= 0.05 * np.abs(theirs).mean() + 1e-4, name


def test_half_precision_agrees_with_fp32(graph, mock_cudnn):
    outputs = Half(graph)(TINY)
    assert outputs.pop(FINITE).tolist() == [True]
    assert_near(outputs, graph(TINY))
    assert {weight.dtype for weight in graph.parameters()} == {torch.float32}


def test_an_overflow_is_flagged_even_where_a_fused_relu_hides_it(graph, mock_cudnn):
    class Stage(torch.nn.Sequential):
        def forward(self, x):
            return {"maps": super().forward(x)}

    stage = Stage(*deepcopy(graph.trunk.resnet.blocks("c2")))
    stage[0].narrow.weight.abs_().mul_(100)
    stage[0].narrowed.peak.fill_(1000)
    outputs = Half(stage)(torch.tensor([1e-4, 6e3]).view(2, 1, 1, 1).expand(2, 64, 4, 4))
    assert outputs["maps"].isfinite().all()
    assert outputs[FINITE].tolist() == [True, False]


@pytest.mark.parametrize("backbone", BACKBONES.values(), ids=BACKBONES)
def test_the_harshest_images_stay_far_from_an_overflow_where_none_is_looked_for(backbone):
    resnet, peaks = load_trunk(backbone).resnet, []
    for layer in resnet.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, __, maps: peaks.append(maps.abs().max()))
    noise = np.random.default_rng(0).integers(2, size=(96, 96, 3))
    squares = [(np.indices((96, 96, 3))[:2] // n).sum(0) % 2 for n in (1, 2, 3, 8)]
    resnet(torch.from_numpy(255 * np.stack([noise, *squares])))
    assert max(peaks) < 4 * SAFE_PEAK


@pytest.mark.parametrize(
    ("driver", "build", "usable"),
    [
        (13_000, "13.0", 2),
        (13_010, "12.8", 2),
        (12_040, "12.8", 2),
        (12_080, "13.0", 0),
        (13_000, None, 0),
    ],
)
def test_gpus_count_only_if_their_driver_can_run_this_torch(monkeypatch, driver, build, usable):
    def tells(value):
        return lambda place: setattr(place._obj, "value", value)

    library = SimpleNamespace(
        cuInit=int, cuDeviceGetCount=tells(2), cuDriverGetVersion=tells(driver)
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    read = runpy.run_path
    assert read(torch.version.__file__)["cuda"] == torch.version.cuda
    monkeypatch.setattr(runpy, "run_path", lambda path: read(path) | {"cuda": build})
    assert cuda_devices() == usable


class HostOperations(TorchFunctionMode):
    """Refuses copies from the host, which a CUDA graph cannot hold.

    Nor can it hold copies to the host, as for `int(tensor)`, and the meta device refuses those.
    """

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, given = function.__name__, [*arguments, *(keywords or {}).values()]
        given += [x for each in given if isinstance(each, tuple) for x in each]
        assert name not in ("tensor", "as_tensor", "new_tensor")
        assert name != "__getitem__" or not any(isinstance(x, list) for x in given)
        assert all(x.is_meta or not x.ndim for x in given if torch.is_tensor(x)), name
        return function(*arguments, **keywords or {})


@pytest.fixture(scope="module")
def weightless(graph):
    return deepcopy(graph).to("meta")


@pytest.fixture(scope="module")
def features(weightless):
    with HostOperations():
        return weightless.trunk(torch.empty(2, 64, 64, 3, device="meta"), weightless.levels)


@pytest.mark.parametrize("model", ON_DETR.heads, ids=lambda model: model.name)
def test_a_head_can_be_captured(weightless, features, model):
    with HostOperations():
        outputs = weightless.heads[ON_DETR.heads.index(model)](features)
    assert all(len(output) == 2 for output in outputs.values())


@needs_cuda
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_cuda_agrees_with_fp32_in_any_batch_and_from_its_graphs(model, precision):
    images = [PERSON[24 * i :, 24 * i :][:256, : 192 + 64 * (i % 2)] for i in range(10)]
    exact = TorchEngine("cpu", "fp32", 1).load(alone(model))(images)
    engine = TorchEngine("cuda", precision, 4)
    runner = engine.load(alone(model))
    spans = [slice(0, 1), slice(1, 6), slice(0, 10)] * 3 * RECURS
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda span: runner(images[span]), spans))
    for span, batch in zip(spans, answers, strict=True):
        for fast, wanted in zip(batch, exact[span], strict=True):
            assert_near(fast, wanted)
    assert engine.batcher.device.graphs.kept


@needs_cuda
def test_fused_convolutions_read_nothing_of_the_memory_that_they_are_given(graph):
    half, pixels = Half(graph).cuda(), torch.from_numpy(PERSON[None]).cuda()
    before = {name: x.cpu() for name, x in half(pixels).items()}
    torch.cuda.empty_cache()
    litter = [torch.full([2**n], torch.nan, device="cuda").half() for n in [*[18] * 64, 28]]
    del litter
    assert_near({name: x.cpu() for name, x in half(pixels).items()}, before)


@needs_cuda
def test_cuda_gives_the_features_of_fp32():
    network = Network(DETR, levels=("c3", "encoder"))
    engines = TorchEngine("cuda", "fp16", 4), TorchEngine("cpu", "fp32", 1)
    [fast], [exact] = (engine.load(network)([PERSON]) for engine in engines)
    for level in network.levels:
        assert np.abs(fast[level].astype(int) - exact[level]).mean() < 1


@needs_cuda
def test_a_large_job_on_cuda_gives_the_findings_of_fp32(cli, photos):
    exact = cli("run", photos, "--device", "cpu", "--precision", "fp32").records
    done = cli("run", *sorted(photos.iterdir()) * LARGE_JOB)
    assert "fp16 on cuda, in" in done.stderr
    for fast, wanted in zip(done.records, exact * LARGE_JOB, strict=True):
        assert fast["path"] == wanted["path"]
        for task in COMMANDS:
            for ours, theirs in zip(fast[task][:1], wanted[task][:1], strict=True):
                assert ours["label"] == theirs["label"]
                assert ours["score"] == pytest.approx(theirs["score"], abs=0.02)
                assert ours.get("box") == pytest.approx(theirs.get("box"), abs=2)
                assert ours.get("area") == pytest.approx(theirs.get("area"), rel=0.02)


@needs_cuda
def test_the_gpus_are_counted_as_torch_counts_them():
    assert cuda_devices() == torch.cuda.device_count()
