"""`train --backbone`: every name, each norm, and what is refused."""

import os
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from test_train import train
from toy_sets import write_toys

from visiontool import Predictor, UserError
from visiontool.core.images import read_picture
from visiontool.core.models import load_model, save_model
from visiontool.datasets import read_dataset
from visiontool.engines import open_engine
from visiontool.engines.graph import Graph
from visiontool.engines.half import FINITE, Half
from visiontool.engines.network import Network
from visiontool.nets import libraries
from visiontool.nets.backbones import Cnn, backbone_of
from visiontool.nets.catalogue import CATALOGUE
from visiontool.nets.cnn import CnnTrunk
from visiontool.nets.libraries import pretrained_weights
from visiontool.tasks import TASKS
from visiontool.train.design import design
from visiontool.train.options import Options

NORMS = "batch", "group", "layer", "instance", "frn", "none"
# With a classifier of 10 classes.
PARAMETERS = {
    "mlp": 1_606_858,
    "lenet": 62_006,
    "cnn3": 24_234,
    "cnn7": 16_930,
    "resnet50": 25_557_032 - 990 * 2049,
}


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    return write_toys(tmp_path_factory.mktemp("toys"))


@pytest.fixture(scope="module")
def pixels(toys):
    """Four unlike images of 32 pixels."""
    pictures = (read_picture(toys / "images" / f"{i}.png") for i in range(4))
    return torch.tensor(np.stack([picture.pixels[::4, ::5] for picture in pictures]))


def untrained(toys, name, task="classify", norm=None):
    dataset = read_dataset(toys / ("kinds" if task == "classify" else "objects.json"), task)
    plan = design(TASKS[task], name, dataset, Options(size=32, scratch=True, norm=norm))
    card = replace(plan.card, labels=list("abcdefghij"))
    return card, torch.nn.ModuleDict({"trunk": plan.trunk, "head": TASKS[task].head(card)})


def parameters(model):
    return sum(weight.numel() for weight in model.parameters())


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_backbone_learns_throughout_and_runs_alike_on_both_engines(
    toys, pixels, tmp_path, name
):
    card, model = untrained(toys, name)
    assert parameters(model) == PARAMETERS.get(name, parameters(model))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # this one batch sets its statistics
            torch.nn.init.constant_(layer.weight, 0.5)  # or a residual branch would start shut
    pooled = model.train().trunk(pixels, card.maps)["pooled"]
    spread = pooled.detach().flatten(1).norm(dim=1).mean()
    torch.nn.init.normal_(model.head.classifier.weight, std=1 / spread)
    model.head.logits({"pooled": pooled}).logsumexp(1).sum().backward()
    assert not [k for k, x in model.named_parameters() if x.requires_grad and x.grad is None]

    tensors = {key: x.numpy() for key, x in model.state_dict().items()}
    save_model(path := tmp_path / "m.safetensors", {"model": (card, tensors)})
    fast, exact = (
        Predictor(models=[path], device="cpu", precision=precision, top=10)(pixels[0].numpy())
        for precision in ("int8", "fp32")
    )
    path.unlink()  # they come to a gigabyte
    scores = {found.label: found.score for found in exact["classify"]}
    assert len(set(scores.values())) > 5
    assert {found.label: found.score for found in fast["classify"]} == pytest.approx(
        scores, abs=2e-3
    )


class Branching(torch.nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) if images.shape[2] > 200 else images.amax((2, 3))


@pytest.mark.parametrize(
    ("name", "on_torch"), [("timm/tf_mobilenetv3_small_minimal_100", False), ("alexnet", True)]
)
def test_tensorflows_padding_and_a_branch_are_right_at_any_size(
    tmp_path, monkeypatch, capsys, name, on_torch
):
    monkeypatch.setattr(libraries, "_alexnet", lambda _: Branching())
    torch.manual_seed(0)
    trunk, state = CnnTrunk(Cnn(name)).eval(), tmp_path / "trunk.safetensors"
    save_file(trunk.state_dict(), state)
    runner = open_engine("cpu").load(Network(Cnn(name, state=state), levels=("pooled",)))
    assert ("so torch does" in capsys.readouterr().err) == on_torch
    for shape in (32, 96), (224, 160):
        image = torch.randint(256, (1, *shape, 3), dtype=torch.uint8)
        exact = trunk(image, ["pooled"])["pooled"].detach().flatten().numpy()
        [answer] = runner(image.numpy())
        assert np.abs(answer["pooled"].ravel() - exact).max() < 1e-3 * np.abs(exact).max()


def test_the_hub_names_are_ones_that_timm_has_weights_for():
    for known in CATALOGUE.values():
        if known.timm:
            assert timm.get_pretrained_cfg(known.timm).hf_hub_id == f"timm/{known.timm}"


@pytest.mark.parametrize("name", ["googlenet", "mobilenet_v3_small", "timm/convnext_atto"])
def test_stages_line_up_with_the_image(toys, name):
    card, model = untrained(toys, name, "segment")
    maps = model.trunk(torch.zeros(1, 64, 96, 3), card.maps)
    assert [x.shape[2:] for x in maps.values()] == [(16, 24), (8, 12), (4, 6), (2, 3)]
    assert model.head.embed(maps).shape[2:] == (16, 24)


