"""torchvision's models with random weights, set up to do the work that trained ones would."""

from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.resnet import Bottleneck

SIZE, OBJECTS, PEOPLE = 640, 7, 3
BARE = {"weights": None, "weights_backbone": None}
SIZED = BARE | {"min_size": SIZE, "max_size": SIZE}


def tamed(network: nn.Module) -> nn.Module:
    """Untrained, the signal grows with each block, until every anchor is a sure detection."""
    for block in network.modules():
        if isinstance(block, Bottleneck):
            nn.init.constant_(block.bn3.weight, 0.1)
    return network.eval()


def retinanet() -> nn.Module:
    """One class of one anchor a cell passes the threshold, and 100 boxes go to suppression."""
    network = detection.retinanet_resnet50_fpn(
        **SIZED, topk_candidates=20, detections_per_img=OBJECTS
    )
    network.head.classification_head.cls_logits.bias.data[1] = 0
    return tamed(network)


def keypoint_rcnn() -> nn.Module:
    found = {"box_score_thresh": 0, "box_detections_per_img": PEOPLE}
    return tamed(detection.keypointrcnn_resnet50_fpn(**SIZED, **found))


def rows(**columns: Tensor) -> list[dict]:
    """A finding a row, for JSON."""
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]
