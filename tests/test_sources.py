import json
import os
from pathlib import Path

from media import GREEN, RED, contents, save_image, save_video

pytest_plugins = ["faking"]


def paths(outcome):
    return [record["path"] for record in outcome.records]


def test_folders_are_walked_in_order_and_the_rest_is_counted(call):
    for name in "b.Jpeg", "a/z.JPG", "[1] é猫🙂.png", "._b.jpg", ".thumbs/x.jpg":
        save_image(Path("in", name))
    Path("in/notes.txt").write_text("hello")
    Path("in/a/up").symlink_to("..")
    os.mkfifo("in/pipe.jpg")
    done = call("tag in")
    assert paths(done) == ["in/[1] é猫🙂.png", "in/a/z.JPG", "in/b.Jpeg"]
    assert "3 images, 5 passed over" in done.stderr
    assert "cat 3" in done.stderr


def test_bad_files_get_error_records_and_the_run_goes_on(call, pets):
    (pets / "0.jpg").touch()
    (pets / "1.jpg").symlink_to("nowhere")
    (pets / "2.mp4").write_text("no video")
    save_image(pets / "3.png", size=(100, 100))
    done = call("tag absent.jpg pets --max-pixels 5000", status=1)
    causes = ["no such file", "empty", "link", "not an image or video", "--max-pixels"]
    assert all(c in record["error"] for c, record in zip(causes, done.records, strict=False))
    assert ["tag" in record for record in done.records] == [False] * 5 + [True] * 4


def test_a_named_file_is_tried_whatever_its_suffix(call):
    save_image(Path("a.jpg")).rename("photo.mp4")
    Path(save_video("a.mp4", [GREEN])).rename("clip.bin")
    Path("notes.txt").write_text("hello\n" * 999)
    photo, clip, notes = call("tag photo.mp4 clip.bin notes.txt", status=1).records
    assert (photo["tag"][0]["label"], "frame" in photo) == ("cat", False)
    assert (clip["tag"][0]["label"], clip["frame"]) == ("dog", 0)
    assert "not an image" in notes["error"]


def test_a_mistyped_source_suggests_the_nearest(call, pets):
    assert "Did you mean 'pets'" in call("tag pet", status=2).stderr


def test_videos_give_every_nth_frame(call):
    save_video("clip.mp4", [RED] * 3 + [GREEN] * 4)
    records = call("tag clip.mp4 --every 3 --draw out").records
    found = [(r["frame"], r["time"], r["tag"][0]["label"]) for r in records]
    assert found == [(0, 0.0, "cat"), (3, 0.3, "dog"), (6, 0.6, "dog")]
    assert sorted(contents("out")) == [f"clip.mp4-00000{frame}.jpg" for frame in (0, 3, 6)]


def test_a_video_cut_short_ends_in_an_error_record(call):
    video = save_video(Path("clip.avi"), [RED] * 80)
    os.truncate(video, video.stat().st_size // 2)
    *frames, last = call("tag clip.avi", status=1).records
    assert frames[0]["frame"] == 0
    assert "ends early" in last["error"]


def test_names_that_are_not_unicode_survive(call):
    photo, clip = (os.fsdecode(b"in/caf\xe9" + suffix) for suffix in (b".jpg", b".mp4"))
    save_image(Path(photo))
    Path(save_video("clip.mp4", [RED])).rename(clip)
    assert paths(call("detect in --draw drawn --report page.html")) == [photo, clip]
    for format in "paths", "csv", "table", "coco", "voc", "yolo":
        call("detect in --format", format, "--output", format)
    assert Path("paths").read_bytes() == b"in/caf\xe9.jpg\nin/caf\xe9.mp4\n"


def test_an_output_folder_inside_a_source_is_not_read_back(call, pets):
    first = call("detect pets --draw pets/z")
    assert len(first.records) == len(contents("pets/z")) == 4
    assert call("detect pets --draw pets/z --overwrite").stdout == first.stdout


def test_each_piped_path_is_answered_as_it_arrives(start, pets):
    process = start("tag -")
    for line in b"pets/a.jpg\n", b"\npets/b.png\r\n":
        process.stdin.write(line)
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["path"] == line.decode().strip()
    assert json.loads(process.communicate(b"pets/e.jpg")[0])["path"] == "pets/e.jpg"
    assert process.returncode == 0


def test_nul_separates_paths_in_and_out(start, call):
    save_image(Path("two\nlines.jpg"))
    process = start("tag -0 --format paths")
    assert process.communicate(b"two\nlines.jpg\0")[0] == b"two\nlines.jpg\0"
    unsafe = call("tag . --format paths")
    assert (unsafe.stdout, "-0" in unsafe.stderr) == ("", True)
