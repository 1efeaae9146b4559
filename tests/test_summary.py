"""`visiontool summary`, against published figures and against gradients."""

import json

import pytest
import torch
from torch import nn
from untrained import invoke, saved, untrained

from visiontool import UserError
from visiontool.insight.layers import trace
from visiontool.nets.catalogue import CATALOGUE

WHOLE = "whole image"
# The small networks' as the docs give them, and the others' as torchvision does.
PARAMETERS = {
    "mlp": 1_606_858,
    "lenet": 62_006,
    "cnn3": 24_234,
    "cnn7": 16_930,
    "alexnet": 61_100_840,
    "googlenet": 6_624_904,
    "resnet18": 11_689_512,
    "resnet34": 21_797_672,
    "resnet50": 25_557_032,
    "resnet101": 44_549_160,
    "resnet152": 60_192_808,
    "densenet121": 7_978_856,
    "mobilenet_v3_small": 2_542_856,
    "mobilenet_v3_large": 5_483_032,
    "efficientnet_v2_s": 21_458_488,
    "convnext_tiny": 28_589_128,
}


@pytest.fixture
def no_downloads(monkeypatch):
    monkeypatch.delattr("visiontool.nets.hub.Published.download")


def summary(*arguments):
    facts = json.loads(invoke("summary", *arguments, "--json").stdout)
    return facts | {"layers": {layer.pop("name"): layer for layer in facts["layers"]}}


def fields(facts, *names):
    return [facts["layers"][name]["receptive_field"] for name in names]


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_backbone_has_its_published_parameters(name, no_downloads):
    facts = summary(name, *["--size", 64] * (not CATALOGUE[name].small))
    assert facts["parameters"] == PARAMETERS.get(name, facts["parameters"])
    assert facts["layers"]["classifier"]["receptive_field"] == WHOLE
    assert all(layer["macs"] for layer in facts["layers"].values() if "Conv2d" in layer["kind"])


def test_resnet50_has_its_published_cost(no_downloads):
    facts = json.loads(invoke("summary", "resnet50", "--json").stdout)
    assert (facts["parameters"], facts["macs"]) == (25_557_032, 4_089_184_256)
    assert facts["layers"][0] == {
        "name": "net.conv1",
        "kind": "Conv2d",
        "kernel": [7, 7],
        "stride": [2, 2],
        "padding": [3, 3],
        "output": [64, 112, 112],
        "parameters": 9_408,
        "macs": 112 * 112 * 9_408,
        "receptive_field": [7, 7],
    }


def test_alexnet_has_its_known_receptive_fields():
    names = (f"net.features.{position}" for position in (0, 3, 6, 8, 10, 12))
    assert fields(summary("alexnet"), *names) == [[n, n] for n in (11, 51, 99, 131, 163, 195)]


def test_a_shared_trunks_attention_sees_everything(no_downloads):
    facts = summary("detr-resnet50", "--size", 64)
    stages = (f"resnet.stages.{name}" for name in ("c2.2", "c3.3", "c4.5", "c5.2"))
    assert fields(facts, *stages) == [[n, n] for n in (35, 91, 267, 427)]
    attention = "encoder.layers.0.self_attn"
    assert fields(facts, f"{attention}.v_proj", attention) == [[427, 427], WHOLE]
    assert facts["layers"][attention]["macs"] == 2 * 4 * 4 * 256  # of four cells


def test_what_mixes_a_whole_map_says_so():
    assert summary("cnn7", "--norm", "batch")["parameters"] == 17_020
    for norm in "batch", "group", "instance", "frn":
        expected = [5, 5] if norm == "batch" else WHOLE
        assert fields(summary("lenet", "--norm", norm), "net.1") == [expected]
    assert fields(summary("cnn3"), "net.6", "net.7") == [[18, 18], WHOLE]
    gated = summary("mobilenet_v3_small", "--size", 64)
    block = "net.blocks.0.0"
    assert fields(gated, f"{block}.conv_dw", f"{block}.conv_pw") == [[7, 7], WHOLE]


class Tangle(nn.Module):
    """Branches that are off centre, dilated, padded by hand, and go down and up again."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 2, (1, 3), 2, (0, 1))
        self.skip = nn.AvgPool2d(2)
        self.wide = nn.Conv2d(5, 2, 3, 2, dilation=2)
        self.point = nn.Linear(2, 2)
        self.up = nn.ConvTranspose2d(2, 2, 2, 2)
        self.smooth = nn.ConvTranspose2d(7, 2, 4, 2, 1)
        self.last = nn.Conv2d(2, 2, (3, 5), padding=(1, 2))

    def forward(self, pixels):
        x = pixels.permute(0, 3, 1, 2)
        x = torch.cat([self.down(x), self.skip(x)], 1)
        y = self.wide(nn.functional.pad(x, (0, 3, 3, 0)))
        y = self.point(y.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return self.last(self.smooth(torch.cat([x, self.up(y)], 1)))


def test_receptive_fields_are_where_the_gradient_reaches():
    torch.manual_seed(0)
    net, pixels, outputs = Tangle(), torch.ones(1, 64, 64, 3, requires_grad=True), {}
    layers = {layer.path: layer for layer in trace(net, pixels)}
    for name, module in net.named_children():
        module.register_forward_hook(lambda _, __, x, name=name: outputs.update({name: x}))
    net(pixels)
    outputs["point"] = outputs["point"].permute(0, 3, 1, 2)
    for name, maps in outputs.items():
        sizes = []
        for cell in range(maps.shape[2] // 2 - 2, maps.shape[2] // 2 + 2):
            [slopes] = torch.autograd.grad(maps[0, 0, cell, cell], pixels, retain_graph=True)
            reached = slopes[0].any(2).nonzero()
            sizes.append(reached.amax(0) - reached.amin(0) + 1)
        assert layers[name].field.size == tuple(torch.stack(sizes).amax(0).tolist()), name


def test_a_trained_model_is_counted_whole_and_printed(tmp_path):
    card, parts = untrained("resnet18", "segment")
    path = saved(tmp_path / "[bold]mine.safetensors", model=(card, parts))
    table = invoke("summary", path, "--size", 96).stdout.splitlines()
    total = sum(weight.numel() for weight in parts.parameters())
    assert table[-1].startswith(f"{path} at 96x96: {total:,} parameters")
    assert table[2].split() == "net.conv1 Conv2d 7 2 3 64x48x48 9,408 21,676,032 7".split()  # noqa: SIM905


def test_shipped_models_show_the_part_of_the_trunk_that_they_run():
    assert summary("imagenet", "--size", 64)["parameters"] == 25_557_032 - 26_560
    pose, detect = summary("coco-pose"), summary("coco-detect", "--size", 64)
    assert pose["input"] == [256, 160] and pose["layers"]["head.heat"]["output"] == [17, 64, 40]
    assert "encoder.layers.5" in detect["layers"].keys() - pose["layers"].keys()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("resnet19", "Did you mean"),
        ("timm/resnet19", "timm has no model"),
        ("googlenet --size 8", "another --size"),
        ("mlp --size 2048", "512 at most"),
        ("imagenet --norm group", "leave out --norm"),
    ],
)
def test_wrong_calls(arguments, advice):
    with pytest.raises(UserError, match=advice):
        invoke("summary", *arguments.split())
