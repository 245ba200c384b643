"""Drive a generator pipeline by pushing items into it."""

import queue
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator

_END = object()


class PushAdapter[Input, Output]:
    """Runs `transform`, which pulls its input, on a thread that alternates with the caller's.

    A call returns when `transform` asks for its next item, so the outputs do not depend on timing. After `finish` or
    an exception, the adapter must not be used again.
    """

    def __init__(self, transform: Callable[[Iterable[Input]], Iterable[Output]]) -> None:
        self._inputs: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[list[Output] | BaseException] = queue.SimpleQueue()
        # The thread holds no reference to the adapter, so that an abandoned adapter is collected, which ends it.
        threading.Thread(target=_run_transform, args=(transform, self._inputs, self._replies), daemon=True).start()
        weakref.finalize(self, self._inputs.put, _END).atexit = False
        self._receive_outputs()

    def push(self, item: Input) -> list[Output]:
        """Return the outputs that `item` completes, or raise the exception of `transform`."""
        self._inputs.put(item)
        return self._receive_outputs()

    def finish(self) -> list[Output]:
        """End the input, and return the remaining outputs."""
        self._inputs.put(_END)
        return self._receive_outputs()

    def _receive_outputs(self) -> list[Output]:
        if isinstance(reply := self._replies.get(), BaseException):
            raise reply
        return reply


def _run_transform[Input, Output](
    transform: Callable[[Iterable[Input]], Iterable[Output]],
    inputs: queue.SimpleQueue[object],
    replies: queue.SimpleQueue[list[Output] | BaseException],
) -> None:
    outputs: list[Output] = []

    def iterate_inputs() -> Iterator[Input]:
        while True:
            replies.put(outputs.copy())
            outputs.clear()
            if (item := inputs.get()) is _END:
                return
            yield item  # type: ignore[misc]

    try:
        for output in transform(iterate_inputs()):
            outputs.append(output)  # one at a time, since `iterate_inputs` empties the list
    except BaseException as error:
        replies.put(error)
    else:
        replies.put(outputs)
