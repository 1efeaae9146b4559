"""What every task finds in an image, and its JSON form."""

from dataclasses import dataclass, field
from typing import Any, Self

Box = tuple[float, float, float, float]  # x1, y1, x2, y2, in pixels of the upright image
Keypoint = tuple[float, float, float]  # x, y, score
Rle = dict[str, Any]  # COCO's compressed run-length encoding: size [height, width], counts as str


@dataclass(frozen=True, slots=True)
class Finding:
    """A label with its score, and whatever else its task knows: a box, a mask, a skeleton."""

    label: str
    index: int  # the label's position in the model
    score: float
    box: Box | None = None
    area: int | None = None
    mask: Rle | None = None
    keypoints: dict[str, Keypoint] | None = None

    def to_json(self) -> dict[str, Any]:
        extras = {name: getattr(self, name) for name in ("box", "area", "mask", "keypoints")}
        known = {name: value for name, value in extras.items() if value is not None}
        return {"label": self.label, "class": self.index, "score": self.score} | known

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        box = tuple(data["box"]) if "box" in data else None
        points = data.get("keypoints")
        keypoints = None if points is None else {name: tuple(xys) for name, xys in points.items()}
        label, index, score = data["label"], data["class"], data["score"]
        return cls(label, index, score, box, data.get("area"), data.get("mask"), keypoints)


Results = dict[str, list[Finding]]  # by record key: a task's name, or the KEY of `--model KEY=M`

RESERVED_KEYS = ("path", "frame", "time", "width", "height", "error")


@dataclass(frozen=True, slots=True)
class Record:
    """Everything said of one image or video frame: its results, or why there are none."""

    path: str
    width: int | None = None
    height: int | None = None
    results: Results = field(default_factory=dict)
    error: str | None = None
    frame: int | None = None
    time: float | None = None

    def __getitem__(self, key: str) -> list[Finding]:
        return self.results[key]

    def to_json(self) -> dict[str, Any]:
        facts = {key: value for key in RESERVED_KEYS if (value := getattr(self, key)) is not None}
        return facts | {key: [f.to_json() for f in found] for key, found in self.results.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        facts = {key: value for key, value in data.items() if key in RESERVED_KEYS}
        results = {key: list(map(Finding.from_json, data[key])) for key in data if key not in facts}
        return cls(**facts, results=results)
