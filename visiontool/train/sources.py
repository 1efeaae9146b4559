"""The choice of where a head's input comes from."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import torch

from visiontool.engines import open_engine
from visiontool.engines.network import Network
from visiontool.nets.backbones import Cnn, backbone_of
from visiontool.tasks.head import Example
from visiontool.train import team
from visiontool.train.design import Design
from visiontool.train.examples import Viewer
from visiontool.train.features import CachedFeatures, FeatureSource, LiveFeatures, bytes_of
from visiontool.train.gpu_features import GpuFeatures
from visiontool.train.journal import Journal
from visiontool.train.looks import Renderer
from visiontool.train.memory import HeldImages, fits_in_memory
from visiontool.train.options import Options


@contextmanager
def open_source(
    plan: Design,
    viewer: Viewer,
    examples: list[Example],
    epochs: int,
    options: Options,
    journal: Journal,
) -> Iterator[tuple[FeatureSource, int]]:
    """With it comes how many views of each subject the epochs go round."""
    levels, device = tuple(plan.card.maps), torch.device(options.device)
    learning, on_gpu = plan.trunk if options.trunk_learns else None, device.type == "cuda"
    if learning and plan.card.whole and fits_in_memory(viewer):
        yield HeldImages(learning, viewer, device), 1
        return
    with closing(Renderer(on_gpu)) as renderer:
        if learning:
            yield LiveFeatures(learning, levels, renderer, device), epochs
            return
        backbone = backbone_of(plan.card)
        if plan.trunk and isinstance(backbone, Cnn):
            backbone = replace(backbone, state=journal.keep_trunk(plan.trunk))
        network = Network(backbone, levels=levels, lender=plan.lender)
        source = (
            GpuFeatures(network, renderer, device, options.cache_gb)
            if on_gpu
            else CachedFeatures(open_engine(options.device), network, options.cache_gb)
        )
        fitting = source.limit // sum(bytes_of(network, x) for x in examples + viewer.validation())
        yield source, team.agreed(options.views or max(1, min(plan.recipe.views, fitting, epochs)))