@pytest.mark.parametrize("name", ["cnn7", "mobilenet_v3_small", "timm/test_convnext"])
def test_each_norm_takes_the_place_of_the_usual_one(pixels, name):
    outputs = []
    for norm in NORMS:
        torch.manual_seed(0)
        trunk = CnnTrunk(Cnn(name, side=32, norm=norm))
        together, apart = (trunk(x, ["pooled"])["pooled"][0].detach() for x in (pixels, pixels[:2]))
        assert torch.allclose(together, apart, atol=1e-4) == (norm != "batch")
        assert not any(torch.equal(together, other) for other in outputs)
        outputs.append(together)


def test_batch_norm_adds_ninety_parameters_to_cnn7(toys):
    assert parameters(untrained(toys, "cnn7", norm="batch")[1]) == 17_020


def test_a_pretrained_detector_holds_its_trunk_and_needs_no_network(cli, toys, tmp_path):
    options = "--backbone", "resnet18", "--size", 128, "--epochs", 12, "--views", 3
    model, result = train("detect", toys / "objects.json", tmp_path / "m.safetensors", *options)
    assert model.card.training["validation"]["AP50"] >= 0.8
    assert "resnet18 in fp32" in result.stderr
    assert not list(tmp_path.glob("m.run/*.safetensors"))
    published = load_file(pretrained_weights("resnet18"))["layer4.1.conv2.weight"]
    assert np.array_equal(model.tensors("trunk")["net.layer4.1.conv2.weight"], published.half())

    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
    photo = toys / "images" / "1.png"
    outcome = cli(
        "detect", photo, "--model", model.path, "--device", "cpu", env=os.environ | offline
    )
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert "openvino" in imported and not {"torch", "timm"} & imported
    [exact, *_] = Predictor(models=[model.path], device="cpu", precision="fp32")(photo)["detect"]
    assert outcome.records[0]["detect"][0]["box"] == pytest.approx(exact.box, abs=3)

    half = Half(Graph(Network(backbone_of(model.card), (model,))))
    assert half(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))[FINITE].all()


def test_an_unfrozen_backbone_changes_its_weights_but_not_its_statistics(toys, tmp_path):
    options = "--backbone", "timm/resnet18.a1_in1k", "--unfreeze", "--size", 64, "--epochs", 4
    model, _ = train("classify", toys / "kinds", tmp_path / "m.safetensors", *options)
    assert model.card.training["validation"]["top1"] >= 0.85
    own, published = model.tensors("trunk"), load_file(pretrained_weights("resnet18"))
    assert not np.array_equal(own["net.conv1.weight"], published["conv1.weight"].half())
    assert np.array_equal(own["net.bn1.running_var"], published["bn1.running_var"])


def test_a_failed_download_is_an_error(toys, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"Cannot download timm/resnet34\.a1_in1k.*--scratch"):
        train("classify", toys / "kinds", tmp_path / "m", "--backbone", "resnet34")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("task", "options", "complaint"),
    [
        ("classify", "--backbone resnet19", "Did you mean"),
        ("classify", "--backbone timm/resnet19", "timm has no model"),
        ("classify", "--backbone timm/resnet18.nothing", "timm has no weights"),
        ("classify", "--backbone timm/hf-hub:someone/else", "no backbone called"),
        ("classify", "--backbone timm/vit_tiny_patch16_224", "not a plain CNN"),
        ("classify", "--backbone alexnet", "no pretrained weights.*--scratch"),
        ("classify", "--backbone timm/efficientnetv2_s", "no pretrained weights.*--scratch"),
        ("classify", "--backbone resnet18 --norm group", "--norm needs --scratch"),
        ("classify", "--backbone mlp --scratch --norm batch", "no feature maps"),
        ("classify", "--backbone detr-resnet50 --scratch", "use resnet50"),
        ("classify", "--size 32", "at least 64"),
        ("detect", "--backbone lenet --scratch", "detect needs feature maps"),
        ("pose", "--backbone imagenet-resnet50", "pose needs feature maps"),
        ("detect", "--backbone timm/convmixer_768_32 --scratch", "lacks the maps"),
    ],
)
def test_what_cannot_work_is_refused(toys, tmp_path, task, options, complaint):
    data = toys / ("kinds" if task == "classify" else "objects.json")
    with pytest.raises(UserError, match=complaint):
        train(task, data, tmp_path / "m.safetensors", *options.split())


def test_a_model_of_an_unknown_backbone_is_refused(toys, pixels, tmp_path):
    card, _ = untrained(toys, "lenet")
    path = tmp_path / "m.safetensors"
    save_model(path, {"model": (replace(card, backbone="timm/local-dir:here"), {})})
    with pytest.raises(UserError, match="this version lacks"):
        Predictor(models=[load_model(path).path], device="cpu")(pixels[0].numpy())
