"""The task table. A task is a folder: its head, training, results and metric."""

from operator import attrgetter

from visiontool.core.geometry import Crop, View
from visiontool.core.models import Card, command_of
from visiontool.tasks.detect.results import read_boxes
from visiontool.tasks.instances.results import read_instance
from visiontool.tasks.pose.results import read_skeleton
from visiontool.tasks.segment.results import read_masks
from visiontool.tasks.task import Frame, Task, read_labels

_OUTLINED, _POSED = attrgetter("is_outlined"), attrgetter("is_posed")

TASKS = {
    task.name: task
    for task in (
        Task("classify", "imagenet", read_labels, 0.0, View.of_centre, default_top=5),
        Task("tag", "coco-tag", read_labels, 0.0),
        Task("detect", "coco-detect", read_boxes, 0.01),
        Task("segment", "coco-segment", read_masks, None),
        Task("instances", "coco-instances", read_instance, 0.1, View.of_box, is_subject=_OUTLINED),
        Task(
            "pose",
            "coco-pose",
            read_skeleton,
            0.3,
            Crop(),
            is_subject=_POSED,
            rescores=True,
        ),
    )
}
COMMANDS = [name for name in TASKS if command_of(name) == name]


def frame_of(card: Card) -> Frame:
    if card.crop:
        return Crop(**card.crop)
    return View.of_whole if card.whole else TASKS[card.task].frame


def task_of(command: str, instances: bool = False) -> Task:
    return TASKS["instances" if instances and command == command_of("instances") else command]
