import base64
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from fake_analyzer import FakeAnalyzer
from media import GREEN, RED, contents, save_image, save_video

import visiontool
from visiontool.core.urls import Url

pytest_plugins = ["faking", "stores"]


def upload(s3, folder, bucket):
    s3.pipe({f"{bucket}/{folder}/{name}": data for name, data in contents(folder).items()})
    return f"{bucket}/{folder}"


def stored(s3, url):
    """As `contents`, of a URL."""
    if s3.isfile(url):
        return s3.cat_file(url)
    keys = [key for key in s3.find(url) if ".resume" not in key]
    return {f"s3://{key}".removeprefix(f"{url}/"): s3.cat_file(key) for key in keys}


@pytest.fixture
def web(pets):
    """The working folder over HTTP, for a password or a key in the query."""

    class Guarded(SimpleHTTPRequestHandler):
        def send_head(self):
            password = "Basic " + base64.b64encode(b"me:sesame").decode()
            if "key=sesame" in self.path or self.headers["Authorization"] == password:
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Guarded) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_stored_folder_gives_the_records_of_a_local_one(call, pets, s3, bucket):
    for name in "c.png", "[1] é猫?::*.png", ".hidden.png":
        save_image(pets / name)
    save_video(pets / "clip.mp4", [RED, GREEN])
    (pets / "empty.jpg").touch()
    (pets / "notes.txt").write_text("hello")
    folder = upload(s3, pets, bucket)
    here = call("detect pets --draw here", status=1)
    there = call("detect", folder, "--draw", "there", status=1)
    assert there.stdout.replace(f"{bucket}/", "") == here.stdout
    assert "9 images, 1 failed, 2 passed over" in there.stderr
    assert contents("there") == contents("here")
    assert visiontool.Predictor("tag")(f"{folder}/b.png")["tag"][0].label == "dog"


@pytest.mark.parametrize("format", ["jsonl", "csv", "coco", "yolo"])
def test_stored_results_are_kept_resumed_and_replaced(call, pets, s3, bucket, format):
    def detect(place, *more, status=0):
        places = f"--output {place}/out --draw {place}/drawn"
        return call(f"detect pets --format {format} {places}", *more, status=status)

    detect(bucket)
    before = stored(s3, bucket)
    assert "--overwrite" in detect(bucket, status=2).stderr
    assert "--threshold was" in detect(bucket, "--resume", "--threshold", 0.9, status=2).stderr
    assert stored(s3, bucket) == before
    save_image(pets / "z.png", GREEN)
    detect(bucket, "--resume")
    assert FakeAnalyzer.analyzed == 1
    detect("here")
    assert stored(s3, bucket) == contents("here")
    save_image(pets / "a.jpg", GREEN)
    for place in bucket, "here":
        detect(place, "--overwrite")
    assert stored(s3, bucket) == contents("here")


def test_a_kill_loses_nothing_stored_and_another_machine_resumes(call, pets, s3, bucket, tmp_path):
    os.chdir(pets)
    command = "detect . - --output {0}/out.csv --draw {0}/drawn --report {0}/a.html"
    program = (
        "import runpy, fake_analyzer, visiontool.outputs.staging as staging; staging.PERIOD = 0;"
        "staging._WORK_PER_COPY = 1e6; runpy.run_path(fake_analyzer.__file__, run_name='__main__')"
    )
    arguments = [sys.executable, "-c", program, *command.format(bucket).split()]
    paths = os.pathsep.join(sys.path)
    env = os.environ | {"VISIONTOOL_CACHE": str(tmp_path / "lost"), "PYTHONPATH": paths}
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, env=env) as process:
        # One record is stored, and the drawings have run ahead of it.
        while len(s3.find(f"{bucket}/drawn")) < 4 or not s3.size(f"{bucket}/out.csv"):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert stored(s3, f"{bucket}/out.csv").count(b"\n") == 2
    command = command.replace(" - ", " ")
    call(command.format(bucket), "--resume")
    assert FakeAnalyzer.analyzed == 3
    call(command.format("../here"))
    assert stored(s3, bucket) == contents("../here")


