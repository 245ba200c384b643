"""Heartbeats, by which a worker process shows its parent that a task is not stalled."""

from collections.abc import Callable

heartbeat_listeners: list[Callable[[bool], None]] = []


def send_heartbeat(*, waiting: bool = False) -> None:
    """Report progress. `waiting` suspends the stall timeout until the next heartbeat, as for a download."""
    for listener in heartbeat_listeners:
        listener(waiting)
