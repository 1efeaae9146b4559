"""Batches, their retries, and the choice of CUDA graphs: all that needs no GPU and no network."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch

from visiontool import UserError
from visiontool.engines import cuda_graphs
from visiontool.engines.batching import Batcher
from visiontool.engines.cuda_graphs import RECURS, Graphs
from visiontool.engines.devices import Cpu, Cuda, Route, padded
from visiontool.engines.half import FINITE


def first(pixels):
    return {"first": pixels[:, 0, 0, 0].clone()}


def numbered(count, widths=1):
    return [np.full((2, 2 + i % widths, 3), i, np.uint8) for i in range(count)]


@pytest.fixture
def mock_cuda(monkeypatch):
    """The CUDA device's own code on the CPU, with streams that do nothing and no captures."""
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: mock.Mock(device=device))
    for name in "device", "stream", "Event", "graph_pool_handle":
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: nullcontext())
    device = Cuda(torch.device("cpu"))
    device.graphs = Graphs(lambda forward, _: forward)
    return device


@pytest.fixture(params=["cpu", "mock cuda"])
def batcher(request):
    return Batcher(Cpu() if request.param == "cpu" else request.getfixturevalue("mock_cuda"))


def test_batches_keep_shapes_and_networks_apart_and_answers_with_their_images(batcher):
    sizes = []

    def with_width(pixels):
        sizes.append(len(pixels))
        return first(pixels) | {"width": torch.full([len(pixels)], pixels.shape[2])}

    routes, images = [Route(with_width, 4, capture=True), Route(first, 3)], numbered(200, widths=3)
    calls = [(route, images[i : i + 20]) for i in range(0, 200, 20) for route in routes]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda call: batcher.run(*call), calls))
    wide, plain = ([one for answer in answers[i::2] for one in answer] for i in (0, 1))
    assert wide == [{"first": i, "width": 2 + i % 3} for i in range(200)]
    assert plain == [{"first": i} for i in range(200)]
    assert max(sizes) == 4


def test_a_batch_is_padded_to_one_of_a_few_sizes(mock_cuda):
    forward = mock.Mock(side_effect=first)
    answers = Batcher(mock_cuda).run(Route(forward, 32), numbered(11))
    assert len(forward.call_args.args[0]) == 16
    assert answers == [{"first": i} for i in range(11)]
    assert {padded(count, 32) for count in range(1, 33)} == {1, 8, 16, 32}
    for limit in range(1, 70):
        assert all(n <= padded(n, limit) <= min(limit, max(8, 2 * n)) for n in range(1, limit + 1))


def test_running_out_of_memory_shrinks_the_batch(batcher):
    room = 2

    def forward(pixels):
        if len(pixels) > room:
            raise torch.OutOfMemoryError
        return first(pixels)

    route = Route(forward, 8)
    assert batcher.run(route, numbered(8)) == [{"first": i} for i in range(8)]
    assert route.batch_size == 2
    room = 0
    with pytest.raises(UserError, match="--size"):
        batcher.run(route, numbered(8))


def test_graphs_make_way_before_a_batch_shrinks(mock_cuda):
    def forward(pixels):
        if mock_cuda.graphs.kept:
            raise torch.OutOfMemoryError
        return first(pixels)

    batcher, small, large = Batcher(mock_cuda), Route(first, 1, capture=True), Route(forward, 8)
    batcher.run(small, numbered(RECURS))
    assert mock_cuda.graphs.kept
    assert len(batcher.run(large, numbered(8))) == large.batch_size == 8


def test_only_the_images_that_overflow_are_redone(batcher):
    def half(pixels):
        return {"first": -torch.ones(len(pixels)), FINITE: pixels[:, 0, 0, 0] % 2 == 0}

    answers = batcher.run(Route(half, 4, retry=Route(first, 4)), numbered(6))
    assert answers == [{"first": value} for value in (-1, 1, -1, 3, -1, 5)]


def test_an_error_reaches_its_caller_and_spoils_no_later_call(batcher):
    with pytest.raises(ZeroDivisionError):
        batcher.run(Route(lambda _: 1 / 0, 2), numbered(3))
    assert batcher.run(Route(first, 2), numbered(1)) == [{"first": 0}]


def run_each(graphs, widths):
    for value, width in enumerate(widths):
        pixels = torch.full((1, 1, width, 3), value + 1)
        assert graphs.run(first, pixels) == {"first": value + 1}


def test_only_shapes_that_recur_are_captured_and_only_so_many(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MOST_KEPT", 2)
    replay = mock.Mock(side_effect=first)
    graphs = Graphs(lambda *_: replay)
    run_each(graphs, [1] * (RECURS - 1) + [2, 3, 4] * RECURS)
    assert [shape[2] for _, shape in graphs.kept] == [2, 3]
    replay.reset_mock()
    run_each(graphs, [1, 2, 3, 4])
    assert replay.call_count == 2


@pytest.mark.parametrize(
    "fault", [RuntimeError(), torch.OutOfMemoryError(), lambda pixels: first(0 * pixels)]
)
def test_a_capture_that_fails_or_answers_wrongly_is_the_last(fault):
    capture = mock.Mock(side_effect=[first, fault])
    graphs = Graphs(capture)
    run_each(graphs, [1, 2, 3] * 2 * RECURS)
    assert capture.call_count == 2 and not graphs.kept
