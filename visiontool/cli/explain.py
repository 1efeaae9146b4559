"""`visiontool explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from visiontool.cli.options import Overwrite, Size
from visiontool.core.console import printable
from visiontool.core.errors import ImageError, UserError

if TYPE_CHECKING:
    from visiontool.core.models import Model

EXAMPLES = """Examples:

\b
visiontool explain photo.jpg --output why
visiontool explain photo.jpg --output why --label dog --layer resnet.stages.c3.3
visiontool explain photo.jpg --output why --model coco-detect
"""

_DEFAULTS = "imagenet", "coco-tag"


def explain(
    image: Annotated[Path, Argument(metavar="IMAGE", help="One image file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the PNGs go.")],
    model: Annotated[
        str | None,
        Option(metavar="M", help="Default: imagenet, or coco-tag for a label that only it has."),
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The labels to draw heat maps of. Default: the top ones."),
    ] = None,
    layer: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A layer to draw the feature maps of, as `summary` names it."),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="How many labels (default: 3) or detections.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, metavar="X", help="For detect: the score at which an anchor fires."),
    ] = None,
    size: Size = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw what a model sees in an image: heat maps, filters, feature maps and anchors."""
    from PIL import Image

    from visiontool.core.images import read_picture
    from visiontool.outputs.folders import check_file, encode_picture, save
    from visiontool.outputs.places import check_creatable
    from visiontool.predict.analyzer import DECODED_SIDE

    chosen, labels = _choose(model, label or [])
    check_creatable(output, folder=True)
    try:
        picture = read_picture(image, max(DECODED_SIDE, size or chosen.card.size))
    except ImageError as error:
        raise UserError(f"Cannot read {image}: {error}.") from error

    from visiontool.insight.explain import Explainer, Wishes  # torch, once the call is sound

    wishes = Wishes(labels, layer or (), top, threshold, size)
    pictures = Explainer(chosen, picture, wishes).pictures()
    for name in pictures:
        check_file(output / name, overwrite)
    for name, pixels in pictures.items():
        save(output / name, encode_picture(Image.fromarray(pixels), ".png"))
    print(*(printable(str(output / name)) for name in pictures), sep="\n")


def _choose(name: str | None, texts: list[str]) -> tuple[Model, list[int]]:
    """The model, and the positions of the labels in it."""
    from visiontool.core.labels import match_labels, suggestion
    from visiontool.core.models import load_model
    from visiontool.predict.wanted import split_labels

    models = [load_model(each) for each in ([name] if name else _DEFAULTS)]
    cards = [model.card for model in models]
    labels = [label for text in texts for label in split_labels(text, cards)]
    if labels and cards[0].task not in ("classify", "tag"):
        raise UserError(f"--label is for classify and tag models, and {name} is neither.")
    for model in models:
        if None not in (positions := match_labels(labels, model.card.labels)):
            return model, [at for at in positions if at is not None]
    known = [label for card in cards for label in card.labels]
    for label, position in zip(labels, match_labels(labels, known), strict=True):
        if position is None:
            raise UserError(f"There is no label called {label!r}.{suggestion(label, set(known))}")
    raise UserError(f"Those labels are divided between {' and '.join(_DEFAULTS)}: ask each apart.")
