"""What a run came to."""

import time
from collections import Counter
from collections.abc import Mapping

from visiontool.core.console import notice
from visiontool.core.models import Card
from visiontool.core.records import Record

_LABELS_SHOWN = 10


class Summary:
    def __init__(self, cards: Mapping[str, Card]) -> None:
        self.images = self.failed = self._earlier = self._left_out = 0
        self._cards = cards
        self._labels: dict[str, Counter[str]] = {key: Counter() for key in cards}
        self._start = time.monotonic()

    def add(self, record: Record, earlier: bool, wanted: bool) -> None:
        self.images += 1
        self.failed += bool(record.error)
        self._earlier += earlier
        self._left_out += not wanted
        for key, found in record.results.items() if wanted else ():
            counted = found[:1] if self._cards[key].task == "classify" else found
            self._labels[key].update(finding.label for finding in counted)

    def print(self, passed_over: int, engine: str) -> None:
        seconds = time.monotonic() - self._start
        rate = (self.images - self._earlier) / max(seconds, 1e-3)
        counts = {
            "done earlier": self._earlier,
            "failed": self.failed,
            "left out by --has": self._left_out,
            "passed over": passed_over,
        }
        parts = [f"{self.images:,} image{'s' * (self.images != 1)}"]
        parts += [f"{count:,} {what}" for what, count in counts.items() if count]
        notice(f"{', '.join(parts)}; {seconds:.1f} s, {rate:.1f}/s, {engine}", "bold")
        width = max(map(len, self._labels))
        for key, labels in self._labels.items() if self.images > 1 else ():
            parts = [f"{label} {count:,}" for label, count in labels.most_common(_LABELS_SHOWN)]
            if len(labels) > _LABELS_SHOWN:
                parts.append(f"and {len(labels) - _LABELS_SHOWN} more")
            notice(f"  {key:{width}}  {', '.join(parts) or 'nothing found'}")
