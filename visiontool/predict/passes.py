"""One run of a trunk and its heads: over an image, or over the objects in it."""

from collections import defaultdict
from dataclasses import replace

from visiontool.core.geometry import View
from visiontool.core.images import Picture
from visiontool.core.models import Model
from visiontool.core.records import Box, Finding
from visiontool.engines.network import Engine, Network
from visiontool.nets.backbones import backbone_of
from visiontool.tasks import TASKS, frame_of
from visiontool.tasks.task import Outputs, Query


class Pass:
    """Models that share one view of an image, and one run of a trunk."""

    def __init__(self, engine: Engine, models: list[Model], size: int) -> None:
        self.models, self.size = models, size
        self.frame = frame_of(models[0].card)
        wide, tall = (self.frame(region, size) for region in ((0, 0, 9, 1), (0, 0, 1, 9)))
        alike = (wide.height, wide.width) == (tall.height, tall.width)
        shape = (wide.height, wide.width) if alike else None
        self.runner = engine.load(Network(backbone_of(models[0].card), tuple(models), shape=shape))

    def __call__(
        self, picture: Picture, regions: list[Box]
    ) -> list[tuple[View, dict[str, Outputs]]]:
        """For each region, its view and the outputs of each model, by digest."""
        views = [self.frame(region, self.size) for region in regions]
        answers = self.runner([view.render(picture) for view in views])
        return [(view, self._by_model(x)) for view, x in zip(views, answers, strict=True)]

    def _by_model(self, answer: Outputs) -> dict[str, Outputs]:
        outputs: dict[str, Outputs] = defaultdict(dict)
        for key, array in answer.items():
            position, _, name = key.partition(".")
            outputs[self.models[int(position)].digest][name] = array
        return outputs


class Cropper:
    """Runs a model on a crop of each object."""

    def __init__(self, engine: Engine, model: Model) -> None:
        self.model, self._pass = model, Pass(engine, [model], model.card.size)

    def __call__(self, picture: Picture, subjects: list[Finding], query: Query) -> list[Finding]:
        """Each subject's index is among the labels of the query's card."""
        read = TASKS[self.model.card.task].read
        crops = self._pass(picture, [subject.box for subject in subjects if subject.box])
        return [
            finding
            for subject, (view, outputs) in zip(subjects, crops, strict=True)
            for finding in read(
                outputs[self.model.digest], replace(query, view=view, subject=subject)
            )
        ]
