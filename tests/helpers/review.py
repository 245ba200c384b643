"""Run `slrpipe review` in a subprocess, and open its page in headless Chromium."""

import csv
import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from helpers.cli import build_command

LAPTOP_VIEWPORT = {"width": 1366, "height": 768}
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@dataclass
class ReviewServer:
    process: subprocess.Popen
    url: str

    def request(self, method, path, body=None, headers=None):
        """Return the response, with its body as `content`. A relative `path` is below the token."""
        parts = urlsplit(self.url)
        connection = HTTPConnection(parts.netloc, timeout=60)
        target = path if path.startswith("/") else parts.path + path
        connection.request(method, target, None if body is None else json.dumps(body), headers or {})
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def request_json(self, method, path, body=None, *, status=200):
        response = self.request(method, path, body)
        assert response.status == status, response.content
        return json.loads(response.content)

    def decide(self, index, gloss, span=None, *, status=200):
        return self.request_json("PUT", f"rows/{index}/decision", {"gloss": gloss, "span": span}, status=status)

    def stop(self, signal_number=signal.SIGINT):
        """Return the exit code and stderr."""
        self.process.send_signal(signal_number)
        stderr = self.process.communicate(timeout=60)[1]
        assert "Traceback" not in stderr, stderr
        return self.process.returncode, stderr


@contextmanager
def run_review_server(results, out, *arguments, **options):
    command = build_command("review", results, "--out", out, "--no-browser", *arguments)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield ReviewServer(process, url)
        finally:
            process.kill()


@contextmanager
def launch_chromium():
    executable = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    assert executable, f"none of {CHROMIUM_NAMES} is on PATH: install Chromium, as tests/run does"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


def build_row(path, *glosses, score=0.6, **fields):
    """Return a JSON row whose scores decrease from `score`."""
    predictions = [{"gloss": gloss, "score": round(score / 4**rank, 4)} for rank, gloss in enumerate(glosses)]
    return ({"path": str(path)} if path else {}) | {"predictions": predictions, "confident": False} | fields


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read_columns(path, *names):
    """Return the named cells of each line of a CSV file."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]
