"""`slrpipe review` over HTTP: access control, resumption, and the files that it writes."""

import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from urllib.parse import urlsplit

import psutil
import pympi
import pytest

import slrpipe
from helpers.cli import build_command, run_cli_expecting_error
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from helpers.review import ReviewServer, build_row, read_columns, run_review_server, write_rows
from slrpipe.models.checkpoint import read_checkpoint


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    (directory / "private.mp4").write_text("not a video")
    rows = [
        build_row(EXAMPLES[0], "book", "bible", score=0.9, signer=1, start=0.2, end=1.0),
        build_row(EXAMPLES[0], "bookshelf", score=0.3, signer=2, start=0.2, end=1.0),
        {"path": "private.mp4", "error": "not a video in any known format", "code": "unreadable"},
        build_row(EXAMPLES[0], "book", score=0.5, signer=1, start=1.2, end=2.0),
    ]
    write_rows(directory / "rows.jsonl", rows)
    return directory


@pytest.fixture(scope="module")
def server(directory):
    """No test leaves a decision on it."""
    with run_review_server(directory / "rows.jsonl", directory / "corrections.csv") as server:
        yield server


def test_server_listens_only_on_loopback(server):
    connections = psutil.Process(server.process.pid).net_connections()
    listeners = [tuple(connection.laddr) for connection in connections if connection.status == psutil.CONN_LISTEN]
    assert listeners == [("127.0.0.1", urlsplit(server.url).port)]


def test_requests_need_token_host_and_origin(server):
    token = urlsplit(server.url).path.strip("/")
    assert len(token) >= 32
    for path in ("/", "/app.js", "/rows/0/clip", f"/{token[:-1]}/", f"/{token}x/queue", "/%C3%B1/"):
        response = server.request("GET", path)
        assert response.status == 403
        assert token not in f"{response.content}{response.getheaders()}"
    assert server.request("GET", "", headers={"Host": "other.example"}).status == 400
    foreign_origin = {"Origin": "http://other.example"}
    assert server.request("PUT", "rows/0/decision", {"gloss": "book"}, foreign_origin).status == 403
    response = server.request("GET", "", headers={"Host": "localhost:9000"})
    assert response.status == 200
    assert response.getheader("Content-Security-Policy").startswith("default-src 'none'; script-src 'self';")
    assert response.getheader("Referrer-Policy") == "no-referrer"


def test_only_videos_of_rows_are_served(server):
    for path in ("rows/4/clip", "rows/-1/clip", "rows?index=-1", "../routes.py", "%2e%2e/routes.py", "rows.jsonl"):
        assert server.request("GET", path).status == 404
    assert server.request("GET", "rows/0/clip?path=rows.jsonl").status == 422
    assert "not a video in any" in server.request_json("GET", "rows/2/clip?original=true", status=422)["error"]
    assert server.request("GET", "rows/0/clip?original=true").content == EXAMPLES[0].read_bytes()


@pytest.mark.parametrize(
    ("gloss", "span"),
    [(" ", None), ("a\0", None), ("x" * 201, None), (3, None), ("a", [2, 1]), (None, [2, 1]), ("a", [-1, 1])],
)
def test_invalid_decision_is_rejected(gloss, span, server, directory):
    assert server.decide(0, gloss, span, status=422)["error"]
    assert read_columns(directory / "corrections.csv", "gloss") == []


def test_queue_is_ordered_and_filtered(server):
    server.decide(1, "Family")
    expected = {
        "": [0, 1, 2, 3],
        "order=confidence": [1, 3, 0, 2],
        "gloss=BOOK&order=confidence": [3, 0],
        "gloss=fam": [1],
        "signer=2": [1],
        "status=pending&signer=1": [0, 3],
        "status=reviewed": [1],
        "status=corrected": [1],
        "status=accepted": [],
    }
    queues = {query: server.request_json("GET", f"queue?{query}")["indices"] for query in expected}
    server.request_json("POST", "undo")
    assert queues == expected


def test_second_server_is_refused(server, directory):
    arguments = "review", directory / "rows.jsonl", "--no-browser", "--out"
    assert "another run is writing to it" in run_cli_expecting_error(*arguments, directory / "corrections.csv")
    with pytest.raises(slrpipe.SlrpipeError, match=r"cannot listen on `port` .* in use"):
        slrpipe.serve_review(directory / "rows.jsonl", directory / "other.csv", port=urlsplit(server.url).port)


def test_invalid_arguments_leave_input_unchanged(tmp_path):
    (results := tmp_path / "signs.csv").write_text(text := "start,end,gloss,score\n0,1,book,0.5\n")
    for out, video, message in [
        (tmp_path / "out.csv", None, "--video FILE"),
        (tmp_path / "out.csv", tmp_path / "absent.mp4", "absent.mp4: no such file"),
        (tmp_path / "out.eaf", EXAMPLES[0], "ends in .csv"),
        (results, EXAMPLES[0], "is never overwritten"),
    ]:
        with pytest.raises(slrpipe.SlrpipeError, match=message):
            slrpipe.serve_review(results, out, video=video)
    assert results.read_text() == text
    assert not list(tmp_path.glob("out.*"))


