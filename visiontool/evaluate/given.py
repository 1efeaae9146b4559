"""Running a model that crops objects on a data set's own boxes, in place of its detector's."""

from dataclasses import replace

from visiontool.core.geometry import View
from visiontool.core.images import read_picture
from visiontool.core.models import Model
from visiontool.core.records import Finding
from visiontool.datasets.samples import Sample, Shape
from visiontool.engines import open_engine
from visiontool.engines.network import describe
from visiontool.predict.analyzer import DECODED_SIDE, Settings
from visiontool.predict.passes import Cropper
from visiontool.tasks.task import Query


class GivenBoxes:
    """Its findings have the data set's `classes`, whatever the model's own are."""

    def __init__(self, model: Model, classes: list[str], settings: Settings) -> None:
        engine = open_engine(settings.device, settings.precision, settings.batch_size)
        self.workers, self.description = engine.workers, describe(engine, [model])
        self._cropper, self._card = Cropper(engine, model), replace(model.card, labels=classes)

    def __call__(self, sample: Sample, shapes: list[Shape]) -> list[Finding]:
        size = sample.width, sample.height
        subjects = [Finding("", shape.label, 1.0, shape.box) for shape in shapes]
        query = Query(self._card, View((0, 0, *size), *size), *size, threshold=0)
        return self._cropper(read_picture(sample.path, DECODED_SIDE), subjects, query)
