"""Downloading weights, from local package indexes and servers."""

import http.server
import os
import re
import site
import socket
import subprocess
import sys
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest
from uv import find_uv_bin

from helpers.cli import run_cli
from helpers.paths import EXAMPLES, ROOT
from slrpipe import SlrpipeError
from slrpipe.pose.estimators import official_weights
from slrpipe.pose.estimators.blaze.weights import CHECKSUMS, get_weights_directory


class IndexRequestHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        status = {"forbidden": 403, "unauthorized": 401}.get(self.path.split("/")[1])
        return self.send_error(status) if status else super().do_GET()


@pytest.fixture
def server_url(tmp_path):
    """Serves `tmp_path`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(IndexRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def networks():
    return {name: (get_weights_directory() / name).read_bytes() for name in CHECKSUMS}


@pytest.fixture
def index_directory(networks, tmp_path, monkeypatch):
    """An empty package index, which is pip's only one. The cache is empty, and pip and uv have no other settings."""
    for name in [name for name in os.environ if re.match(r"PIP_|UV|SLRPIPE_|\w+_CA_BUNDLE", name)]:
        monkeypatch.delenv(name)
    (directory := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_INDEX_URL", directory.as_uri())
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("SLRPIPE_CACHE", str(tmp_path / "cache"))
    return directory


def publish_wheel(index_directory, networks):
    (index_directory / "mediapipe").mkdir(parents=True, exist_ok=True)
    path = index_directory / "mediapipe" / "mediapipe-0.10.21-py3-none-any.whl"
    path.with_name("index.html").write_text(f'<!DOCTYPE html><a href="{path.name}">{path.name}</a>')
    metadata = {
        "METADATA": "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members = {f"mediapipe-0.10.21.dist-info/{name}": content for name, content in metadata.items()}
    members |= {f"mediapipe/modules/{name}": content for name, content in networks.items()}
    record = "mediapipe-0.10.21.dist-info/RECORD"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in (members | {record: "".join(f"{name},,\n" for name in [*members, record])}).items():
            wheel.writestr(name, content)
    return path


def read_networks(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.tflite")}


@pytest.mark.parametrize("source", ["variables", "file"])
def test_download_overrides_pip_install_policies_outside_virtual_environment(
    source, index_directory, networks, tmp_path, monkeypatch
):
    publish_wheel(index_directory, networks)
    (tmp_path / "pins.txt").write_text("mediapipe==0.9.0\n")
    settings = {"require-virtualenv": "true", "require-hashes": "true", "no-binary": ":all:"}
    settings |= dict.fromkeys(("constraint", "requirement"), str(tmp_path / "pins.txt"))
    if source == "file":
        (tmp_path / "pip.conf").write_text(
            "[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())
        )
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("PIP_FIND_LINKS", str(index_directory))  # replaces any in the machine's own pip.conf
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index_directory.as_uri())
    else:
        for name, value in settings.items():
            monkeypatch.setenv(f"PIP_{name.upper().replace('-', '_')}", value)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *site.getsitepackages()]))
    script = "from slrpipe.pose.estimators.blaze.weights import get_weights_directory; get_weights_directory()"
    subprocess.run([sys._base_executable, "-c", script], check=True)
    assert read_networks(tmp_path / "cache" / "blaze") == networks


@pytest.mark.parametrize(
    ("variable", "template"),
    [("UV_DEFAULT_INDEX", "{}"), ("UV_INDEX", "private={}"), ("UV_FIND_LINKS", "{0}/none,{0}/mediapipe")],
)
def test_download_passes_uv_index_variables_to_pip(
    variable, template, index_directory, networks, server_url, tmp_path, monkeypatch
):
    publish_wheel(tmp_path / "private", networks)
    monkeypatch.setenv(variable, template.format(f"{server_url}/private"))
    assert read_networks(get_weights_directory()) == networks


