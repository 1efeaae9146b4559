"""The pipeline under load, through the real command line: memory, large JPEGs, and kills."""

import random
import signal
import subprocess
import time
from functools import partial

from harness import Bench, main, repeat, resized, run

from visiontool.core.images import read_picture
from visiontool.core.parallel import allowed_cores, ordered_map

SMALL = ("--size", 256)  # for the long runs: quick, and leaves a leak less to hide behind


def memory(bench: Bench) -> None:
    """Peak memory of `detect` on 1,000 and 10,000 images, and of `run` on the photos."""
    few, many = bench.count(1_000), bench.count(10_000)
    # The same photos in both, so that neither meets a shape of image that the other does not.
    photos, peaks = bench.photos[:few], []
    bench.compile("detect")
    for count, name in (few, "few"), (many, "many"):
        folder, output = repeat(photos, count, bench.work / name), bench.work / f"{name}.jsonl"
        peaks.append(run(bench.visiontool("detect", folder, *SMALL, "--output", output)).megabytes)
        print(f"detect, {count:,} images: {peaks[-1]:.0f} MB")
    print(f"growth from {few:,} to {many:,} images: {peaks[1] / peaks[0] - 1:+.1%}")
    for name, some in ("compiling its networks", photos[:2]), (f"{len(photos)} images", photos):
        timing = run(bench.visiontool("run", *some), VISIONTOOL_CACHE=str(bench.work / "cache"))
        print(f"run, {name}: {timing.megabytes:.0f} MB")


def large(bench: Bench) -> None:
    """`classify` on 12-megapixel JPEGs, against small ones and against decoding alone."""
    enlarged = sorted(resized(bench.photos[:8], (4000, 3000), bench.work / "big", 0.08).iterdir())
    count = bench.count(400)
    folder = repeat(enlarged, count, bench.work / "large")
    small, big = (
        1 / run(bench.visiontool("classify", x)).pace for x in (bench.folder(400), folder)
    )
    began = time.perf_counter()
    for _ in ordered_map(lambda path: read_picture(path, 1), folder.iterdir(), allowed_cores()):
        pass
    decoding = count / (time.perf_counter() - began)
    megabytes = sum(path.stat().st_size for path in enlarged) / len(enlarged) / 1e6
    print(f"classify, small JPEGs: {small:.1f}/s")
    print(f"classify, 12-megapixel JPEGs of {megabytes:.1f} MB: {big:.1f}/s, {big / small:.0%}")
    print(f"decoding those alone, at 1/8 size: {decoding:.1f}/s; classify is {big / decoding:.0%}")


def kills(bench: Bench) -> None:
    """`detect`, killed at 20 random moments and resumed, against an unbroken run."""
    count, times = max(60, bench.count(600)), bench.count(20)
    folder = repeat(bench.photos, count, bench.work / "photos")
    unbroken, resumed = bench.work / "unbroken.jsonl", bench.work / "resumed.jsonl"
    detect = partial(bench.visiontool, "detect", folder, *SMALL, "--output")
    run(detect(unbroken))
    chance, killed = random.Random(), 0
    # Each kill falls at a random moment after the output has reached a random size.
    for size in sorted(chance.sample(range(int(0.8 * unbroken.stat().st_size)), times)):
        process = subprocess.Popen(detect(resumed, "--resume"), stderr=subprocess.DEVNULL)
        while process.poll() is None and not (resumed.exists() and resumed.stat().st_size >= size):
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        killed += process.wait() == -signal.SIGKILL
    run(detect(resumed, "--resume"))
    same = resumed.read_bytes() == unbroken.read_bytes()
    print(f"{count} images, killed {killed} times: {'the same' if same else 'DIFFERENT'} bytes")


if __name__ == "__main__":
    main(__doc__, [memory, large, kills], rounds=1)
