"""The backbones: two that models share, and the CNNs that a model holds itself. No torch here."""

from dataclasses import dataclass, field
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.labels import suggestion
from visiontool.core.models import WEIGHTS, Card
from visiontool.nets.catalogue import CATALOGUE, architecture
from visiontool.nets.hub import Published

# The maps that are not here have one size, whatever the image's.
STRIDES = {"c2": 4, "c3": 8, "c4": 16, "c5": 32, "encoder": 32, "wide4": 16, "wide5": 32}
# Projected maps have unit variance and stop at this value, so that a byte can hold each number.
FEATURE_LIMIT = 8.0
STAGE_WIDTHS = {"c2": 24, "c3": 128, "c4": 256, "c5": 512}  # after their projection
POOLED_CHANNELS = 2048
# These have their meaning only while the trunk stays as it was published.
FROZEN_MAPS = {"objects": 4 + 80, "wide4": 1024, "wide5": 2048}


@dataclass(frozen=True, eq=False)
class Backbone(Published):
    """A ResNet-50 that many heads share, with an int8 form. `Trunk` runs it."""

    name: str
    projected: dict[str, int]  # the channels of each feature map, after its projection

    @property
    def maps(self) -> dict[str, int]:
        """The channels of all that heads can read."""
        return (
            self.projected | {"pooled": POOLED_CHANNELS} | (FROZEN_MAPS if self.projected else {})
        )

    @property
    def calibration(self) -> Path:
        """Its int8 ranges, and what heads depend on and so never changes: its maps' scaling."""
        return WEIGHTS / "trunks" / f"{self.name}.safetensors"

    @property
    def identity(self) -> bytes:
        """Changes with anything that its maps depend on."""
        return self.calibration.read_bytes()


@dataclass(frozen=True, eq=False)
class Cnn:
    """Any architecture of the catalogue, set up for one head. `CnnTrunk` runs it."""

    name: str
    maps: dict[str, int] = field(default_factory=dict)  # the stages to project; none: "pooled"
    side: int | None = None  # of the one square that it takes, if it does not take any size
    norm: str | None = None  # in place of the architecture's own
    state: Path | None = None  # its tensors, until a model holds them

    @property
    def identity(self) -> bytes:
        settings = repr((self.name, self.maps, self.side, self.norm)).encode()
        return settings + (self.state.read_bytes() if self.state else b"")

    def download(self) -> None:
        """There is nothing to fetch: a model holds the whole of such a trunk."""


DETR = Backbone(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "detr-resnet50",
    STAGE_WIDTHS | {"encoder": 256},
)
IMAGENET = Backbone(
    "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", "imagenet-resnet50", {}
)
BACKBONES = {backbone.name: backbone for backbone in (DETR, IMAGENET)}


def check_name(name: str) -> None:
    if name not in BACKBONES and not architecture(name):
        raise UserError(
            f"There is no backbone called {name}.{suggestion(name, [*CATALOGUE, *BACKBONES])} "
            "`visiontool models backbones` lists them; any other of timm's is timm/NAME."
        )


def backbone_of(card: Card) -> Backbone | Cnn:
    side = card.size if card.whole else None
    return BACKBONES.get(card.backbone) or Cnn(card.backbone, card.maps, side, card.norm)


def has_backbone(card: Card) -> bool:
    """Whether this version can build it."""
    if shared := BACKBONES.get(card.backbone):
        return shared.revision == card.revision
    return card.tuned_trunk and architecture(card.backbone) is not None
