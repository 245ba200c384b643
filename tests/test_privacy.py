"""Recognition opens no network connection and sends no telemetry."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers.cli import build_command, run_cli
from helpers.paths import EXAMPLES, ROOT, TINY_CHECKPOINT

RECOGNIZE_ARGUMENTS = ["recognize", EXAMPLES[0], "--checkpoint", TINY_CHECKPOINT, "--json"]
# As sitecustomize.py, this logs and blocks network use and telemetry in every Python process, including workers.
AUDIT_HOOK = """
import os, sys
def block_network(event, args):
    is_telemetry = event == "import" and args[0] == "openvino_telemetry"
    if is_telemetry or event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "urllib.Request"):
        with open(os.environ["AUDIT_LOG"], "a") as log:
            print(event, args[0], file=log)
        raise ImportError("blocked") if is_telemetry else OSError("blocked")
sys.addaudithook(block_network)
"""
# A child process creates a socket through libc, which no audit hook reports. It connects to nothing.
NATIVE_SOCKET_SCRIPT = """
import ctypes, os, socket
if os.fork() == 0:
    ctypes.CDLL(None).socket(socket.AF_INET, socket.SOCK_STREAM, 0)
else:
    os.wait()
"""


@pytest.fixture
def environment(tmp_path):
    """OpenVINO disables its telemetry if CI is set or the home directory has an opt-out, which would hide a leak."""
    return os.environ | {"HOME": str(tmp_path), "CI": ""}


@pytest.fixture
def trace_internet_sockets(tmp_path, environment):
    """A function that runs a command with `socket()` blocked, and returns its IPv4 and IPv6 calls, in any process."""
    log_path = tmp_path / "strace.log"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket", "-e", "inject=socket:error=EACCES", "-o", log_path]
    if not shutil.which("strace") or subprocess.run([*strace, "true"], capture_output=True).returncode:
        pytest.skip("strace is not installed, or ptrace is not permitted")

    def trace_command(command):
        subprocess.run([*strace, *command], env=environment, timeout=300, check=True)
        return [line for line in log_path.read_text().splitlines() if "socket(AF_INET" in line]

    return trace_command


def test_python_code_uses_no_network_or_telemetry(tmp_path, environment):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK)
    log_path = tmp_path / "audit.log"
    environment |= {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "AUDIT_LOG": str(log_path)}
    assert run_cli(*RECOGNIZE_ARGUMENTS, env=environment).rows[0]["predictions"]
    assert not log_path.exists()
    subprocess.run([sys.executable, "-c", "import openvino"], env=environment, check=True)
    assert "openvino_telemetry" in log_path.read_text(), "the hook must detect a plain import of OpenVINO"


def test_native_code_opens_no_internet_socket(trace_internet_sockets):
    assert trace_internet_sockets([sys.executable, "-c", NATIVE_SOCKET_SCRIPT]), "strace must detect a native socket"
    assert trace_internet_sockets(build_command(*RECOGNIZE_ARGUMENTS)) == []
