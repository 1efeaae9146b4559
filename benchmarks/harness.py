"""What the benchmarks share: their command line, their inputs, and how a command is timed."""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from visiontool.core.images import is_image_name, read_size
from visiontool.core.parallel import allowed_cores

PEERS = Path(__file__).resolve().parent / "peers"  # programs that do our jobs with other tools

# Samples of one size are the same work however long they are, and no side meets a new shape late.
VGA = 640, 480

Command = list[str]


@dataclass(frozen=True)
class Bench:
    """What one part of a benchmark has to work with."""

    photos: list[Path]  # in a fixed random order, so that the first few are a fair sample
    work: Path
    scale: float
    rounds: int
    device: str

    def count(self, usual: int) -> int:
        return max(2, round(usual * self.scale))

    def folder(self, usual: int) -> Path:
        """The first photos of the list."""
        folder = self.work / f"first-{self.count(usual)}"
        return folder if folder.exists() else repeat(self.photos, self.count(usual), folder)

    def visiontool(self, *arguments: object) -> Command:
        return python("-m", "visiontool", *arguments, "--device", self.device)

    def compile(self, *arguments: object) -> None:
        """A first run converts the networks, once for a machine, which no figure should include."""
        run(self.visiontool(*arguments, *self.photos[:2]))

    def labels(self, folder: Path) -> Path:
        """A COCO file of model-labelled boxes, to time `eval` and `train` on."""
        path = self.work / f"{folder.name}.json"
        run(self.visiontool("detect", folder, "--threshold", 0.15, "--top", 50, "--output", path))
        return path

    def by_turns[Result](
        self, sides: Mapping[str, Callable[[], Result]]
    ) -> dict[str, list[Result]]:
        """Every side once a round, so that a busy spell of the machine falls on them all."""
        rounds = [{name: side() for name, side in sides.items()} for _ in range(self.rounds)]
        return {name: [results[name] for results in rounds] for name in sides}


def main(
    manual: str,
    parts: Sequence[Callable[[Bench], None]],
    rounds: int = 3,
    device: str = "cpu",
    size: tuple[int, int] | None = None,
) -> None:
    """With `size`, photos of other sizes are left out."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        description=manual, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, repeated as needed")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(named)}; default: all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count of images")
    parser.add_argument("--rounds", type=int, default=rounds, help="default: %(default)s")
    parser.add_argument("--device", default=device, help="default: %(default)s")
    options = parser.parse_intermixed_args()
    photos = sorted(filter(is_image_name, options.photos.rglob("*")))
    photos = [photo for photo in photos if not size or read_size(photo) == size]
    if len(photos) < 4:
        parser.error(f"{options.photos} must hold four photos or more, of size {size or 'any'}")
    if set(options.parts) - set(named):
        parser.error(f"the parts are {', '.join(named)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    random.Random(0).shuffle(photos)
    print(f"cores: {allowed_cores()}, device: {options.device}, rounds: {options.rounds}")
    for name in options.parts or named:
        print(f"\n{name}: {named[name].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as work:
            named[name](Bench(photos, Path(work), options.scale, options.rounds, options.device))


def repeat(photos: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number:06}{photo.suffix}").symlink_to(photo.resolve())
    return folder


def resized(photos: list[Path], size: tuple[int, int], folder: Path, grain: float = 0) -> Path:
    """Copies of one size. Without `grain`, an enlargement decodes faster than a camera's file."""
    folder.mkdir()
    noise = Image.effect_noise(size, 64).convert("RGB")
    for number, photo in enumerate(photos):
        image = Image.open(photo).convert("RGB").resize(size, Image.Resampling.BICUBIC)
        Image.blend(image, noise, grain).save(folder / f"{number:06}.jpg", quality=92)
    return folder


@dataclass(frozen=True)
class Timing:
    """Of a whole command, in seconds from its start."""

    seconds: float
    arrivals: list[float]  # of each line of its output
    lines: list[bytes]
    megabytes: float  # its peak memory

    @property
    def pace(self) -> float:
        return pace(self.arrivals)


def pace(arrivals: list[float]) -> float:
    """Seconds a record, without the first and last tenth: a pipeline fills and drains in those."""
    margin = len(arrivals) // 10
    steady = arrivals[margin : len(arrivals) - margin]
    return (steady[-1] - steady[0]) / (len(steady) - 1)


def python(*arguments: object) -> Command:
    return [sys.executable, *map(str, arguments)]


def run(command: Command, feed: Path | None = None, **environment: str) -> Timing:
    """Run a command that must succeed, with the file `feed` as its standard input."""
    with tempfile.TemporaryFile() as log, (feed or Path(os.devnull)).open("rb") as stdin:
        began, arrivals, lines = time.perf_counter(), [], []
        process = subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, stderr=log, env=os.environ | environment
        )
        with process.stdout:
            for line in process.stdout:
                arrivals.append(time.perf_counter() - began)
                lines.append(line)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{log.read().decode()}{' '.join(command)}: status {process.returncode}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Timing(seconds, arrivals, lines, megabytes)
