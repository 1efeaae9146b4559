import errno
import shutil
import tracemalloc

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from visiontool.core.images import Picture
from visiontool.core.records import Finding, Record
from visiontool.outputs.pages import gallery
from visiontool.outputs.pages.gallery import Gallery, tile

MARKUP = '</script><!--<b>"&amp;猫'
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def entry(path, *found, size=(64, 48), **facts):
    """A tile of (task, label, score) findings."""
    results = {}
    for task, label, score in found:
        box = (5, 5, 40, 40) if task == "detect" else None
        results.setdefault(task, []).append(Finding(label, 0, score, box))
    picture = Picture(np.full((size[1], size[0], 3), 100, np.uint8), *size)
    return tile(picture, Record(path, *size, results, **facts), {})


def write(path, tiles):
    page = Gallery(path)
    for each in tiles:
        page.add(each)
    page.close()
    return path


@pytest.fixture(scope="module")
def pets():
    return [
        entry("home/Cat.jpg", ("detect", "cat", 0.57), ("detect", "dog", 0.95), size=(1600, 1200)),
        entry("home/kitten.jpg", ("tag", "cat", 0.9)),
        entry("park/empty.mp4", size=(5000, 3), frame=0, time=0.0),
        tile(None, Record("park/cut.jpg", error="the JPEG ends early"), {}),
    ]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Open a gallery of tiles. It must run without errors, and ask for no other file."""
    page, path = browser.new_page(), tmp_path / "<i>{page}.html"
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(tiles):
        page.goto(write(path, tiles).as_uri())
        return page

    yield open_page
    page.close()
    assert not errors
    assert len([url for url in requests if not url.startswith("data:")]) == 1


def paths(page):
    return page.locator(".tile .path").all_text_contents()


def test_label_and_score_must_hold_of_the_same_finding(show, pets):
    page = show(pets)
    assert page.inner_text("#count") == "4 of 4 images, 1 failed"
    page.select_option("#label", "cat")
    page.fill("#score", "57")
    assert paths(page) == ["home/Cat.jpg", "home/kitten.jpg"]
    page.select_option("#order", label="Highest score first")
    assert paths(page) == ["home/kitten.jpg", "home/Cat.jpg"]
    page.fill("#score", "58")
    assert paths(page) == ["home/kitten.jpg"]
    page.select_option("#task", "detect")
    assert paths(page) == [] and page.is_visible("#none")


def test_paths_failures_and_empty_images_can_be_found(show, pets):
    page = show(pets)
    page.fill("#search", "CAT.")
    assert paths(page) == ["home/Cat.jpg"]
    page.fill("#search", "")
    page.select_option("#kind", "empty")
    assert paths(page) == ["park/empty.mp4 · frame 0"]
    page.select_option("#kind", "failed")
    assert page.inner_text(".tile .picture") == "the JPEG ends early"


def test_a_click_opens_the_large_view(show, pets):
    page = show(pets)
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 288)
    page.locator(".tile").first.click()
    expect(page.locator("#stage img")).to_have_js_property("naturalWidth", 880)
    assert page.inner_text("#findings").split() == ["detect", "cat", "57%", "dog", "95%"]
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#name") == "home/kitten.jpg"
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()


def test_names_stay_text(show):
    failure = tile(None, Record("\udce9.jpg", error=MARKUP), {})
    page = show([entry(MARKUP, (MARKUP, MARKUP, 0.5)), failure])
    assert paths(page) == [MARKUP, r"\udce9.jpg"]
    assert page.inner_text(".tile .bad") == MARKUP
    page.select_option("#label", MARKUP)
    page.click(".tile")
    assert page.inner_text("#findings").split() == [MARKUP, MARKUP, "50%"]
    assert page.inner_text("h1") == page.title() == "<i>{page}"
    assert page.locator("b, i").count() == 0


def test_only_the_tiles_in_sight_exist(show, pets):
    page = show([pets[1]] * 9_999 + [entry("last.jpg")])
    assert 0 < len(paths(page)) < 60
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.get_by_title("last.jpg")).to_be_in_viewport()
    assert len(paths(page)) < 60 and paths(page)[-1] == "last.jpg"


def test_a_full_page_says_so(show, pets, monkeypatch, capsys):
    monkeypatch.setattr(gallery, "MAX_IMAGES", 3)
    monkeypatch.setattr(gallery, "MAX_LARGE_VIEWS", 1)
    page = show([pets[0]] * 5)
    assert len(paths(page)) == 3
    assert "first 3 of 5 images" in page.inner_text("#limit")
    assert capsys.readouterr().err.count("full at 3 images") == 1
    page.locator(".tile").nth(1).click()
    expect(page.locator("#stage img")).to_have_js_property("naturalWidth", 288)
    assert "large view" in page.inner_text("#about")


def test_an_empty_page_follows_the_colour_scheme(show):
    page = show([])
    assert page.inner_text("#count") == "0 of 0 images"
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 24)")


def test_the_page_appears_only_when_closed(tmp_path, pets):
    page = Gallery(tmp_path / "new" / "page.html")
    page.add(pets[0])
    assert not list(tmp_path.rglob("*.html"))
    page.close()
    page.close()
    [written] = (tmp_path / "new").iterdir()
    assert "home/Cat.jpg" in written.read_text("utf-8")


def test_a_full_disk_leaves_the_earlier_page(tmp_path, pets, monkeypatch):
    def refuse(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = write(tmp_path / "page.html", pets)
    earlier, page = path.read_bytes(), Gallery(path)
    monkeypatch.setattr(page._file, "write", refuse)
    with pytest.raises(OSError, match="No space"):
        page.add(pets[0])
    page.close()
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == earlier


def test_tiles_are_not_kept_in_memory(tmp_path):
    tiles = (gallery.Tile("{}", [f"{n:10000}"]) for n in range(1000))
    tracemalloc.start()
    size = write(tmp_path / "page.html", tiles).stat().st_size
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 10
