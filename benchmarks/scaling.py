"""What Ray costs a command, and how many records the one process that writes them can take.

    python benchmarks/scaling.py PHOTOS run driver

A command's name as a part compares it with and without `--ray local`.
"""

import json
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from unittest import mock

from figures import OVERVIEW, durations, overview, print_table, spread
from harness import Bench, main, python, run

COMMANDS = "classify", "tag", "detect", "segment", "pose", "run"


def overhead(command: str) -> Callable[[Bench], None]:
    def part(bench: Bench) -> None:
        bench.compile(command)
        local = bench.visiontool(command, bench.folder(2_000))
        sides = {"local": partial(run, local), "Ray": partial(run, [*local, "--ray", "local"])}
        results = bench.by_turns(sides)
        print_table(OVERVIEW, (overview(name, timings) for name, timings in results.items()))
        pairs = zip(durations(results["local"]), durations(results["Ray"]), strict=True)
        print(f"\noverhead: {spread((ray / here - 1 for here, ray in pairs), '+.1%')}")
        same = sorted(results["local"][0].lines) == sorted(results["Ray"][0].lines)
        print(f"records: {'the same' if same else 'DIFFERENT'}")

    part.__name__, part.__doc__ = command, f"`{command} --ray local` against a local run, whole."
    return part


def driver(bench: Bench) -> None:
    """`detect` on a piped list of URLs, with workers that take no time; then with --resume."""
    lines = sorted(run(bench.visiontool("detect", bench.folder(50))).lines, key=len)
    typical = lines[len(lines) // 2].decode()
    rows = []
    for count in map(bench.count, (50_000, 500_000)):
        listing, output = bench.work / "urls.txt", bench.work / f"{count}.jsonl"
        listing.write_text("".join(f"s3://bucket/{n // 1000}/{n:09}.jpg\n" for n in range(count)))
        command = python(__file__, INSTANT, typical, "detect", "-", "--output", output)
        for name in "new", "resumed":
            timing = run([*command, "--resume", "--device", bench.device], listing)
            figures = count, count / timing.seconds, timing.megabytes, output.stat().st_size / count
            rows.append((name, *(f"{figure:,.0f}" for figure in figures)))
    print_table(("Run", "Images", "Images a second", "Peak memory, MB", "Bytes a record"), rows)


INSTANT = "--with-instant-workers"


def with_instant_workers(line: str, *arguments: str) -> None:
    """The program, where every image has that record. Chunks are still sent and read."""
    from visiontool import Record
    from visiontool.cli import app
    from visiontool.core.parallel import gathered
    from visiontool.predict.work import Outcome, Step

    record = Record.from_json(json.loads(line))
    sent = pickle.dumps(record.results)

    def answers(steps: Iterable[Step]) -> Iterator[list[Outcome]]:
        for chunk in gathered(steps, lambda step: step.share(256)):
            pickle.dumps(chunk)
            found = (replace(record, path=s.item.path, results=pickle.loads(sent)) for s in chunk)
            pairs = zip(found, chunk, strict=True)
            yield [Outcome(one, step.name, bool(step.earlier), True) for one, step in pairs]

    pool = mock.Mock(precision="none", description="instant workers", map=answers)
    sys.argv[1:] = arguments
    with mock.patch("visiontool.predict.job.open_pool", return_value=pool):
        app.main()


if __name__ == "__main__":
    if sys.argv[1:2] == [INSTANT]:
        with_instant_workers(*sys.argv[2:])
    else:
        main(__doc__, [*map(overhead, COMMANDS), driver], rounds=1)
