"""The images with the worst mistakes, as HTML: the prediction drawn beside the truth."""

import heapq
from dataclasses import replace

import numpy as np

from visiontool.core.errors import ImageError
from visiontool.core.images import Picture, read_picture
from visiontool.core.records import Finding
from visiontool.datasets.findings import card_of, findings_of
from visiontool.evaluate.runner import Trial
from visiontool.outputs.draw import draw
from visiontool.outputs.pages.page import data_uri, escape, shrunk
from visiontool.tasks.scoring import Scores, class_indices

_MOST_IMAGES = 18
_SIDE = 640


def worst_mistakes(trial: Trial, scores: Scores) -> str:
    wrong = (index for index, error in enumerate(scores.errors) if error)
    worst = heapq.nlargest(_MOST_IMAGES, wrong, key=scores.errors.__getitem__)
    figures = "".join(_figure(trial, scores, index) for index in worst)
    return f'<div class="mistakes">{figures}</div>' if worst else '<p class="muted">None.</p>'


def _figure(trial: Trial, scores: Scores, index: int) -> str:
    sample, error = trial.dataset.samples[index], scores.errors[index]
    truth = findings_of(trial.dataset, sample, trial.task)
    said = _as_scored(trial, trial.predictions[index], scores.threshold)
    try:
        picture = shrunk(read_picture(sample.path, _SIDE), _SIDE, _SIDE)
    except ImageError as problem:
        panes = f'<p class="bad">{escape(str(problem))}</p>'
    else:
        if trial.task in ("classify", "tag"):
            panes = _image(picture.pixels, "The image") + _label_lists(truth, said)
        else:
            panes = _drawn(trial, picture, truth, "Truth")
            panes += _drawn(trial, picture, said, "Predicted")
    measures = {"objects": f"{error:.0f} missed or false", "pixels": f"{error:.1%} of pixels wrong"}
    caption = f'{escape(str(sample.path))} <b class="bad">{measures.get(scores.unit, "")}</b>'
    return f'<figure class="card">{panes}<figcaption>{caption}</figcaption></figure>'


def _as_scored(trial: Trial, findings: list[Finding], threshold: float | None) -> list[Finding]:
    """The findings that the confusion counts, under the data set's names so that colours agree."""
    classes = trial.dataset.classes
    indices = class_indices([findings], classes)
    kept = []
    for finding in sorted(findings, key=lambda finding: -finding.score):
        if (index := indices.get(finding.label)) is None:
            kept += [finding] if trial.task == "classify" else []
        elif threshold is None or finding.score >= threshold:
            kept.append(replace(finding, label=classes[index], index=index))
    return kept[:5] if trial.task == "classify" else kept


def _drawn(trial: Trial, picture: Picture, findings: list[Finding], title: str) -> str:
    card = card_of(trial.dataset, trial.keypoint_threshold)
    pixels = draw(picture, {trial.task: findings}, {trial.task: card})
    return f"<div><h3>{title}</h3>{_image(pixels, title)}</div>"


def _image(pixels: np.ndarray, description: str) -> str:
    return f'<img src="{data_uri(pixels)}" alt="{description}">'


def _label_lists(truth: list[Finding], said: list[Finding]) -> str:
    agreed = {finding.label for finding in truth} & {finding.label for finding in said}

    def item(label: str, note: str = "") -> str:
        return f'<li class="{"good" if label in agreed else "bad"}">{escape(label)}{note}'

    true = "".join(item(finding.label) for finding in truth)
    predicted = "".join(item(finding.label, f" {finding.score:.2f}") for finding in said)
    lists = (("Truth", true), ("Predicted", predicted))
    parts = (f"<h3>{title}</h3><ul>{items or '<li>(nothing)'}</ul>" for title, items in lists)
    return f"<div>{''.join(parts)}</div>"
