"""Measuring a trunk on photos: activation ranges for int8, and the projections of its maps."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from visiontool.nets.projected import ProjectedTrunk
from visiontool.nets.quantise import Quantiser
from visiontool.nets.transformer import tokens


@torch.no_grad()
def measure_ranges(trunk: ProjectedTrunk, photos: Sequence[Tensor], levels: list[str]) -> None:
    """Set each quantiser's peak and mean from batches of one photo."""
    seen: dict[Quantiser, list[Tensor]] = {
        place: [] for place in trunk.modules() if isinstance(place, Quantiser)
    }

    def note(rows: list[Tensor], _: nn.Module, inputs: tuple[Tensor]) -> None:
        cells = (tokens(inputs[0]) if inputs[0].ndim == 4 else inputs[0])[0]
        rows.append(torch.stack([cells.abs().amax(0), cells.mean(0)]))

    hooks = [place.register_forward_pre_hook(partial(note, rows)) for place, rows in seen.items()]
    for pixels in photos:
        trunk(pixels, levels)
    for hook in hooks:
        hook.remove()
    for place, rows in seen.items():
        peaks, means = torch.stack(rows).unbind(1)
        place.peak, place.mean = peaks.amax(0), means.mean(0)


@torch.no_grad()
def fit_projections(
    trunk: ProjectedTrunk, photos: Sequence[Tensor], cells_a_photo: int = 300
) -> None:
    """Project each map onto its first principal components, scaled to unit variance."""
    seen: dict[str, list[Tensor]] = {name: [] for name in trunk.projections}
    for pixels in photos if seen else ():
        for name, maps in trunk.unprojected(pixels, list(seen)).items():
            cells = tokens(maps)[0]
            seen[name].append(cells[torch.randperm(len(cells))[:cells_a_photo]])
    for name, layer in trunk.projections.items():
        assert isinstance(layer, nn.Conv2d)
        cells = torch.cat(seen[name])
        variances, axes = (x.flip(-1) for x in torch.linalg.eigh(cells.T.cov().double()))
        floor = 0.02 * variances.mean() + 1e-12  # keeps the faintest components from being noise
        weight = (axes / (variances + floor).sqrt()).T[: layer.out_channels].float()
        layer.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ cells.mean(0)})
