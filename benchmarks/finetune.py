"""Training as a user would, with default options and an empty cache, on five public sets.

    python benchmarks/finetune.py DATA [NAME ...]

The names are those of TRIALS. After bccd comes the race against RetinaNet.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from baselines import logistic_regression_map, retinanet_race

# Task, the split that is scored, and its figures.
TRIALS = {
    "ants-bees": ("classify", "val", ["top1"]),
    "posters": ("tag", "all", ["mAP"]),
    "bccd": ("detect", "test", ["AP", "AP50"]),
    "camvid": ("segment", "val", ["mIoU"]),
    "tubes": ("pose", "test", ["AP"]),
}
RACE_AP50, RACE_LEAD = 0.85, 5


def visiontool(scratch: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "visiontool", *map(str, arguments)]
    environment = os.environ | {"VISIONTOOL_CACHE": str(scratch / "cache")}
    return subprocess.check_output(command, env=environment, text=True)


def split_posters(folder: Path, scratch: Path) -> tuple[Path, Path]:
    """Every fourth row is for scoring alone: training holds out its own share of the rest."""
    header, *rows = csv.reader((folder / "labels.csv").read_text().splitlines())
    for name, wanted in ("learn", False), ("score", True):
        part = [
            [folder / path, *flags]
            for i, (path, *flags) in enumerate(rows)
            if (i % 4 == 3) == wanted
        ]
        with (scratch / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *part])
    return scratch / "learn.csv", scratch / "score.csv"


def trial(name: str, data: Path, scratch: Path) -> None:
    task, split, keys = TRIALS[name]
    learn, score = split_posters(data, scratch) if name == "posters" else (data, data)
    model, start = scratch / "model.safetensors", time.time()
    visiontool(scratch, "train", task, learn, "--output", model)
    seconds = time.time() - start
    figures = json.loads(
        visiontool(scratch, "eval", task, score, "--split", split, "--model", model, "--json")
    )
    shown = ", ".join(f"{key} {100 * figures[key]:.1f}" for key in keys)
    print(f"{name}: {shown} in {seconds:.0f} s", flush=True)

    if name == "posters":
        print(f"  logistic regression: mAP {100 * logistic_regression_map(learn, score):.1f}")
    if name == "bccd":
        [log] = scratch.glob("model.run/*.metrics.jsonl")
        rows = [json.loads(line) for line in log.read_text().splitlines()]
        reached = next(row for row in rows if row.get("validation", {}).get("AP50", 0) >= RACE_AP50)
        ours = log.stat().st_mtime - start - (rows[-1]["seconds"] - reached["seconds"])
        print(
            f"  AP50 {100 * reached['validation']['AP50']:.1f} on val, {ours:.0f} s after the start"
        )
        for elapsed, figure in retinanet_race(data, RACE_LEAD * ours, RACE_AP50):
            print(
                f"  RetinaNet: AP50 {100 * figure:.1f} after {elapsed:.0f} s of training",
                flush=True,
            )


if __name__ == "__main__":
    for name in sys.argv[2:] or TRIALS:
        with tempfile.TemporaryDirectory() as scratch:
            trial(name, Path(sys.argv[1], name).resolve(), Path(scratch))
