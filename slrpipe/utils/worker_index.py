"""The index of this process in its worker pool. It is separate from `devices`, so that setting it imports no torch."""

_worker_index = 0


def set_worker_index(worker_index: int) -> None:
    """Called once, when a worker process starts."""
    global _worker_index
    _worker_index = worker_index


def get_worker_index() -> int:
    """Return this worker's index, or 0 in the main process."""
    return _worker_index
