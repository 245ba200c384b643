"""Time the review page in headless Chromium: opening a large file, moving to the next clip, and saving a decision.

python benchmarks/review.py VIDEO_DIRECTORY POSE_DIRECTORY
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page
from timing import print_machine, print_row

import slrpipe
from slrpipe.review.corrections import COLUMNS
from slrpipe.utils.tables import open_csv_writer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.review import LAPTOP_VIEWPORT, launch_chromium, run_review_server

ROW_COUNT = 100_000
REPEAT_COUNT = 3
KEY_COUNT = 30
KEY_INTERVAL_SECONDS = 1.0
DECISION_COUNT = 200
# Records, for each key, the time until the next clip has presented a frame while it is playing.
LATENCY_SCRIPT = """() => {
    window.latencies = [];
    let keyTime;
    addEventListener("keydown", (event) => (keyTime = event.timeStamp), true);
    new MutationObserver(() => {
        const video = document.querySelector("video");
        video?.requestVideoFrameCallback(() => video.paused || latencies.push(performance.now() - keyTime));
    }).observe(document.getElementById("video-container"), { childList: true });
}"""


def build_signs(paths: list[Path], start: float = 0.2, end: float = 1.4) -> list[slrpipe.Sign]:
    predictions = tuple(slrpipe.Prediction(gloss, 0.1234) for gloss in ("book", "family", "forget", "soup", "tea"))
    return [slrpipe.Sign(path=str(path), start=start, end=end, predictions=predictions) for path in paths]


def wait_for_playback(page: Page) -> None:
    page.locator("video").evaluate("video => new Promise((resolve) => video.requestVideoFrameCallback(resolve))")


def measure_opening(browser: Browser, results: Path, out: Path) -> tuple[float, ...]:
    """Return the seconds from the start to the URL, the rows and the first clip, and the server's CPU time."""
    with browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
        start_time = time.perf_counter()
        with run_review_server(results, out) as server:
            url_seconds = time.perf_counter() - start_time
            page.goto(server.url, wait_until="commit")
            page.locator("#row-list b").first.wait_for(state="attached")
            rows_seconds = time.perf_counter() - start_time
            cpu_seconds = sum(psutil.Process(server.process.pid).cpu_times()[:2])
            wait_for_playback(page)
            return url_seconds, rows_seconds, time.perf_counter() - start_time, cpu_seconds


def measure_key_latencies(browser: Browser, results: Path, out: Path) -> list[float]:
    """Return milliseconds for each key. The next key follows `KEY_INTERVAL_SECONDS` after the clip starts."""
    with browser.new_page(viewport=LAPTOP_VIEWPORT) as page, run_review_server(results, out) as server:
        page.goto(server.url)
        wait_for_playback(page)
        page.evaluate(LATENCY_SCRIPT)
        for _ in range(KEY_COUNT):
            time.sleep(KEY_INTERVAL_SECONDS)
            page.keyboard.press("1")
            wait_for_playback(page)
        return page.evaluate("latencies")


def measure_decisions(results: Path, out: Path) -> list[float]:
    """Return the milliseconds of each request, including `fsync`."""
    durations = []
    with run_review_server(results, out) as server:
        server.request_json("GET", "progress")
        for index in range(DECISION_COUNT):
            start_time = time.perf_counter()
            server.decide(index, "family")
            durations.append(1000 * (time.perf_counter() - start_time))
    return durations


def write_corrections(path: Path, signs: list[slrpipe.Sign]) -> Path:
    with open_csv_writer(path) as write_row:
        write_row(COLUMNS)
        for sign in signs:
            row_id = f"s1@{sign.start:.3f}-{sign.end:.3f}"
            write_row([sign.path, "book", sign.start, sign.end, 1, "", "book", row_id, "accepted"])
    return path


def format_distribution(milliseconds: list[float]) -> list[str]:
    return [f"{value:.0f} ms" for value in (statistics.median(milliseconds), max(milliseconds))]


def main(video_directory: str, pose_directory: str) -> None:
    videos = sorted(Path(video_directory).absolute().rglob("*.mp4"))
    poses = sorted(Path(pose_directory).absolute().rglob("*.npz"))
    print_machine()
    with tempfile.TemporaryDirectory() as name, launch_chromium() as browser:
        directory = Path(name)
        signs = build_signs(
            [videos[index] if index < len(videos) else Path(name, f"{index}.mp4") for index in range(ROW_COUNT)]
        )
        print_row(f"{ROW_COUNT:,} rows", "URL printed", "Rows shown", "First clip plays", "Server CPU until rows shown")
        for suffix in (".jsonl", ".csv"):
            slrpipe.write_signs(signs, results := directory / f"large{suffix}")
            runs = [measure_opening(browser, results, directory / "opening.csv") for _ in range(REPEAT_COUNT)]
            print_row(suffix, *(f"{statistics.median(seconds):.2f} s" for seconds in zip(*runs, strict=True)))

        print_row("Decision saved", "Median", "Maximum")
        for count in (0, ROW_COUNT):
            out = write_corrections(directory / f"saved-{count}.csv", signs[:count])
            print_row(f"{count:,} earlier decisions", *format_distribution(measure_decisions(results, out)))

        print_row("Key to next clip", "Median", "Maximum")
        for label, paths, has_spans in (("Videos", videos, False), ("Spans", videos, True), ("Poses", poses, False)):
            rows = build_signs([paths[index % len(paths)] for index in range(KEY_COUNT + 1)])
            if not has_spans:
                rows = [slrpipe.Result(path=row.path, predictions=row.predictions) for row in rows]
            (results := directory / f"{label}.jsonl").write_text("".join(f"{row.to_json()}\n" for row in rows))
            print_row(label, *format_distribution(measure_key_latencies(browser, results, directory / f"{label}.csv")))


if __name__ == "__main__":
    main(*sys.argv[1:])
