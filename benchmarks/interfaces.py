"""Every interface beside the plain command, on four kinds of input.

These are whole commands on a few images, start-up included: --scale shows what each costs in bulk.
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import skimage.data
from figures import durations, print_table, ratios, spread
from harness import VGA, Bench, Timing, main, python, resized, run
from PIL import Image

Sides = dict[str, Callable[[], Timing]]

FORMATS = "table", "csv", "paths", "coco", "yolo", "voc", "png"
PROGRAM = """
import json, pathlib, sys, visiontool
predictor, folder = visiontool.Predictor(device=sys.argv[2], single={single}), sys.argv[1]
for record in {records}:
    print(json.dumps(record.to_json()))
"""
STREAM = PROGRAM.format(single=False, records="predictor.stream(folder)")
CALLS = PROGRAM.format(single=True, records="map(predictor, pathlib.Path(folder).iterdir())")


def ordinary(bench: Bench) -> None:
    """Photos of 640x480."""
    compare(bench, bench.folder(10))


def tiny(bench: Bench) -> None:
    """Photos of 32x24."""
    compare(bench, resized(bench.photos[: bench.count(6)], (32, 24), bench.work / "in"))


def huge(bench: Bench) -> None:
    """Grainy photos of 24 megapixels."""
    compare(bench, resized(bench.photos[: bench.count(2)], (6000, 4000), bench.work / "in", 0.08))


def crowd(bench: Bench) -> None:
    """Pictures of 50 people: scikit-image's astronaut, ten across and five down."""
    person = Image.fromarray(skimage.data.astronaut()).crop((20, 0, 360, 510)).resize((128, 192))
    picture = Image.new("RGB", (10 * person.width, 5 * person.height))
    for place in range(50):
        picture.paste(person, (place % 10 * person.width, place // 10 * person.height))
    picture.save(path := bench.work / "crowd.png")
    compare(bench, resized([path] * bench.count(2), picture.size, bench.work / "in"))


def compare(bench: Bench, folder: Path) -> None:
    rows = []
    for command, interfaces in ("run", of_run), ("detect", of_detect):
        bench.compile(command)
        plain = partial(afresh, bench, bench.visiontool(command, folder))
        results = bench.by_turns({command: plain} | interfaces(bench, folder))
        for name, timings in results.items():
            times = ratios(durations(timings), durations(results[command]))
            rows.append((name, spread(durations(timings)), f"{times} of {command}"))
    count = len(list(folder.iterdir()))
    print_table(["Interface", f"Seconds for {count} images", "Times the time"], rows)


def of_run(bench: Bench, folder: Path) -> Sides:
    out, ours, paths = bench.work / "out", partial(bench.visiontool, "run"), bench.work / "paths"
    paths.write_text("".join(f"{path}\n" for path in sorted(folder.iterdir())))
    commands = {f"--format {f}": ours(folder, "--format", f, "--output", out / f) for f in FORMATS}
    commands |= {
        "--draw": ours(folder, "--draw", out / "drawn"),
        "--report": ours(folder, "--report", out / "report.html"),
        "as a video": ours(film(folder, bench.work / "video.mp4")),
        "Python, stream": python("-c", STREAM, folder, bench.device),
        "Python, a call an image": python("-c", CALLS, folder, bench.device),
    }
    sides = {name: partial(afresh, bench, command) for name, command in commands.items()}
    return sides | {"standard input": partial(run, ours("-"), paths)}


def of_detect(bench: Bench, folder: Path) -> Sides:
    data, out = (bench.labels(folder), "--images", folder), bench.work / "out"
    train = bench.visiontool("train", "detect", *data, "--epochs", 1, "-o", out / "m.safetensors")
    empty_cache = {"VISIONTOOL_CACHE": str(out / "cache")}
    return {
        "--tile": partial(run, bench.visiontool("detect", folder, "--tile")),
        "eval": partial(run, bench.visiontool("eval", "detect", *data)),
        "train, one epoch, from an empty cache": partial(afresh, bench, train, **empty_cache),
    }


def afresh(bench: Bench, command: list[str], **environment: str) -> Timing:
    """Run with nothing left of an earlier output."""
    shutil.rmtree(bench.work / "out", ignore_errors=True)
    (bench.work / "out").mkdir()
    return run(command, **environment)


def film(folder: Path, path: Path) -> Path:
    frames = sorted(folder.iterdir())
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, Image.open(frames[0]).size)
    for frame in frames:
        video.write(cv2.imread(frame))
    video.release()
    return path


if __name__ == "__main__":
    main(__doc__, [ordinary, tiny, huge, crowd], rounds=1, size=VGA)
