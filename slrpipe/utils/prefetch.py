"""Run an iterator ahead of its consumer, on a background thread."""

import queue
import threading
from collections.abc import Generator, Iterable
from contextlib import suppress

JOIN_TIMEOUT_SECONDS = 1


def prefetch_items[Item](items: Iterable[Item], max_count: int, *, drop_oldest: bool = False) -> Generator[Item]:
    """Yield `items` in order, and then raise any exception that they raised.

    Args:
        items: The source. If it is a generator, it is closed when the consumer stops.
        max_count: The most items that are queued.
        drop_oldest: When the queue is full, drop its oldest item instead of waiting for the consumer.
    """
    item_queue: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()  # None marks the end
    free_slots, stop_event = threading.Semaphore(max_count), threading.Event()

    def enqueue_items() -> None:
        try:
            for item in items:
                if not drop_oldest:
                    free_slots.acquire()
                elif item_queue.qsize() >= max_count:
                    with suppress(queue.Empty):
                        item_queue.get_nowait()
                if stop_event.is_set():
                    break
                item_queue.put((item,))
            item_queue.put(None)
        except BaseException as error:
            item_queue.put(error)
        finally:
            if isinstance(items, Generator):  # on this thread, since a running generator cannot be closed
                items.close()

    thread = threading.Thread(target=enqueue_items, daemon=True)
    thread.start()
    try:
        while (entry := item_queue.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            free_slots.release()
            yield entry[0]
    finally:
        stop_event.set()
        free_slots.release()
        thread.join(JOIN_TIMEOUT_SECONDS)
