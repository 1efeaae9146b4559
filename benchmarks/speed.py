"""Speed on a CPU: beside the peers, on one photo, against the networks alone, and by size.

Every side is a whole command that reads the first of the folder's 640x480 photos and writes a JSON
line for each. Slower sides get fewer, so start-up is shown apart, and is in no side's speed.
Figures are medians, with the range of the rounds. docs/performance.md has the method in full.
"""

import json
from functools import partial

import yolo
from figures import OVERVIEW, durations, overview, paces, print_table, ratios, speed, spread
from harness import PEERS, VGA, Bench, Timing, main, python, run
from stages import Recording

# How many photos each side gets: a few seconds' worth on two cores.
OURS, TORCHVISION = 80, 5
YOLO = {("s", "torch"): 14, ("n", "torch"): 28, ("s", "openvino"): 28, ("n", "openvino"): 56}
COMMANDS = {"classify": 300, "tag": 48, "detect": 48, "segment": 48, "pose": 36, "run": 36}


def peers(bench: Bench) -> None:
    """`run`, all five tasks, against torchvision's five models and against four of YOLO26."""
    bench.compile("run")
    yolo.prepare()
    five = python(PEERS / "torchvision_five.py", bench.folder(TORCHVISION))
    sides = {
        "visiontool run": partial(run, bench.visiontool("run", bench.folder(OURS))),
        "torchvision's five": partial(run, five),
    }
    for (scale, engine), count in YOLO.items():
        name = f"four YOLO26{scale}, {'as installed' if engine == 'torch' else 'OpenVINO'}"
        sides[name] = partial(yolo.four, scale, engine, bench.folder(count))
    results = bench.by_turns(sides)
    ours = paces(results["visiontool run"])
    rows = (
        (*overview(name, timings), f"{findings(timings[0]):.1f}", ratios(paces(timings), ours))
        for name, timings in results.items()
    )
    print_table([*OVERVIEW, "Findings a photo", "visiontool is times as fast"], rows)


def findings(timing: Timing) -> float:
    records = list(map(json.loads, timing.lines))
    lists = (value for record in records for value in record.values() if isinstance(value, list))
    return sum(map(len, lists)) / len(records)


def photo(bench: Bench) -> None:
    """One photo, warm, from process start to exit, against `yolo predict` with YOLO26n."""
    yolo.prepare()
    path = bench.photos[0]
    sides = {
        "yolo predict": partial(yolo.predict, path, bench.work),
        "visiontool detect": partial(run, bench.visiontool("detect", path)),
        "visiontool run": partial(run, bench.visiontool("run", path)),
    }
    for warm_up in sides.values():
        warm_up()
    seconds = {name: durations(timings) for name, timings in bench.by_turns(sides).items()}
    rows = ((name, spread(x), ratios(seconds["yolo predict"], x)) for name, x in seconds.items())
    print_table(["Command", "Seconds", "Times as fast"], rows)


def networks(bench: Bench) -> None:
    """Each command on a folder, against its networks alone on ready tensors; where time goes."""
    rows = []
    for name, count in COMMANDS.items():
        folder = bench.folder(count)
        recording = Recording(name, sorted(folder.iterdir()), bench.device)
        command = partial(run, bench.visiontool(name, folder))
        whole, alone = bench.by_turns({"whole": command, "alone": recording.replay}).values()
        speeds = speed(paces(whole)), speed(alone)
        shares = (f"{share:.0%}" for share in recording.shares)
        rows.append(
            (name, bench.count(count), *speeds, ratios(alone, paces(whole), ".0%"), *shares)
        )
    header = "Command", "Photos", "A second", "Networks alone", "Share of that speed"
    print_table([*header, "Decoding", "Network", "Output"], rows)


def size(bench: Bench) -> None:
    """`--size 416` against 640. In `run`, classify and the pose crops keep their own sizes."""
    rows = []
    for name in "detect", "run":
        bench.compile(name)
        folder = bench.folder(COMMANDS[name])
        sides = {
            n: partial(run, bench.visiontool(name, folder, "--size", n)) for n in ("640", "416")
        }
        large, small = map(paces, bench.by_turns(sides).values())
        rows.append((name, speed(large), speed(small), ratios(large, small)))
    print_table(["Command", "A second at 640", "At 416", "Times as fast"], rows)


if __name__ == "__main__":
    main(__doc__, [peers, photo, networks, size], size=VGA)
