"""The processes that torchrun starts for one run. A lone process is a team of one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

PATIENCE = timedelta(hours=12)  # the others wait while one computes features or validates


@contextmanager
def joined(device: str) -> Iterator[None]:
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device != "cpu":
        torch.cuda.set_device(device)
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def leads() -> bool:
    """The first process alone validates, and writes the run's files."""
    return rank() == 0


def share[Item](items: list[Item]) -> list[Item]:
    return items[rank() :: size()]


def gathered[Item](own: Item) -> list[Item]:
    """Every process's, the leader's first. All must call it."""
    everyone = [own] * size()
    if size() > 1:
        distributed.all_gather_object(everyone, own)
    return everyone


def agreed[Item](own: Item) -> Item:
    """The leader's, of something that clocks, disks or rounding could make differ."""
    return gathered(own)[0]


class Learner(nn.ModuleDict):
    """All that learns. Losses are computed through it, since DDP watches only `forward`."""

    def forward[Item](self, losses: Callable[[], Item]) -> Item:
        return losses()


def averaging(model: Learner) -> nn.Module:
    """The model, with its gradients averaged over the team."""
    return DistributedDataParallel(model) if size() > 1 else model
