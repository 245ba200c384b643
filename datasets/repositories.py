"""Read the files of one commit from a git clone, which needs no work tree."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

# The measured data sets have no file of this size or more, so a clone with `--filter=blob:limit=4m` suffices.
MAX_FILE_BYTES = 4 << 20


class Repository(NamedTuple):
    name: str  # on GitHub
    commit: str


class Snapshot:
    """The files of one commit. `requests` and `replies` are the pipes of `git cat-file --batch`."""

    def __init__(self, object_ids: dict[PurePosixPath, bytes], requests: IO[bytes], replies: IO[bytes]) -> None:
        self._object_ids, self._requests, self._replies = object_ids, requests, replies

    def list_files(self, pattern: str) -> list[PurePosixPath]:
        return sorted(path for path in self._object_ids if path.full_match(pattern))

    def read_optional_file(self, path: str | PurePosixPath) -> bytes | None:
        """Return None if the file is too large, or is absent from a partial clone."""
        self._requests.write(self._object_ids[PurePosixPath(path)] + b"\n")
        self._requests.flush()
        if (size := self._replies.readline().split()[-1]) == b"missing":
            return None
        content = self._replies.read(int(size))
        self._replies.readline()
        return content if len(content) < MAX_FILE_BYTES else None

    def read_file(self, path: str | PurePosixPath) -> bytes:
        if (content := self.read_optional_file(path)) is None:
            raise SystemExit(f"{path}: the clone lacks its content: clone with a blob limit of at least 4m")
        return content


@contextmanager
def open_snapshot(clone: Path, repository: Repository) -> Iterator[Snapshot]:
    git, environment = ["git", "-C", str(clone)], os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    tree = subprocess.run([*git, "ls-tree", "-rz", repository.commit], capture_output=True, env=environment)
    if tree.returncode:
        raise SystemExit(f"{clone}: expected a clone of {repository.name} that has the commit {repository.commit}")
    entries = (entry.split(maxsplit=3) for entry in tree.stdout.split(b"\0") if entry)
    object_ids = {PurePosixPath(os.fsdecode(path)): object_id for _, _, object_id, path in entries}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*git, "cat-file", "--batch"], env=environment, **pipes) as process:
        yield Snapshot(object_ids, process.stdin, process.stdout)
