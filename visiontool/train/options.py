"""What a user can say about a training run. None stands for the task's own default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    start: str | None = None  # the model whose head to start from, or "none"
    detector: str | None = None  # what finds the objects to crop
    backbone: str | None = None
    unfreeze: bool = False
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