def test_missing_extra_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "slrpipe.review.http_server", raising=False)
    with pytest.raises(slrpipe.SlrpipeError, match=r'pip install ".\[review\]"'):
        slrpipe.serve_review("rows.jsonl", "corrections.csv")


def test_review_resumes_after_kill_and_its_output_is_manifest(tmp_path, tiny_recognizer):
    project = tmp_path / "project"
    (project / "clips").mkdir(parents=True)
    for name in "abcd":
        shutil.copy(STORED / "pose-1.npz", project / "clips" / f"{name}.npz")
    rows = [build_row(f"clips/{name}.npz", "family", "book") for name in "abcda"]
    with run_review_server(write_rows(project / "rows.jsonl", rows), "out/fixed.csv", cwd=project) as server:
        for index, gloss in [(0, "family"), (0, "book"), (1, None), (2, "forget"), (3, "book")]:
            server.decide(index, gloss)
        server.request_json("POST", "undo")
        server.stop(signal.SIGKILL)
    out = project / "out" / "fixed.csv"
    report = slrpipe.evaluate(out, tiny_recognizer, workers=1)
    assert (report.clips, report.top1, report.failures) == (2, 50, {})

    write_rows(project / "rows.jsonl", rows[2::-1] + rows[3:])  # as after another run of `recognize`
    with run_review_server(project / "rows.jsonl", out, cwd=tmp_path) as resumed_server:
        assert urlsplit(resumed_server.url).path != urlsplit(server.url).path
        resumed_rows = resumed_server.request_json("GET", "rows?" + "&".join(f"index={index}" for index in range(5)))
        assert [row["decision"] and row["decision"]["gloss"] for row in resumed_rows] == [
            "forget",
            "",
            "book",
            None,
            None,
        ]
        assert resumed_server.request_json("POST", "undo")["row"]["index"] == 0
        assert resumed_server.stop()[0] == 0
    assert read_columns(out, "gloss", "status") == [("book", "corrected"), ("", "not_a_sign")]


def test_checkpoint_supplies_glosses_and_synonyms(directory, tmp_path):
    checkpoint = read_checkpoint(TINY_CHECKPOINT)
    metadata = checkpoint.metadata.model_copy(update={"synonyms": (("book", "forget"),)})
    replace(checkpoint, metadata=metadata).save(path := tmp_path / "model.safetensors")
    with run_review_server(directory / "rows.jsonl", tmp_path / "out.csv", "--checkpoint", path) as server:
        expected = {"book": ["forget"], "bookshelf": [], "family": [], "forget": ["book"]}
        assert dict(server.request_json("GET", "session")["synonyms"]) == expected
        assert server.request_json("GET", "rows?index=0")[0]["predictions"][0]["synonyms"] == ["forget"]
        for gloss in ("family", "book"):
            server.decide(0, gloss)
        server.stop(signal.SIGTERM)
    assert read_columns(tmp_path / "out.csv", "gloss") == [("book",)]


def test_spans_without_path_are_saved_as_elan_file(tmp_path):
    video = shutil.copy(EXAMPLES[0], tmp_path / "lesson.mp4")
    rows = [build_row(None, "book", start=start, end=start + 0.4) for start in (0, 0.5, 1, 1.5)]
    results = write_rows(tmp_path / "signs.jsonl", rows)
    with run_review_server(results, tmp_path / "out.csv", "--video", video) as server:
        assert "no span" in server.request_json("POST", "rows/0/elan", status=422)["error"]
        for decision in [(1, "<HAUS1A> & $X"), (0, "book", [0.1, 0.6]), (2, None)]:
            server.decide(*decision)
        first, second = (server.request_json("POST", "rows/0/elan") for _ in range(2))
    assert first == {"path": str(tmp_path / "lesson.reviewed.eaf"), "spanCount": 2, "shortenedCount": 1}
    assert second["path"] == str(tmp_path / "lesson.reviewed-2.eaf")
    document = pympi.Elan.Eaf(first["path"])
    assert document.get_annotation_data_for_tier("gloss") == [(100, 500, "book"), (500, 900, "<HAUS1A> & $X")]
    assert document.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./lesson.mp4"


def test_browser_gets_single_use_url_without_token(directory, tmp_path, monkeypatch):
    browser, url_path = tmp_path / "browser", tmp_path / "url.txt"
    browser.write_text(f'#!/bin/sh\necho "$1" >{url_path}.part && mv {url_path}.part {url_path}\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    command = build_command("review", directory / "rows.jsonl", "--out", tmp_path / "out.csv")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server, deadline = ReviewServer(process, process.stdout.readline().strip()), time.monotonic() + 30
            while not url_path.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            launch_path = urlsplit(url_path.read_text().strip()).path
            assert launch_path not in server.url
            assert server.request("GET", launch_path).getheader("Location") == urlsplit(server.url).path
            assert server.request("GET", launch_path).status == 403
        finally:
            process.kill()
