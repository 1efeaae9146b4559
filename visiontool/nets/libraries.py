"""Building the catalogue's networks: from timm, from torchvision, or the small ones."""

import logging
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import timm
import torchvision
from timm.models import FeatureListNet, PretrainedCfg
from torch import nn

from visiontool.core.errors import UserError
from visiontool.core.labels import suggestion
from visiontool.nets.backbones import IMAGENET, Cnn
from visiontool.nets.catalogue import architecture, no_weights
from visiontool.nets.hub import Published
from visiontool.nets.norms import norm_layer, replace_norms
from visiontool.nets.small import SMALL

_GOOGLENET_STAGES = {"conv3": 192, "inception3b": 480, "inception4e": 832, "inception5b": 1024}

logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that we leave out


def timm_name(name: str) -> str | None:
    known = architecture(name)
    return known.timm if known else None


def configuration(name: str) -> PretrainedCfg:
    """What timm knows of a backbone's weights. Its defaults stand for those that it lacks."""
    if not (theirs := timm_name(name)):
        return PretrainedCfg()
    if not timm.is_model(theirs):
        raise UserError(f"timm has no model {theirs}.{suggestion(theirs, timm.list_models())}")
    try:
        found = timm.get_pretrained_cfg(theirs) or PretrainedCfg()
    except RuntimeError as error:
        hint = suggestion(theirs, timm.list_pretrained())
        raise UserError(f"timm has no weights called {theirs}.{hint}") from error
    if found.fixed_input_size:
        raise UserError(f"{name} takes images of one size only, so it is not a plain CNN.")
    return found


def pretrained_weights(name: str) -> Path:
    """Its file, in a folder that is named after the revision."""
    found = configuration(name)
    if not found.hf_hub_id or found.hf_hub_filename:
        raise no_weights(name)
    source = IMAGENET if found.hf_hub_id == IMAGENET.repository else None
    advice = f"`visiontool models pull {name}` fetches it for offline use; --scratch needs none."
    return (source or Published(found.hf_hub_id, "main")).download(advice)


def build_net(cnn: Cnn, side: int, staged: bool, weights: Path | None) -> nn.Module:
    """It gives what its classifier would read or, if `staged`, a list of maps."""
    if cnn.name in SMALL:
        layers = SMALL[cnn.name](side, *filter(None, [cnn.norm]))
        return _initialised(nn.Sequential(*(x for x in layers if not isinstance(x, nn.Identity))))
    if cnn.name == "alexnet":
        return _alexnet(cnn.norm)
    net = _googlenet(staged) if cnn.name == "googlenet" else _from_timm(cnn.name, staged, weights)
    if cnn.norm and not replace_norms(net, cnn.norm) and cnn.norm != "none":
        raise UserError(f"{cnn.name} has no normalisation for --norm to replace.")
    return net


def settled_padding() -> AbstractContextManager:
    """Has timm reckon TensorFlow's padding in whole numbers, which an export can then fix.

    torch takes minutes over its own formula, and OpenVINO lacks the operators.
    """

    def same_padding(side: int, kernel: int, stride: int, dilation: int) -> int:
        return max((kernel - 1) * dilation - int((side - 1) % stride), 0)

    return mock.patch("timm.layers.padding.get_same_padding", same_padding)


def _from_timm(name: str, staged: bool, weights: Path | None) -> nn.Module:
    ending = {"features_only": True} if staged else {"num_classes": 0}
    source = {"file": str(weights)} if weights else None
    return timm.create_model(
        str(timm_name(name)), pretrained=bool(weights), pretrained_cfg_overlay=source, **ending
    )


def _alexnet(norm: str | None) -> nn.Module:
    net = torchvision.models.alexnet()
    del net.classifier[-1]
    for position, layer in reversed(list(enumerate(net.features))):
        if isinstance(layer, nn.Conv2d) and norm not in (None, "none"):
            net.features.insert(position + 1, norm_layer(norm, layer.out_channels))
    return _initialised(net)


def _googlenet(staged: bool) -> nn.Module:
    net = torchvision.models.googlenet(aux_logits=False, init_weights=False)
    net.fc = nn.Identity()
    _initialised(net)
    net.feature_info = [
        {"module": name, "num_chs": channels, "reduction": 4 * 2**depth}
        for depth, (name, channels) in enumerate(_GOOGLENET_STAGES.items())
    ]
    return FeatureListNet(net, out_indices=4) if staged else net


def _initialised(net: nn.Module) -> nn.Module:
    """torch's default shrinks the signal at each ReLU, which a net without norms cannot afford."""
    for layer in net.modules():
        if type(layer) in (nn.Conv2d, nn.Linear):  # a subclass has a start of its own
            for name, values in layer.named_parameters():
                (nn.init.zeros_ if name == "bias" else nn.init.kaiming_normal_)(values)
    return net
