import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from fake_analyzer import FakeAnalyzer, save_model
from media import GREEN, RED, contents, save_image, save_video

pytest_plugins = ["faking"]

FORMATS = ["jsonl", "csv", "table", "paths", "coco", "yolo", "voc", "png"]


@pytest.fixture
def mixed(pets):
    """Photos, two of them of one stem, a video and a broken file."""
    save_image(pets / "a.png", GREEN)
    save_video(pets / "b.mp4", [GREEN, GREEN, RED, GREEN])
    (pets / "c/broken.jpg").touch()


@pytest.fixture
def many(faked):
    for number in range(60):
        save_image(Path(f"many/{number:02}.png"), (RED, GREEN)[number % 3 > 0])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("has", ["", "--has dog"])
def test_a_finished_run_goes_on_with_new_images(call, mixed, format, has):
    command = f"segment pets --format {format} {has} --output"
    call(command, "resumed", "--resume", status=1)
    save_image(Path("pets/z.png"), GREEN)
    assert "10 done earlier" in call(command, "resumed", "--resume", status=1).stderr
    assert FakeAnalyzer.analyzed == 1
    call(command, "unbroken", status=1)
    assert contents("resumed") == contents("unbroken")


@pytest.mark.parametrize("options", ["jsonl", "jsonl --has dog", "csv", "paths --has dog"])
def test_an_output_cut_anywhere_is_completed(call, mixed, options):
    command = f"detect pets pets/a.jpg --output out --format {options}"
    call(command, status=1)
    whole = contents("out")
    for length in 0, 3, len(whole) - 1, *random.Random(0).sample(range(len(whole)), 4):
        os.truncate("out", length)
        call(command, "--resume", status=1)
        assert contents("out") == whole


@pytest.mark.parametrize("options", ["jsonl --has dog", "coco", "yolo"])
def test_a_killed_run_ends_as_an_unbroken_one(call, start, many, options):
    command = (
        f"detect many --format {options} --output {{0}} --draw {{0}}.d --report {{0}}.d/a.html"
    )
    slow = os.environ | {"FAKE_SECONDS": "0.05"}
    process = start(command.format("resumed"), env=slow)
    while len(list(Path("resumed.d").glob("*.png"))) < 8 and process.poll() is None:
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    call(command.format("resumed"), "--resume")
    assert 0 < FakeAnalyzer.analyzed < 60
    call(command.format("unbroken"))
    assert contents("resumed") == contents("unbroken")
    assert contents("resumed.d") == contents("unbroken.d")


@pytest.mark.parametrize(
    "options", ["--threshold 0.9", "--model other", "--has dog", "--every 2", "--format csv"]
)
def test_other_settings_are_refused(call, pets, options):
    save_model("other", "detect", threshold=0.1)
    call("detect pets --output out")
    before = contents("out")
    refusal = call(f"detect pets --output out --resume {options}", status=2)
    assert f"{options.split()[0]} was" in refusal.stderr
    assert (contents("out"), FakeAnalyzer.loads) == (before, 0)


def test_a_copy_of_jsonl_is_resumed_by_the_same_task_only(call, pets):
    call("detect pets/a.jpg --output out.jsonl")
    shutil.copy("out.jsonl", "copy.jsonl")
    assert "other models" in call("tag pets --output copy.jsonl --resume", status=2).stderr
    call("detect", pets.absolute(), "--output", "copy.jsonl", "--resume")
    assert (FakeAnalyzer.analyzed, contents("copy.jsonl").count(b"\n")) == (3, 4)


@pytest.mark.parametrize("output", ["out.csv", "out.json", "out.jsonl"])
def test_edits_are_never_lost(call, pets, output):
    call("detect pets --output", output)
    Path(output).write_bytes(edited := contents(output).replace(b"cat", b"lynx"))
    assert "leaves it alone" in call("detect pets --resume --output", output, status=2).stderr
    assert contents(output) == edited


def test_a_file_that_is_not_ours_is_left_alone(call, pets):
    Path("notes").write_text("no line end")
    call("detect pets --resume --output notes", status=2)
    assert contents("notes") == b"no line end"


def test_ctrl_c_leaves_whole_records_and_the_output_has_one_writer(call, start, pets):
    process = start("detect - --output out.json --draw drawn")
    process.stdin.write(b"pets/a.jpg\nabsent.jpg\n")
    process.stdin.flush()
    assert b"absent.jpg" in process.stderr.readline()
    assert "Another run" in call("detect pets --output out.json --overwrite", status=2).stderr
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert b"Traceback" not in process.stderr.read()
    assert [image["file_name"] for image in json.loads(contents("out.json"))["images"]] == [
        "pets/a.jpg"
    ]


def test_a_closed_pipe_ends_the_run_quietly(start, faked):
    save_video("clip.avi", [RED] * 1000)
    process = start("run clip.avi")
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_a_full_disk_is_one_line_and_harms_nothing(call, start, many):
    def fill_up_at_200_kb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    command = f"run {'many ' * 8} --output"
    process = start(f"{command} out.jsonl", preexec_fn=fill_up_at_200_kb)
    assert process.communicate()[1] == b"Error: out.jsonl: File too large.\n"
    assert process.returncode == 2
    assert contents("out.jsonl").endswith(b"}\n")
    call(command, "out.jsonl", "--resume")
    call(command, "unbroken.jsonl")
    assert contents("out.jsonl") == contents("unbroken.jsonl")
