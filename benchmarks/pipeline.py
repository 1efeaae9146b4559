"""The pipeline under load, through the real command line.

    python benchmarks/pipeline.py PHOTOS [memory] [large] [kills] [--scale 1]

PHOTOS is a folder of ordinary JPEGs, which are repeated as needed. With no name, all three run.
"""

import argparse
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from PIL import Image

from visiontool.core.images import is_image_name, read_picture
from visiontool.core.parallel import allowed_cores, ordered_map

SMALL = ("--size", 256)  # for the long runs: quick, and leaves a leak less to hide behind


def start(*arguments: object, stdout: int = subprocess.DEVNULL) -> subprocess.Popen:
    command = [sys.executable, "-m", "visiontool", *map(str, arguments), "--device", "cpu"]
    return subprocess.Popen(command, stdout=stdout, stderr=subprocess.DEVNULL)


def finish(process: subprocess.Popen) -> float:
    """Wait for a run that must succeed, and give its peak memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(process.args)} ended with status {process.returncode}")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def repeat(photos: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number:06}{photo.suffix}").symlink_to(photo.resolve())
    return folder


def memory(photos: list[Path], work: Path, scale: float) -> None:
    """Peak memory of `detect` on 1,000 and 10,000 images, and of `run` on the photos."""
    few, many = (max(2, round(count * scale)) for count in (1_000, 10_000))
    # The same photos in both, so that neither meets a shape of image that the other does not.
    folders = {n: repeat(photos[:few], n, work / f"{n}") for n in (few, many)}
    peaks = []
    finish(start("detect", *photos[:2]))  # a first run converts the networks
    for count, folder in folders.items():
        peaks.append(finish(start("detect", folder, *SMALL, "--output", work / f"{count}.jsonl")))
        print(f"detect, {count:,} images: {peaks[-1]:.0f} MB")
    print(f"growth from {few:,} to {many:,} images: {peaks[1] / peaks[0] - 1:+.1%}")
    with mock.patch.dict(os.environ, VISIONTOOL_CACHE=str(work / "cache")):
        print(f"run, compiling its networks: {finish(start('run', *photos[:2])):.0f} MB")
        print(f"run, {len(photos[:few])} images: {finish(start('run', *photos[:few])):.0f} MB")


def classify_rate(folder: Path) -> float:
    """Images a second from the first record to the last, which leaves out the start."""
    process = start("classify", folder, stdout=subprocess.PIPE)
    arrivals = [time.perf_counter() for _ in process.stdout]
    finish(process)
    return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def large(photos: list[Path], work: Path, scale: float) -> None:
    """`classify` on 12-megapixel JPEGs, against small ones and against decoding alone."""
    enlarged = [work / f"{number}.jpg" for number in range(min(len(photos), 8))]
    for photo, path in zip(photos, enlarged, strict=False):
        image = Image.open(photo).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC)
        # Grain, since a smooth enlargement would decode much faster than a camera's file.
        grain = Image.effect_noise(image.size, 64).convert("RGB")
        Image.blend(image, grain, 0.08).save(path, quality=92)
    count = max(8, round(400 * scale))
    small = classify_rate(repeat(photos, count, work / "small"))
    big = classify_rate(folder := repeat(enlarged, count, work / "large"))
    began = time.perf_counter()
    for _ in ordered_map(lambda path: read_picture(path, 1), folder.iterdir(), allowed_cores()):
        pass
    decoding = count / (time.perf_counter() - began)
    megabytes = sum(path.stat().st_size for path in enlarged) / len(enlarged) / 1e6
    print(f"classify, small JPEGs: {small:.1f}/s")
    print(f"classify, 12-megapixel JPEGs of {megabytes:.1f} MB: {big:.1f}/s, {big / small:.0%}")
    print(f"decoding those alone, at 1/8 size: {decoding:.1f}/s; classify is {big / decoding:.0%}")


def kills(photos: list[Path], work: Path, scale: float) -> None:
    """`detect`, killed at 20 random moments and resumed, against an unbroken run."""
    count, times = max(60, round(600 * scale)), max(2, round(20 * scale))
    folder = repeat(photos, count, work / "photos")
    unbroken, resumed = work / "unbroken.jsonl", work / "resumed.jsonl"
    finish(start("detect", folder, *SMALL, "--output", unbroken))
    chance, killed = random.Random(), 0
    # Each kill falls at a random moment after the output has reached a random size.
    for size in sorted(chance.sample(range(int(0.8 * unbroken.stat().st_size)), times)):
        process = start("detect", folder, *SMALL, "--output", resumed, "--resume")
        while process.poll() is None and not (resumed.exists() and resumed.stat().st_size >= size):
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        killed += process.wait() == -signal.SIGKILL
    finish(start("detect", folder, *SMALL, "--output", resumed, "--resume"))
    same = resumed.read_bytes() == unbroken.read_bytes()
    print(f"{count} images, killed {killed} times: {'the same' if same else 'DIFFERENT'} bytes")


def main() -> None:
    benchmarks = {each.__name__: each for each in (memory, large, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(benchmarks))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    options = parser.parse_args()
    photos = sorted(filter(is_image_name, options.photos.rglob("*")))
    if not photos or set(options.names) - set(benchmarks):
        parser.error(f"name a folder of photos, then any of {', '.join(benchmarks)}")
    for name in options.names or benchmarks:
        with tempfile.TemporaryDirectory() as work:
            benchmarks[name](photos, Path(work), options.scale)


if __name__ == "__main__":
    main()
