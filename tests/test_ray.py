import asyncio
import ipaddress
import json
import pickle
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from media import GREEN, RED, contents, save_video

from visiontool.core.errors import UserError
from visiontool.core.models import load_model
from visiontool.predict.pools.ray_cluster import Actors

pytest_plugins = ["stores"]

QUICK = "--size", "64", "--device", "cpu"
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture(autouse=True)
def apart(monkeypatch, tmp_path):
    """From any Ray of the user's. Its folder holds sockets, whose paths must be short."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield


@pytest.fixture
def cluster(s3, tmp_path_factory):
    """Its address and second node. Relative paths lead nowhere there, as on another machine."""
    command = [sys.executable, Path(__file__).with_name("two_nodes.py")]
    with subprocess.Popen(command, **PIPES, cwd=tmp_path_factory.mktemp("nodes")) as nodes:
        address, raylet = nodes.stdout.readline().decode().split()
        yield address, psutil.Process(int(raylet))


@contextmanager
def running(*arguments):
    """`classify`, reading its paths from a pipe."""
    command = [sys.executable, "-m", "visiontool", "classify", "-", *QUICK, *map(str, arguments)]
    with psutil.Popen(command, **PIPES, text=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def send(process, paths):
    print(*paths, sep="\n", file=process.stdin, flush=True)


def until(condition, process):
    deadline = time.monotonic() + 120
    while not (met := condition()):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return met


def lines(path):
    return sorted(Path(path).read_text().splitlines()) if Path(path).exists() else []


def test_no_record_is_lost_or_doubled_when_a_node_dies(cli, cluster, photos, s3, bucket):
    address, raylet = cluster
    shutil.copy(load_model("imagenet").path, "mine.safetensors")
    Path("in").mkdir()
    for number in range(200):
        shutil.copy(Path(photos, "chelsea.png"), Path(f"in/{number:03}.png"))
    s3.pipe(f"{bucket}/coffee.png", contents(photos / "coffee.png"))
    paths = [f"{bucket}/coffee.png", "absent.jpg", save_video("clip.mp4", [RED, GREEN]), "in"]
    options = "--model", "mine.safetensors", "--top", 1
    here = *options, *QUICK, "--output", "here.jsonl", "--draw", "here"
    cli("classify", "-", *here, input="\n".join(paths), status=1)

    def loaded_actors():
        actors = [each for each in raylet.children() if "MapWorker" in " ".join(each.cmdline())]
        return [a for a in actors if any("intel_cpu" in m.path for m in a.memory_maps())]

    with running(*options, "--output", "ray.jsonl", "--draw", "ray", "--ray", address) as process:
        send(process, paths[:3])
        until(lambda: len(lines("ray.jsonl")) == 4, process)  # each path as it arrives
        [actor] = until(loaded_actors, process)
        time.sleep(2)
        actor.suspend()  # so that it is sure to die with work in hand
        send(process, paths[3:])
        until(lambda: len(lines("ray.jsonl")) > 40, process)
        for each in *raylet.children(), raylet:
            each.kill()
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 1, said
    assert "204 images, 1 failed" in said
    assert "2 Ray actors" in said
    assert lines("ray.jsonl") == lines("here.jsonl")
    order = [json.loads(line)["path"] for line in Path("ray.jsonl").read_text().splitlines()[4:]]
    assert order != sorted(order)  # the lost chunks came late
    assert contents("ray") == contents("here")


def test_a_local_ray_resumes_and_keeps_to_loopback(cli, photos, s3, bucket):
    first, *_ = paths = sorted(photos.iterdir())
    output = "--output", f"{bucket}/out.csv", "--resume"
    cli("classify", first, *QUICK, *output)
    with running(*output, "--draw", "drawn", "--ray", "local") as process:
        send(process, paths)
        until(lambda: len(contents("drawn")) == 4 if Path("drawn").exists() else None, process)
        family = [process, *process.children(recursive=True)]
        assert not any("dashboard.py" in " ".join(each.cmdline()) for each in family)
        sockets = [one for each in family for one in each.net_connections()]
        hosts = {end.ip.removeprefix("::ffff:") for one in sockets for end in one[3:5] if end}
        assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
        printed, said = process.communicate(timeout=60)
    assert (process.returncode, printed, len(said.splitlines())) == (0, "", 3), said
    assert "4 images, 1 done earlier" in said
    expected = cli("classify", *paths, *QUICK, "--format", "csv").stdout
    assert sorted(s3.cat(output[1]).decode().splitlines()) == sorted(expected.splitlines())


def test_an_address_that_does_not_answer_is_one_line(cli, photos):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*deaf.getsockname())
        said = cli("classify", photos, "--ray", address, "--output", "a.jsonl", status=2).stderr
    assert f"No Ray cluster answers at {address}" in said
    assert not list(Path().iterdir())


def test_a_missing_extra_is_named(cli, photos):
    Path("ray.py").write_text("raise ModuleNotFoundError(name='ray')")  # first on the path
    assert "visiontool[ray]" in cli("tag", photos, "--ray", "local", status=2).stderr


def test_a_chunk_that_kills_every_worker_ends_the_run():
    from visiontool.predict.pools.ray_actors import Exchange

    async def crash_again_and_again():
        exchange = Exchange()
        await exchange.put(b"poison")
        taken = [await exchange.take(0) for _ in range(7)]
        return taken, pickle.loads(await exchange.collect(0))

    taken, answer = asyncio.run(crash_again_and_again())
    assert taken == [b"poison"] * 5 + [None] * 2
    assert isinstance(answer, UserError)


def test_actors_fill_the_cluster():
    head, box = {"CPU": 4}, {"CPU": 48, "GPU": 4}
    assert Actors.filling([head, box, box], "auto") == Actors(count=8, cores=12, gpus=1)
    assert Actors.filling([head, box], "cpu") == Actors(count=13, cores=4, gpus=0)
    assert Actors.filling([{}, {"CPU": 64}], "auto") == Actors(count=8, cores=8, gpus=0)
    for nodes, device in ([head], "cuda"), ([{}], "auto"):
        with pytest.raises(UserError, match="cluster has no"):
            Actors.filling(nodes, device)