def test_download_under_uv_reads_index_from_uv_config(index_directory, networks, server_url, tmp_path, monkeypatch):
    publish_wheel(tmp_path / "private", networks)
    (tmp_path / "pins.txt").write_text("mediapipe==0.9.0\n")
    monkeypatch.setenv("UV", find_uv_bin())
    monkeypatch.setenv("UV_CONSTRAINT", str(tmp_path / "pins.txt"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    configuration = '[pip]\nrequire-hashes = true\n[[index]]\nurl = "{}"\ndefault = true\n'
    (tmp_path / "uv.toml").write_text(configuration.format(f"{server_url}/forbidden"))
    with pytest.raises(SlrpipeError, match=r"uv: .*403 Forbidden.*; pip: "):
        get_weights_directory()
    (tmp_path / "uv.toml").write_text(configuration.format(f"{server_url}/private"))
    assert read_networks(get_weights_directory()) == networks


@pytest.mark.parametrize("option_file", ["pip.conf", "pins.txt"])
def test_download_uses_index_configured_only_for_pip_install(
    option_file, index_directory, networks, tmp_path, monkeypatch
):
    links_url = publish_wheel(tmp_path / "private", networks).parent.as_uri()
    contents = {"pip.conf": f"[install]\nfind-links = {links_url}\n", "pins.txt": f"--find-links {links_url}\n"}
    (tmp_path / option_file).write_text(contents[option_file])
    monkeypatch.setenv("PIP_QUIET", "1")
    monkeypatch.setenv(
        "PIP_CONFIG_FILE" if option_file == "pip.conf" else "PIP_CONSTRAINT", str(tmp_path / option_file)
    )
    assert read_networks(get_weights_directory()) == networks


@pytest.mark.parametrize(
    ("variable", "template", "message_pattern"),
    [
        ("PIP_INDEX_URL", "http://user:secret@{server}/forbidden", "403 Client Error: Forbidden"),
        ("PIP_INDEX_URL", "http://{server}/unauthorized", "401 Unauthorized"),
        ("PIP_INDEX_URL", "http://{unused}/simple", "Connection refused"),
        ("PIP_INDEX_URL", "https://{server}/index", "ssl certificate"),
        ("PIP_CERT", "missing.pem", "missing.pem"),
        ("PIP_TIMEOUT", "abc", "invalid floating-point value: 'abc'"),
    ],
)
def test_failed_download_reports_installer_error(
    variable, template, message_pattern, index_directory, server_url, monkeypatch
):
    monkeypatch.setenv("PIP_INDEX_URL", server_url.replace("http", "https"))
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        addresses = {
            "server": server_url.removeprefix("http://"),
            "unused": f"127.0.0.1:{unused_socket.getsockname()[1]}",
        }
        monkeypatch.setenv(variable, template.format(**addresses))
        with pytest.raises(SlrpipeError, match=message_pattern) as error_info:
            get_weights_directory()
    assert "secret" not in str(error_info.value)


def test_failed_download_explains_manual_installation(index_directory, networks, tmp_path):
    arguments = ["extract", EXAMPLES[0], "--out", tmp_path / "poses"]
    _, line = run_cli(*arguments, exit_code=1).stderr.splitlines()
    assert all(part in line for part in ["Could not find a version", "pip download", "--pose-weights", *CHECKSUMS])
    for name, content in networks.items():
        Path(tmp_path, name).write_bytes(content)
    run_cli(*arguments, "--pose-weights", tmp_path)


def test_corrupt_download_is_rejected_and_downloaded_again(index_directory, networks, tmp_path, caplog):
    message_pattern = r"not as in mediapipe 0\.10\.21: hand_recrop\.tflite$"
    publish_wheel(index_directory, networks | {"hand_recrop.tflite": b"truncated"})
    with pytest.raises(SlrpipeError, match=message_pattern):
        get_weights_directory()
    publish_wheel(index_directory, networks)
    with pytest.raises(SlrpipeError, match=message_pattern):  # an explicit directory is never repaired
        get_weights_directory(str(tmp_path / "cache" / "blaze"))
    assert read_networks(get_weights_directory()) == networks
    assert caplog.text.count("Downloading") == 2
    get_weights_directory()
    assert caplog.text.count("Downloading") == 2


@pytest.fixture
def served_hrnet_path(server_url, tmp_path, monkeypatch):
    """The local server replaces OpenMMLab's. The SHA-256 of the valid content, "hello", starts with 2cf24dba."""
    path = tmp_path / "net-2cf24dba_1.pth"
    monkeypatch.setenv("SLRPIPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(official_weights, "BASE_URL", f"{server_url}/")
    monkeypatch.setattr(official_weights, "OFFICIAL_WEIGHTS", {"w48": path.name, "w32": "missing-00000000_1.pth"})
    return path


@pytest.mark.parametrize(("name", "message_pattern"), [("w48", "wrong checksum"), ("w32", "could not download.*404")])
def test_failed_hrnet_download_is_not_cached(name, message_pattern, served_hrnet_path, tmp_path):
    served_hrnet_path.write_text("hel")
    with pytest.raises(SlrpipeError, match=f"{message_pattern}.*--pose-weights"):
        official_weights.get_weights_path(name)
    assert not list((tmp_path / "cache").rglob("*.pth"))


def test_cached_hrnet_weights_need_no_download_or_lock(served_hrnet_path, monkeypatch):
    served_hrnet_path.write_text("hello")
    assert official_weights.get_weights_path(None).read_text() == "hello"
    served_hrnet_path.unlink()
    monkeypatch.delattr(official_weights, "lock_directory")  # a read-only cache cannot be locked
    assert official_weights.get_weights_path(None).read_text() == "hello"
