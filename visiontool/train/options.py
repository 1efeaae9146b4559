"""What a user can say about a training run. None stands for the task's own default."""

from dataclasses import dataclass, field

from visiontool.core.errors import UserError
from visiontool.nets.backbones import BACKBONES, check_name
from visiontool.nets.catalogue import architecture, no_weights

SMALL_SIDE = 64  # pixels: images up to this are small, and under it a net's last map is one cell


@dataclass(frozen=True)
class Options:
    start: str | None = None  # the model whose head to start from, or "none"
    detector: str | None = None  # what finds the objects to crop
    backbone: str | None = None
    unfreeze: bool = False
    # Of the change that an unfrozen trunk learns. Checkpoints from before it hold no such word.
    rank: int | None = field(default=None, repr=False)
    size: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    rate: float | None = None
    views: int | None = None
    flip: bool = True
    seed: int = 0
    seconds: float | None = None
    cache_gb: float = 20.0
    device: str = "auto"
    sigmas: tuple[float, ...] | None = None
    scratch: bool = False
    norm: str | None = None
    threshold: float | None = None

    @property
    def trunk_learns(self) -> bool:
        return self.unfreeze or self.scratch

    def check(self, task: str) -> None:
        """Refuse what is wrong whatever the data."""
        name, known = self.backbone, architecture(self.backbone or "")
        if name:
            check_name(name)
        if self.scratch and name in BACKBONES:
            raise UserError(f"{name} names pretrained weights. With --scratch, use resnet50.")
        if self.scratch and self.start not in (None, "none"):
            raise UserError("Give --scratch or --start, not both.")
        if name and known and not known.timm and not self.scratch:
            raise no_weights(name)
        if self.rank and (not self.unfreeze or self.scratch or name not in (None, *BACKBONES)):
            raise UserError("--rank needs --unfreeze, and one of the two shared ResNets.")
        if self.norm and not self.scratch:
            raise UserError("--norm needs --scratch: pretrained weights suit only their own.")
        if name == "mlp" and self.norm not in (None, "none"):
            raise UserError("mlp has no feature maps for --norm to normalise.")
        takes_small = (known or self.scratch) and task in ("classify", "tag")
        if self.size and self.size < SMALL_SIDE and not takes_small:
            raise UserError(f"To train this, --size must be at least {SMALL_SIDE}.")
