"""The demonstrations of docs/small-images.md: each network trained, then scored on a test split.

    python benchmarks/small_images.py DATA [NAME ...]

DATA holds cifar10/, with class folders in train/ and test/, and mnist/, with the two t10k files
as they are published. The names are those of DEMONSTRATIONS; all but `gpu` run by default.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import python, run
from PIL import Image

from visiontool.core.models import load_model

# The data set, and the options of each run beside --scratch.
DEMONSTRATIONS = {
    "digits": ("mnist", [f"--backbone {name} --no-flip --epochs 8" for name in ("lenet", "mlp")]),
    "convolutions": ("cifar10", ["--backbone cnn3", "--backbone mlp"]),
    "norm": ("cifar10", ["--backbone cnn7", "--backbone cnn7 --norm batch"]),
    "fast": ("cifar10", ["--backbone fastnet"]),
    "gpu": ("cifar10", ["--backbone fastnet_wide --device cuda"]),
}
# Eight epochs of 7,500 digits show as many as one epoch of MNIST's 60,000.
DIGIT_SPLITS = {"train": 7_500, "val": 500, "test": 2_000}


def lay_out_digits(source: Path, folder: Path) -> Path:
    """Class folders from the idx files, split at random: their halves are by different writers."""

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read("t10k-labels-idx1-ubyte.gz", 8)
    splits = np.repeat(list(DIGIT_SPLITS), list(DIGIT_SPLITS.values()))
    for number, split in enumerate(np.random.default_rng(0).permutation(splits)):
        path = folder / split / str(labels[number]) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(path)
    return folder


def demonstrate(data: Path, options: str, model: Path) -> None:
    train = "train", "classify", data, "--output", model, "--overwrite", "--scratch"
    seconds = run(python("-m", "visiontool", *train, *options.split())).seconds
    evaluate = "eval", "classify", data, "--split", "test", "--model", model, "--json"
    top1 = json.loads(run(python("-m", "visiontool", *evaluate)).lines[0])["top1"]
    facts = load_model(model).card.training
    print(
        f"{data.name} {options}: {facts['parameters']:,} parameters, top-1 {100 * top1:.1f}; "
        f"{facts['epochs']} epochs in {facts['seconds']} s, the whole command in {seconds:.0f} s",
        flush=True,
    )


def main(root: Path, names: list[str]) -> None:
    for name in names or [name for name in DEMONSTRATIONS if name != "gpu"]:
        dataset, runs = DEMONSTRATIONS[name]
        with tempfile.TemporaryDirectory() as scratch:
            data = root / dataset
            if dataset == "mnist":
                data = lay_out_digits(data, Path(scratch, dataset))
            for options in runs:
                demonstrate(data, options, Path(scratch, "model.safetensors"))


if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(DEMONSTRATIONS):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
