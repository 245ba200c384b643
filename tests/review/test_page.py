"""The review page, end to end in headless Chromium."""

import shutil
import signal
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers.paths import EXAMPLES, STORED
from helpers.review import LAPTOP_VIEWPORT, build_row, launch_chromium, read_columns, run_review_server, write_rows
from helpers.videos import write_video

TIMEOUT_MS = 30_000
# Resolves to the playback times of one whole loop.
RECORD_LOOP_SCRIPT = """video => new Promise((resolve) => {
    const loops = [[]];
    const sample = () => {
        if (video.currentTime < loops.at(-1).at(-1)) loops.push([]);
        loops.at(-1).push(video.currentTime);
        loops.length > 2 ? resolve(loops[1]) : requestAnimationFrame(sample);
    };
    sample();
})"""
WAIT_FOR_ERROR_SCRIPT = "video => video.error ? null : new Promise((resolve) => video.onerror = () => resolve())"
WAIT_FOR_PLAYBACK_SCRIPT = """video => new Promise((resolve) => {
    video.ontimeupdate = () => video.currentTime > 0.1 && resolve();
})"""
COUNT_OBSCURED_SCRIPT = """elements => elements.filter((element) => {
    const { x, width, bottom } = element.getBoundingClientRect();
    return !element.contains(document.elementFromPoint(x + width / 2, bottom - 2));
}).length"""

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that serves rows, and returns the page and the server. The page must raise no error, and make no
    request to another origin.
    """
    with ExitStack() as stack:
        context = stack.enter_context(browser.new_context(viewport=LAPTOP_VIEWPORT))
        context.set_default_timeout(TIMEOUT_MS)
        problems, request_urls, servers = [], [], []
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
        context.on("request", lambda request: request_urls.append(request.url))

        def serve_rows(rows):
            results = write_rows(tmp_path / "rows.jsonl", rows)
            servers.append(stack.enter_context(run_review_server(results, tmp_path / "out.csv")))
            page = context.new_page()
            page.goto(servers[-1].url)
            expect(page.locator("#position")).to_contain_text("Row")
            return page, servers[-1]

        yield serve_rows
        assert problems == []
        assert all(url.startswith(("blob:", *(server.url for server in servers))) for url in request_urls)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def expect_text(page, element_id, text):
    expect(page.locator(f"#{element_id}")).to_contain_text(text)


def write_short_video(path, frame_count=8, **options):
    return write_video(path, [np.full((48, 64, 3), index, np.uint8) for index in range(frame_count)], **options)


def test_keyboard_decisions_are_saved_and_survive_reload(open_page, tmp_path):
    video, out = write_short_video(tmp_path / "clip.mp4"), tmp_path / "out.csv"
    rows = [build_row(video, "book", "bible", "wallet", "soup", "tea") for _ in range(30)]
    rows[0]["predictions"][0]["synonyms"] = ["novel", "volume"]
    rows[6]["annotation"] = "HAUS1A"
    page, _ = open_page(rows)
    expect(page.locator(".candidate").first).to_have_text("1book60.0%also novel, volume")
    for viewport in ({"width": 1280, "height": 620}, LAPTOP_VIEWPORT):
        page.set_viewport_size(viewport)
        assert page.locator("main button, #stage").evaluate_all(COUNT_OBSCURED_SCRIPT) == 0

    press_keys(page, "Enter", "2", "n", *"/compu", "Enter", *"/=A1", "Enter", *"/boo", "ArrowUp", "Enter", "0", "u")
    expect_text(page, "notice", "undone")
    expect_text(page, "progress-text", "6 of 30 reviewed")
    expect_text(page, "save-status", "Saved")
    assert read_columns(out, "gloss", "status") == [
        ("book", "accepted"),
        ("bible", "corrected"),
        ("", "not_a_sign"),
        ("computer", "corrected"),
        ("'=A1", "corrected"),
        ("boo", "corrected"),
        ("HAUS1A", "corrected"),
        ("", "undone"),
    ]
    page.reload()
    expect_text(page, "position", "Row 7 of 30")
    press_keys(page, "ArrowUp", "ArrowUp")
    expect(page.locator(".candidate.default b")).to_have_text("=A1")
    page.locator(".candidate", has_text="soup").dblclick()
    expect_text(page, "row-list", "soup")
    expect_text(page, "position", "Row 6 of 30")
    press_keys(page, "Control+z")
    expect_text(page, "row-list", "=A1")
    press_keys(page, "?")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_span_loops_slows_down_and_is_adjusted(open_page, tmp_path):
    video = write_short_video(tmp_path / "lesson.mpg", 150, codec="mpeg2video")
    page, _ = open_page([build_row(video, "book", start=start, end=start + 0.4, signer=1) for start in (3, 4)])
    times = page.locator("video").evaluate(RECORD_LOOP_SCRIPT)
    assert min(times) == pytest.approx(0.9, abs=0.2)  # the clip has 0.8 s of context before the span
    assert max(times) < 1.9
    press_keys(page, "s")
    expect(page.locator("video")).to_have_js_property("playbackRate", 0.5)
    press_keys(page, " ")
    expect(page.locator("video")).to_have_js_property("paused", True)

    press_keys(page, "w", "w", "q", *["Shift+R"] * 6, "e")  # past the end of the loaded clip
    expect_text(page, "start-time", "0:03.04")
    expect_text(page, "end-time", "0:04.56")
    press_keys(page, "1")
    expect_text(page, "start-time", "0:04.00")
    page.locator("#end-handle").drag_to(page.locator("#timeline"))
    expect_text(page, "end-time", "0:04.2")
    press_keys(page, "1")
    expect_text(page, "notice", "Every row in this list is reviewed")
    [first_span, second_span] = read_columns(tmp_path / "out.csv", "start", "end", "signer")
    assert first_span == ("3.04", "4.56", "1")
    assert float(second_span[1]) == pytest.approx(4.22, abs=0.03)
    press_keys(page, "x")
    expect_text(page, "notice", "Saved 2 spans")
    assert (tmp_path / "lesson.reviewed.eaf").exists()


def test_every_kind_of_file_plays_and_text_stays_text(open_page, tmp_path):
    markup = "<img src=x onerror=console.log(1)>"
    damaged = write_video(
        tmp_path / "damaged.mp4", np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8)
    )
    content = bytearray(damaged.read_bytes())
    sample_offset = content.index(b"mdat") + 4
    for _ in range(15):  # to a later NAL unit, whose length is then corrupted
        sample_offset += 4 + int.from_bytes(content[sample_offset : sample_offset + 4])
    content[sample_offset] = 0x7F
    damaged.write_bytes(content)
    paths = [
        write_short_video(tmp_path / f"{markup}.mp4"),
        write_short_video(tmp_path / "hevc.mov", codec="libx265", pixels="yuv420p10le"),
        damaged,
        shutil.copy(STORED / "pose-1.npz", tmp_path),
    ]
    page, _ = open_page([build_row(path, markup) for path in [tmp_path / "absent.mp4", *paths]])
    expect_text(page, "stage-message", "absent.mp4: no such file")
    for path in paths:
        press_keys(page, "ArrowDown")
        expect(page.locator("#row-path")).to_have_text(str(path))
        if path == damaged:  # Chromium stops at the damage, and the page replaces the element
            page.locator("video").evaluate(WAIT_FOR_ERROR_SCRIPT)
            expect(page.locator("video")).to_have_js_property("error", None)
        page.locator("video").evaluate(WAIT_FOR_PLAYBACK_SCRIPT)
    expect(page.locator(".candidate b")).to_have_text(markup)
    press_keys(page, "/", "<")
    expect_text(page, "suggestions", markup)
    assert page.locator("img").count() == 1  # the icon


def test_filters_apply_by_keyboard_and_survive_reload(open_page):
    fields = [("book", 0.9, 1), ("family", 0.2, 2), ("book", 0.5, 2), ("bookshelf", 0.1, 1)]
    rows = [
        build_row(EXAMPLES[0], gloss, score=score, signer=signer, start=index / 10, end=0.5)
        for index, (gloss, score, signer) in enumerate(fields)
    ]
    page, server = open_page(rows)
    glosses = page.locator("#row-list b")
    press_keys(page, "o", "ArrowDown", "Escape")
    expect(glosses).to_have_text(["bookshelf", "family", "book", "book"])
    press_keys(page, *"fbook", "Enter")
    expect(glosses).to_have_text(["book", "book"])
    press_keys(page, "1")
    expect_text(page, "progress-text", "1 of 4")
    press_keys(page, "o", "Tab", "p", "Escape")
    expect_text(page, "position", "Row 1 of 1")
    page.reload()
    expect_text(page, "candidates", "90.0%")
    expect_text(page, "position", "Row 1 of 1")
    press_keys(page, "o", "Tab", "Tab", "2")
    expect_text(page, "stage-message", "No row matches")
    server.decide(1, "family")  # as another tab would
    expect_text(page, "progress-text", "2 of 4")


def test_page_reports_unsaved_decision_and_stopped_server(open_page, tmp_path):
    video, out = write_short_video(tmp_path / "clip.mp4"), tmp_path / "out.csv"
    rows = [build_row(video, "book") for _ in range(4)]
    page, server = open_page(rows)
    held_routes = []
    page.route("**/decision", lambda route: held_routes.append(route), times=1)
    with page.expect_request("**/decision"):
        press_keys(page, "1")
    expect_text(page, "position", "Row 2 of 4")
    expect_text(page, "save-status", "Saving")
    expect_text(page, "progress-text", "0 of 4")
    held_routes[0].continue_()
    expect_text(page, "save-status", "✓ Saved")

    out.write_bytes(out.read_bytes().replace(b"book", b"bible", 1))
    press_keys(page, "1")
    expect_text(page, "alert", "another program changed it")
    expect_text(page, "position", "Row 2 of 4")
    server.stop(signal.SIGKILL)
    expect_text(page, "alert", "The server is gone")
    press_keys(page, "1")
    expect_text(page, "save-status", "Not saved")

    page, _ = open_page(rows)
    expect_text(page, "position", "Row 2 of 4")
    expect(page.locator("#row-list b").first).to_have_text("bible")