def test_results_that_cannot_be_stored_are_kept_here(start, pets, s3, bucket):
    process = start(f"tag pets absent.jpg - --output {bucket}/out.jsonl")
    assert b"absent.jpg" in process.stderr.readline()
    s3.rm(bucket, recursive=True)
    said = process.communicate()[1].decode()
    assert process.returncode == 2
    kept = Path(said.partition("a copy is in ")[2].strip().removesuffix("."))
    assert contents(kept / "output").count(b"\n") == 5
    shutil.rmtree(kept)


def test_stored_photos_and_edits_are_never_replaced(call, pets, s3, bucket):
    folder = upload(s3, pets, bucket)
    call(f"detect pets --output {bucket}/out.csv")
    s3.pipe(f"{bucket}/out.csv", b"edited")
    before = stored(s3, bucket)
    for options in f"pets --draw {folder}", f"{folder} --draw {bucket}":
        call(f"detect {options} --overwrite", status=2)
    refusal = call(f"detect pets --output {bucket}/out.csv --resume", status=2)
    assert f"{bucket}/out.csv was changed" in refusal.stderr
    assert stored(s3, bucket) == before


def test_wrong_urls_are_one_clear_line(call, pets, bucket):
    for command, words in {
        f"tag {bucket}/absent": "No such file",
        "tag nonesuch://a/b.jpg": "Protocol not known",
        f"tag pets --output {bucket}-absent/out.jsonl": "No such file",
        f"tag pets --output {bucket}": "a folder",
    }.items():
        [line] = call(command, status=2).stderr.splitlines()
        assert words in line


def test_credentials_reach_the_server_and_nothing_else(call, web):
    names = "a.jpg", "b.png", "absent.jpg"
    urls = [f"http://me:sesame@{web}/pets/{name}" for name in names]
    urls += [f"http://{web}/pets/a.jpg?key=sesame{n}" for n in (1, 2)]
    urls += [f"http://me:sesame-old@{web}/pets/a.jpg"]
    options = "--output", "out/a.jsonl", "--draw", "out/drawn", "--report", "out/a.html"
    said = call("tag", *urls, *options, status=1).stderr
    records = list(map(json.loads, contents("out/a.jsonl").splitlines()))
    assert ["tag" in record for record in records] == [True, True, False, True, True, False]
    assert "403" in records[-1]["error"]
    assert len({record["path"] for record in records[:5]}) == 5
    said += call("tag", *urls, *options, "--resume", status=1).stderr
    assert FakeAnalyzer.analyzed == 0
    said += call("tag", urls[-1], status=2).stderr
    said += call("tag pets --output", urls[0], status=2).stderr
    said += call("tag pets --model", urls[0], status=2).stderr
    written = [(str(f), f.read_bytes()) for f in Path("out").rglob("*") if f.is_file()]
    assert "sesame" not in said + str(written)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("s3://KEY:se/cret@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("sftp://me:p@ss@host:22/a@2x.png", "sftp://host:22/a@2x.png"),
        ("https://token@host/a.jpg", "https://host/a.jpg"),
        ("http://[::1]:80/a@2x.png", None),
        ("http://host:80/a@2x.png", None),
        ("s3://bucket/me@home/12:30/what?.jpg", None),
        ("abfs://photos@account.dfs.core.windows.net/a.jpg", None),
    ],
)
def test_only_credentials_are_left_out(address, shown):
    assert str(Url(address)) == (shown or address)


def test_an_existing_local_path_is_literal(call):
    save_image(Path("nonesuch:/a/b.jpg"))
    assert call("tag nonesuch://a").records[0]["path"] == "nonesuch://a/b.jpg"


def test_file_urls_are_the_same_files(call, pets):
    here = Path.cwd().as_uri()
    call(f"detect {here}/pets --output {here}/new/a.json")
    call("detect pets --output a.json")
    assert contents("new") == {"a.json": contents("a.json")}
    assert "holds the source" in call(f"detect pets --draw {here}", status=2).stderr


def test_a_local_run_imports_neither_fsspec_nor_ray(start, pets):
    process = start("run pets --output a --draw b", env=os.environ | {"PYTHONVERBOSE": "1"})
    imports = process.communicate()[1]
    assert b"import 'cv2'" in imports
    assert b"import 'fsspec'" not in imports
    assert b"import 'ray'" not in imports
