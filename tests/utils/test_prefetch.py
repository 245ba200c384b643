"""Iteration on a background thread."""

import itertools
import threading

import pytest

from slrpipe.utils.prefetch import prefetch_items


def test_every_item_arrives_in_order_before_the_error():
    def generate_items():
        yield from [None, *range(50)]
        raise ValueError("source failed")

    items = prefetch_items(generate_items(), 2)
    assert list(itertools.islice(items, 51)) == [None, *range(50)]
    with pytest.raises(ValueError, match="source failed"):
        next(items)


def test_source_waits_for_the_consumer_and_is_closed_with_it():
    counter, closed_event = itertools.count(), threading.Event()

    def generate_items():
        try:
            yield from counter
        finally:
            closed_event.set()

    items = prefetch_items(generate_items(), 2)
    assert next(items) == 0
    items.close()
    assert closed_event.wait(30)
    assert next(counter) <= 5
