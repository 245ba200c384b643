"""Atomic writes, directory locks and file checksums."""

import errno
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

lazy import filelock  # imports asyncio, which most runs do not need

from slrpipe.errors import SlrpipeError, StorageError, wrap_os_errors

if sys.platform != "win32":
    import fcntl

LEASE_SECONDS = 10.0
LEASE_TIMEOUT_SECONDS = 1.5 * LEASE_SECONDS  # a contender must observe a lease for its duration to take it over


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def create_directory(directory: Path) -> None:
    """Create `directory` and its parents, if they are absent, or raise `StorageError`."""
    with wrap_os_errors(directory):
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from error


@contextmanager
def write_atomically(path: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a hidden temporary path with the directory and suffix of `path`, and rename it if the block succeeds.

    The block must close the file, which is then checked for truncation and synchronised to disk. An `OSError` is
    raised as a `StorageError`. `exclusive` declares that no other process writes `path`. The temporary name is then
    deterministic, so a rerun overwrites the file that a killed run left.
    """
    create_directory(path.parent)
    token = hashlib.sha256(os.fsencode(path.name)).digest() if exclusive else os.urandom(6)
    temporary_path = path.with_name(f".slrpipe-{token[:6].hex()}{path.suffix}")
    try:
        with wrap_os_errors(path, temporary_path=temporary_path):
            try:
                yield temporary_path
            except Exception as error:
                # NumPy and torch report a failed write without its errno.
                if not isinstance(error, SlrpipeError) and not getattr(error, "errno", None):
                    with suppress(FileNotFoundError):
                        _verify_and_sync(temporary_path)
                raise
            _verify_and_sync(temporary_path)
            temporary_path.replace(path)
    finally:
        with suppress(OSError):  # a read-only file system reports EROFS even for an absent file
            temporary_path.unlink()


def _verify_and_sync(path: Path) -> None:
    """Raise `OSError` if the file ends at a limit of space, quota or file size, or if its data cannot reach the disk.

    A native writer can discard the error of its last flush, as `np.save` does. Appending a byte repeats that error.
    """
    with path.open("r+b", buffering=0) as file:
        byte_count = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(byte_count)
        os.fsync(file.fileno())


def supports_locks(directory: Path) -> bool:
    """Return whether the file system has `flock` and POSIX locks, which some NFS and Lustre mounts lack."""
    if sys.platform != "win32":
        with _open_probe_file(directory, directory) as file:
            try:
                for lock in (fcntl.flock, fcntl.lockf):
                    lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    lock(file, fcntl.LOCK_UN)
            except OSError:
                return False
    return True


@contextmanager
def hold_lock(lock_path: Path, output: Path | None = None) -> Iterator[None]:
    """Create `lock_path` and its directory, and hold an inter-process lock on it.

    If another process holds it, raise a `SlrpipeError` that names `output`, or block if `output` is None.
    Without native locks, the lock is a lease: a marker file that expires `LEASE_SECONDS` after its holder is killed.
    """
    create_directory(lock_path.parent)
    lock: filelock.BaseFileLock
    with ExitStack() as stack:
        with wrap_os_errors(lock_path):
            if supports_locks(lock_path.parent):
                lock, timeout = filelock.FileLock(lock_path), 0.0
            else:
                lock_path.touch()
                lock = filelock.SoftFileLease(f"{lock_path}.lease", lease_duration=LEASE_SECONDS)
                timeout = LEASE_TIMEOUT_SECONDS
            try:
                stack.enter_context(lock.acquire(timeout=timeout if output else -1))
            except filelock.Timeout as error:
                raise build_concurrent_run_error(output or lock_path) from error
        yield


def lock_directory(directory: Path) -> AbstractContextManager[None]:
    """Create `directory`, and hold an inter-process lock on it. Block until the lock is available."""
    return hold_lock(directory / ".lock")


def build_concurrent_run_error(output: Path) -> SlrpipeError:
    return SlrpipeError(f"{output}: another run is writing to it")


def get_file_signature(path: Path) -> str:
    """Return the file's size and modification time, which detect a change without a read."""
    stat_result = path.stat()
    return f"{stat_result.st_size}:{stat_result.st_mtime_ns}"


def require_new_path(path: Path) -> None:
    """Raise `SlrpipeError` if the output `path` exists or is not writable, so that a job can fail before it starts."""
    create_directory(path.parent)
    with wrap_os_errors(path), suppress(FileNotFoundError):
        path.lstat()  # unlike `exists`, it reports a name that is too long
        raise SlrpipeError(f"{path}: already exists, and is never overwritten: name another file")
    _open_probe_file(path.parent, path).close()


def _open_probe_file(directory: Path, reported_path: Path) -> IO[bytes]:
    """Return an anonymous file in `directory`, or raise a `StorageError` that names `reported_path`."""
    try:
        return tempfile.TemporaryFile(dir=directory)
    except OSError as error:
        raise StorageError(error.errno, error.strerror, str(reported_path)) from error


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, but raise `SlrpipeError` if `path` exists at the start or at the end of the block."""
    require_new_path(path)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        require_new_path(path)


def require_suffix(path: Path, suffixes: Sequence[str]) -> str:
    """Return the suffix of the output `path` in lower case, or raise `SlrpipeError` unless it is in `suffixes`."""
    if (suffix := path.suffix.lower()) not in suffixes:
        raise SlrpipeError(f"{path}: expected a name that ends in {' or '.join(suffixes)}")
    return suffix
