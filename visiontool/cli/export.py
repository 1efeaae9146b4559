"""`visiontool export`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from visiontool.cli.options import Overwrite, Size
from visiontool.core.console import busy, notice
from visiontool.core.errors import UserError

EXAMPLES = """Examples:

\b
visiontool export imagenet --output classify.onnx
visiontool export coco-tag coco-detect defects=mine.safetensors --output all.onnx
visiontool export coco-pose --detector --output people.onnx
"""


def export(
    names: Annotated[
        list[str],
        Argument(metavar="M...", help="Shipped names or trained files, also as KEY=M."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="What to write.")],
    detector: Annotated[
        bool, Option("--detector", help="For a model that takes crops: what finds the objects.")
    ] = False,
    size: Size = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model, or several heads on one trunk, as one ONNX file."""
    from visiontool.insight.bundle import Bundle
    from visiontool.outputs.folders import check_file, save
    from visiontool.predict.choice import choose_models

    models = choose_models((), names)
    if detector:
        [model, *others] = models.values()
        if others or not model.detector:
            raise UserError("--detector takes one model, of pose or of segment --instances.")
        models = {"detect": model.detector}
    bundle = Bundle(models, size)
    if output.suffix.lower() != ".onnx":  # or --overwrite could replace the model itself
        raise UserError(f"--output must end in .onnx, which {output} does not.")
    check_file(output, overwrite)

    with busy(f"Exporting {', '.join(model.name for model in models.values())}."):
        from visiontool.insight.export import export as to_onnx

        exported = to_onnx(bundle)
        save(output, exported.SerializeToString())
    notice(f"Wrote {output}.")
    for way, values in ("in", exported.graph.input), ("out", exported.graph.output):
        for value in values:
            sizes = (str(x.dim_param or x.dim_value) for x in value.type.tensor_type.shape.dim)
            notice(f"  {way:3} {value.name} ({', '.join(sizes)})")
    for model in models.values():
        if model.detector:
            command = f"visiontool export {shlex.quote(model.name)} --detector --output FILE.onnx"
            notice(f"It takes a crop of each object. For what finds them: {command}")
