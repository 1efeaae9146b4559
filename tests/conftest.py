import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data

from visiontool.engines import cuda_devices

# Compiled networks are kept from one test run to the next, but apart from the user's own.
os.environ.setdefault("VISIONTOOL_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "own"))

# Workers that test side by side get cores of their own, or their threads would spin on each other.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker[2:]) % workers :: workers] or cores)

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

needs_cuda = pytest.mark.skipif(not cuda_devices(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]

SAMPLES = Path(skimage.data.data_dir)


class Outcome(subprocess.CompletedProcess):
    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session")
def cli():
    """Run visiontool as a user would, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "visiontool", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return Outcome(command, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of real photos: a person, a cat, a cup and a motorcycle."""
    folder = tmp_path_factory.mktemp("photos")
    for name in "astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png":
        shutil.copy(SAMPLES / name, folder)
    return folder
