"""One self-contained HTML page about an evaluation."""

from pathlib import Path

import numpy as np

from visiontool.core.files import atomic
from visiontool.evaluate.confusion import commonest_mistakes, confusion_matrix
from visiontool.evaluate.mistakes import worst_mistakes
from visiontool.evaluate.runner import Trial
from visiontool.evaluate.tables import (
    IN_PERCENT,
    class_cells,
    class_columns,
    percent,
    remarks,
    weakest_first,
)
from visiontool.outputs.pages.chart import line_chart
from visiontool.outputs.pages.page import escape, page_start
from visiontool.tasks.scoring import Scores, curve_of

_CURVES_A_CHART = 9
_CURVE_NOTES = {
    "classify": "Each class against the rest, from the labels that were listed.",
    "tag": "Of images, as the threshold falls.",
    "detect": "Of objects, at an IoU of 0.5.",
    "segment": "Of pixels, as masks are added in the order of their scores.",
    "instances": "Of objects, at a mask IoU of 0.5.",
    "pose": "Of objects, at a keypoint similarity of 0.5.",
}


def write_report(path: Path, trial: Trial, scores: Scores) -> None:
    title = f"{trial.task}: {trial.source} on {trial.dataset.name}"
    facts = [f"{len(trial.dataset.samples):,} images.", IN_PERCENT, *remarks(scores)]
    if scores.threshold is not None:
        facts.append("The confusion and the mistakes are those at the best threshold.")
    parts = [
        page_start(title, Path(__file__).with_suffix(".css")),
        f'<h1>{escape(title)}</h1><p class="muted">{" ".join(facts)}</p>',
        _figures(scores),
        '<div class="sections">',
        _section("Classes, weakest first", _class_table(scores)),
        _section("Precision and recall", _charts(scores, _CURVE_NOTES[trial.task]), "wide"),
        '</div><div class="sections">',
        _section("Commonest mistakes", commonest_mistakes(scores)),
        _section("Confusion matrix", confusion_matrix(scores), "wide"),
        "</div><h2>Worst mistakes</h2>",
        worst_mistakes(trial, scores),
    ]
    with atomic(path) as scratch:
        scratch.write_text("\n".join(parts), "utf-8")


def _section(title: str, body: str, kind: str = "") -> str:
    return f'<section class="card {kind}"><h2>{title}</h2>{body}</section>'


def _figures(scores: Scores) -> str:
    kinds = {scores.headline: "headline"}
    items = (
        f'<div class="card {kinds.get(key, "")}"><dt>{key}<dd>{percent(value)}</div>'
        for key, value in scores.figures.items()
    )
    return f'<dl class="figures">{"".join(items)}</dl>'


def _class_table(scores: Scores) -> str:
    first, *rest = class_columns(scores)
    head = f"<tr><th>{first}" + "".join(f'<th class="number">{column}' for column in rest)
    rows = []
    for name in weakest_first(scores):
        cells = class_cells(scores, name)
        numbers = "".join(f'<td class="number">{cell}' for cell in cells)
        rows.append(f'<tr><td class="bar" style="--figure:{cells[0]}%">{escape(name)}{numbers}')
    return f'<div class="scroll classes"><table>{head}{"".join(rows)}</table></div>'


def _charts(scores: Scores, note: str) -> str:
    """Every class's curve where they fit one chart, and else the commonest and the weakest."""
    curves = scores.curves
    weakest = [name for name in weakest_first(scores) if name in curves]
    groups = {"": list(curves)}
    if len(curves) > _CURVES_A_CHART:
        commonest = sorted(curves, key=lambda name: -scores.per_class[name]["count"])
        groups = {"The commonest classes": commonest, "The weakest classes": weakest}
    mean = {}
    if len(curves) > 1:
        mean["(mean of all)"] = curve_of(np.mean(list(curves.values()), axis=0)[:, 1])
    charts = []
    for title, names in groups.items():
        series = mean | {name: curves[name] for name in names[:_CURVES_A_CHART]}
        chart = line_chart(series, "recall", "precision", y_range=(0, 1))
        charts.append(f"<div>{title and f'<h3>{title}</h3>'}{chart}</div>")
    return f'<p class="muted">{note}</p><div class="charts">{"".join(charts)}</div>'
