"""--has: which images a run reports."""

from collections.abc import Iterable, Mapping, Sequence

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels, suggestion
from visiontool.core.models import Card
from visiontool.core.records import Record
from visiontool.predict.analyzer import Settings


def split_labels(text: str, cards: Iterable[Card]) -> list[str]:
    """The names of a list with commas, unless the whole of it is one label."""
    if any(text in card.labels for card in cards):
        return [text]
    return [name.strip() for name in text.split(",") if name.strip()]


class Wanted:
    """Every one of `has` must be met, each by any of the labels that it lists."""

    def __init__(self, has: Sequence[str], by_key: Mapping[str, Card], settings: Settings) -> None:
        cards, classes = list(by_key.values()), settings.classes
        # Classify lists runners-up however unlikely: without a threshold, only its winner counts.
        self._counted = {
            key: 1 if card.task == "classify" and settings.threshold is None else None
            for key, card in by_key.items()
        }
        self.conditions = [
            sorted({label for name in split_labels(text, cards) for label in _find(name, cards)})
            for text in has
        ]
        for text, labels in zip(has, self.conditions, strict=True):
            if not labels:
                raise UserError("--has needs a label.")
            if classes and set(match_labels(labels, classes)) == {None}:
                raise UserError(f"--has {text} can never be met: --classes leaves it out.")

    def __call__(self, record: Record) -> bool:
        """A failure is always wanted, since nobody knows what the image has."""
        counted = (found[: self._counted[key]] for key, found in record.results.items())
        present = {finding.label for found in counted for finding in found}
        return bool(record.error) or not any(map(present.isdisjoint, self.conditions))


def _find(name: str, cards: Sequence[Card]) -> list[str]:
    """The name as each model that knows it spells it."""
    positions = ((card, match_labels([name], card.labels)[0]) for card in cards)
    if labels := [card.labels[position] for card, position in positions if position is not None]:
        return labels
    known = {label for card in cards for label in card.labels}
    raise UserError(f"--has: there is no label called {name!r}.{suggestion(name, known)}")
