import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from media import contents

import visiontool
from visiontool import engines
from visiontool.core.children import Lost
from visiontool.core.parallel import gathered
from visiontool.engines import served
from visiontool.predict import pools

QUICK = "--size", "64", "--device", "cpu", "--precision", "fp32"


@contextmanager
def pooled(*arguments):
    command = [sys.executable, Path(__file__).with_name("pooled.py"), "classify", *QUICK]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with psutil.Popen([*command, *arguments], **pipes, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def ask(process, *paths):
    print(*paths, sep="\n", file=process.stdin, flush=True)
    return [json.loads(process.stdout.readline()) for _ in paths]


def wait_for_workers(process, photo):
    """Ask for a photo until each worker has been the one to read it."""
    readers = set()
    while len(readers) < 2:
        before = {child: child.io_counters().read_chars for child in process.children()}
        ask(process, photo)
        size = photo.stat().st_size
        readers |= {
            c for c, n in before.items() if 0 <= c.io_counters().read_chars - n - size < 9000
        }
    return list(readers)


def test_processes_give_the_results_of_threads_even_if_one_dies(cli, photos, tmp_path):
    paths = [*sorted(photos.iterdir()) * 12, photos / "absent.jpg"]
    expected = cli("classify", *paths, *QUICK, "--draw", tmp_path / "alone", status=1).records
    with pooled("-", "--draw", tmp_path / "pooled") as process:
        assert ask(process, *paths[:3]) == expected[:3]
        assert len(process.children()) == 1  # a small job starts only the engine's
        workers = wait_for_workers(process, paths[0])
        assert ask(process, *paths) == expected
        workers[0].kill()
        for _ in workers:  # they take turns, and one request may be a single turn
            assert ask(process, *paths) == expected
        said = process.communicate()[1]
    assert process.returncode == 1
    assert "in 2 processes" in said
    assert said.count("Going on without a worker") == 1
    assert list(contents(tmp_path / "pooled").values()) == list(
        contents(tmp_path / "alone").values()
    )
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_workers_end_with_their_parent(photos, sent, status):
    with pooled("-") as process:
        wait_for_workers(process, photos / "coffee.png")
        ask(process, photos, *[photos] * 50)  # most of them are still to come
        os.killpg(process.pid, sent)  # as a terminal would
        # The workers hold standard error open for as long as they live.
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, said) == (status, "")


def test_the_engines_death_ends_the_run_with_a_message(photos):
    with pooled("-") as process:
        ask(process, photos / "coffee.png")
        [server] = process.children()
        server.kill()
        said = process.communicate(f"{photos}\n", timeout=60)[1]
    assert process.returncode == 2
    assert "was killed, or crashed" in said and "Traceback" not in said


def test_the_engines_process_ends_with_its_predictor(photos, monkeypatch):
    for module in engines, pools.processes:
        monkeypatch.setattr(module, "is_served", lambda device: True)
    monkeypatch.setattr(pools, "process_devices", lambda devices: ["cpu", "cpu"])
    monkeypatch.setattr(pools.processes, "LARGE_JOB", 2)
    before = set(psutil.Process().children())
    predictor = visiontool.Predictor("classify", device="cpu", precision="fp32", size=64)
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(predictor, sorted(photos.iterdir())))
    assert list(predictor.stream(photos)) == alone
    [server] = set(psutil.Process().children()) - before
    del predictor
    server.wait(10)


def test_workers_with_an_engine_each_give_the_same_results(photos, monkeypatch):
    """As on Windows, where no engine has a process of its own."""
    monkeypatch.setattr(pools, "process_devices", lambda devices: ["cpu", "cpu"])
    monkeypatch.setattr(pools.processes, "LARGE_JOB", 1)
    predictor = visiontool.Predictor("classify", device="cpu", size=64)
    alone = [predictor(photo) for photo in sorted(photos.iterdir())]
    monkeypatch.delattr(visiontool.Predictor, "examine")  # so that only a worker can answer
    assert list(predictor.stream(photos)) == alone


def test_another_user_is_not_listened_to(monkeypatch):
    ours, theirs = socket.socketpair()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with theirs, pytest.raises(Lost, match="another user"):
        served._line_over(ours)


def test_each_gpu_gets_the_processes_that_the_cores_can_feed(monkeypatch):
    def spread(device, cores):
        monkeypatch.setattr(pools, "allowed_cores", lambda: cores)
        return pools.process_devices(visiontool.Predictor("classify", device=device).devices)

    assert spread("cpu", 64) == ["cpu"]
    assert spread("cuda", 1) == ["cuda"]
    assert spread("cuda", 16) == ["cuda"] * 16
    assert spread("cuda", 192) == ["cuda"] * 24
    assert spread("cuda:0,1", 2) == ["cuda:0", "cuda:1"]
    assert spread("cuda:3,cuda:1,3", 5) == ["cuda:3", "cuda:1"] * 2


@pytest.mark.parametrize(("device", "words"), [("cuda:0,", "cuda:0,1"), ("cuda:98,99", "cuda:98")])
def test_a_wrong_list_of_devices_is_refused(cli, photos, device, words):
    assert words in cli("classify", photos, "--device", device, status=2).stderr


def test_chunks_keep_the_order_and_their_bound():
    shares = random.Random(0).choices([0.01, 0.1, 0.6, 3], k=500)
    chunks = list(gathered(shares, float))
    assert [share for chunk in chunks for share in chunk] == shares
    assert all(sum(chunk[:-1]) < 1 for chunk in chunks)


def test_a_chunk_does_not_wait_for_a_late_item_and_an_error_comes_in_its_turn():
    answered = threading.Event()

    def items():
        yield "first"
        answered.wait()
        yield "second"
        raise ValueError

    chunks = gathered(items(), lambda _: 0.01)
    assert next(chunks) == ["first"]
    answered.set()
    assert next(chunks) == ["second"]
    with pytest.raises(ValueError):
        next(chunks)
