"""Run the command line in a subprocess."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def glosses(self):
        return [row["predictions"][0]["gloss"] if "predictions" in row else None for row in self.rows]


def build_command(*arguments):
    return [sys.executable, "-m", "slrpipe", *map(str, arguments)]


def run_cli(*arguments, exit_code=0, env=None, **options):
    """Run the command as a user would, and require that exit code and no traceback."""
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    process = subprocess.run(
        build_command(*arguments), capture_output=True, text=True, timeout=300, env=environment, **options
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == exit_code, process.stderr
    return CliResult(process.returncode, process.stdout, process.stderr)


def run_cli_expecting_error(*arguments, **options):
    """Return the one line that the command fails with."""
    [line] = run_cli(*arguments, exit_code=1, **options).stderr.splitlines()
    return line
