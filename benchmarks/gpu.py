"""Speed on a GPU, from JPEGs of 640x480 on disk to JSON lines.

Start-up is shown apart and left out of every side's speed. Figures are medians, with the range of
the rounds. `--device cpu --scale 0.0003 --rounds 1` checks that it runs, on any machine.
"""

import json
from functools import partial

from figures import OVERVIEW, overview, paces, print_table, ratios, spread
from harness import PEERS, VGA, Bench, main, python, repeat, run

COMMANDS = {"detect": 20_000, "run": 10_000, "classify": 20_000}
RETINANET, TRAINING = 5_120, 10_000
EPOCHS, TRAINING_BATCH = 4, 128


def commands(bench: Bench) -> None:
    """`detect`, `run` and `classify`."""
    sides = {
        name: partial(run, bench.visiontool(name, bench.folder(count)))
        for name, count in COMMANDS.items()
    }
    print_table(
        OVERVIEW, (overview(name, timings) for name, timings in bench.by_turns(sides).items())
    )


def retinanet(bench: Bench) -> None:
    """`detect`, against torchvision's RetinaNet in half precision with a tuned DataLoader."""
    ours = bench.visiontool("detect", bench.folder(COMMANDS["detect"]))
    theirs = python(PEERS / "retinanet.py", bench.folder(RETINANET), bench.device)
    results = bench.by_turns({"detect": partial(run, ours), "RetinaNet": partial(run, theirs)})
    rows = (
        (*overview(name, timings), ratios(paces(timings), paces(results["detect"])))
        for name, timings in results.items()
    )
    print_table([*OVERVIEW, "visiontool is times as fast"], rows)


def training(bench: Bench) -> None:
    """A detect head on cached features: the epochs after the first, which computes them."""
    learn = repeat(bench.photos[2:], bench.count(TRAINING), bench.work / "learn")
    check = repeat(bench.photos, 2, bench.work / "check")  # few, as validating is in the time
    data = "--images", learn, "--val", bench.labels(check), "--val-images", check
    schedule = "--views", 1, "--epochs", EPOCHS, "--batch-size", TRAINING_BATCH
    output = "--output", bench.work / "model.safetensors", "--overwrite"
    command = bench.visiontool("train", "detect", bench.labels(learn), *data, *schedule, *output)

    def speed() -> float:
        run(command)
        [log] = bench.work.glob("model.run/*.metrics.jsonl")
        first, *_, last = (json.loads(line)["seconds"] for line in log.read_text().splitlines())
        return (EPOCHS - 1) * bench.count(TRAINING) / (last - first)

    [speeds] = bench.by_turns({"train": speed}).values()
    rows = [(bench.count(TRAINING), TRAINING_BATCH, spread(speeds, ",.1f"))]
    print_table(["Photos", "Batch", "Photos a second"], rows)


if __name__ == "__main__":
    main(__doc__, [commands, retinanet, training], device="cuda", size=VGA)
