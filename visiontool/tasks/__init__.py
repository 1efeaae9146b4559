"""The task table. A task is a folder: its head, training, results and metric."""

from visiontool.core.geometry import View
from visiontool.tasks.detect.results import read_boxes
from visiontool.tasks.pose.results import read_skeleton
from visiontool.tasks.segment.results import read_masks
from visiontool.tasks.task import Task, read_labels

TASKS = {
    task.name: task
    for task in (
        Task("classify", "imagenet", read_labels, 0.0, View.of_centre, default_top=5),
        Task("tag", "coco-tag", read_labels, 0.0),
        Task("detect", "coco-detect", read_boxes, 0.01),
        Task("segment", "coco-segment", read_masks, None),
        Task("pose", "coco-pose", read_skeleton, 0.3, View.of_object, on_objects=True),
    )
}
