"""What a run leaves beside its model: checkpoints, a log of metrics, and their curves."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import Optimizer

from visiontool.core.errors import UserError
from visiontool.core.files import atomic
from visiontool.nets.state import under
from visiontool.outputs.pages.chart import line_chart
from visiontool.train import team


@dataclass
class Progress:
    """How far one head's training has come."""

    fingerprint: str  # of the data and options
    done: float = 0.0  # the share of the schedule
    seconds: float = 0.0
    best_figure: float = -1.0
    best_epoch: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)  # a row of the log each
    # The card's, when the run began:
    crop: dict[str, float] = field(default_factory=dict)
    tuned_trunk: bool = False


class Journal:
    """The files of one head's training. A run has several where it tries or needs several heads."""

    def __init__(self, folder: Path, name: str) -> None:
        self.checkpoint = folder / f"{name}.checkpoint.safetensors"
        self.log, self.curves = folder / f"{name}.metrics.jsonl", folder / f"{name}.curves.svg"
        self.trunk = folder / f"{name}.trunk.safetensors"

    def keep_trunk(self, trunk: nn.Module) -> Path:
        """File a frozen trunk, or take up the one that the checkpoint's head has learned from.

        Its projections could come out with other signs on another processor.
        """
        if team.agreed(not (self.checkpoint.exists() and self.trunk.exists())):
            content = team.agreed(save({k: x.contiguous() for k, x in trunk.state_dict().items()}))
            with atomic(self.trunk) as scratch:
                scratch.write_bytes(content)
        trunk.load_state_dict(load_file(self.trunk))
        return self.trunk

    def save(
        self,
        progress: Progress,
        model: nn.Module,
        best: dict[str, Tensor],
        steppers: list[Optimizer],
    ) -> None:
        groups = {"model": model.state_dict(), "best": best}
        for i, optimiser in enumerate(steppers):
            groups |= {f"optimiser.{i}.{p}": x for p, x in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}.{name}": tensor.contiguous()
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        files = {
            self.checkpoint: save(tensors, {"progress": json.dumps(asdict(progress))}),
            self.log: "".join(json.dumps(row) + "\n" for row in progress.epochs).encode(),
            self.curves: _chart(progress.epochs).encode(),
        }
        for path, content in files.items():
            with atomic(path) as scratch:
                scratch.write_bytes(content)

    def progress(self) -> Progress | None:
        """That of the checkpoint, if there is one."""
        if not self.checkpoint.exists():
            return None
        try:
            with safe_open(self.checkpoint, "pt") as file:
                return Progress(**json.loads(file.metadata()["progress"]))
        except SafetensorError as error:
            raise UserError(f"{self.checkpoint} is damaged: use --overwrite.") from error

    def restore(
        self, fingerprint: str, model: nn.Module, steppers: list[Optimizer]
    ) -> tuple[Progress, dict[str, Tensor]]:
        """Take up the checkpoint, if there is one. Returns the best state so far too."""
        if not (progress := self.progress()):
            return Progress(fingerprint), {}
        if progress.fingerprint != fingerprint:
            raise UserError(
                f"{self.checkpoint} is of other data or options. "
                "Repeat the first command with --resume, or start again with --overwrite."
            )
        tensors = {name: x.clone() for name, x in load_file(self.checkpoint).items()}
        model.load_state_dict(under("model.", tensors))
        for i, optimiser in enumerate(steppers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in under(f"optimiser.{i}.", tensors).items():
                parameter, name = key.split(".")
                state[int(parameter)][name] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return progress, under("best.", tensors)


def _chart(rows: list[dict[str, Any]]) -> str:
    series = defaultdict(list)
    for row in rows:
        for name, value in row["losses"].items():
            series[f"{name} loss"].append(
                (row["epoch"], value / (rows[0]["losses"].get(name) or 1))
            )
        for name, value in list(row.get("validation", {}).items())[:2]:
            series[name].append((row["epoch"], value))
    return line_chart(series, "epoch", "validation figure; loss as a share of the first epoch's")
