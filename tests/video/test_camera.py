"""Camera capture, throttling and frame dropping, with a fake `VideoCapture` and a fake clock."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from slrpipe import InputError
from slrpipe.utils import prefetch
from slrpipe.video import camera
from slrpipe.video.camera import MAX_QUEUED_FRAMES, drop_stale_frames, read_camera_frames, throttle_to_real_time

TIMEOUT_SECONDS = 30


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class FakeVideoCapture:
    """Returns 4 BGR images at 20 fps, and then fails."""

    def __init__(self, clock):
        self.is_opened, self.is_released = True, False
        self._clock, self._images = clock, iter([np.full((2, 4, 3), (1, 2, 3), np.uint8)] * 4)

    def isOpened(self):
        return self.is_opened

    def read(self):
        self._clock.sleep(0.05)
        image = next(self._images, None)
        return image is not None, image

    def release(self):
        self.is_released = True


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(camera, "time", clock := FakeClock())
    return clock


@pytest.fixture
def capture(clock, monkeypatch):
    capture = FakeVideoCapture(clock)
    monkeypatch.setattr(camera.cv2, "VideoCapture", lambda index: capture)
    return capture


def test_camera_yields_timed_rgb_frames_until_it_stops(capture):
    iterator = read_camera_frames(0)
    frames = list(itertools.islice(iterator, 4))
    assert [frame.time for frame in frames] == pytest.approx([0.05, 0.1, 0.15, 0.2])
    assert [frame.is_sampled for frame in frames] == [True, True, False, True]
    assert (frames[0].size, frames[0].image[0, 0].tolist()) == ((4, 2), [3, 2, 1])
    with pytest.raises(InputError, match="stopped sending frames"):
        next(iterator)
    assert capture.is_released


def test_camera_is_released_when_consumer_stops(capture):
    frames = read_camera_frames(0)
    next(frames)
    frames.close()
    assert capture.is_released


def test_camera_is_released_if_no_frame_is_read(capture):
    read_camera_frames(0).close()
    assert capture.is_released


def test_camera_is_opened_on_calling_thread(capture, monkeypatch):
    opening_threads = []

    def open_capture(index):
        opening_threads.append(threading.current_thread())
        return capture

    monkeypatch.setattr(camera.cv2, "VideoCapture", open_capture)
    next(drop_stale_frames(read_camera_frames(0)))
    assert opening_threads == [threading.current_thread()]


def test_reader_thread_releases_camera_when_consumer_stops(capture, monkeypatch):
    monkeypatch.setattr(capture, "read", lambda: (True, np.zeros((2, 4, 3), np.uint8)))
    monkeypatch.setattr(prefetch, "JOIN_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    camera_frames = read_camera_frames(0)  # this reference prevents its garbage collection
    frames = drop_stale_frames(camera_frames)
    next(frames)
    frames.close()
    assert capture.is_released


def test_unavailable_camera_is_rejected(capture):
    capture.is_opened = False
    with pytest.raises(InputError, match="can't be opened"):
        read_camera_frames(0)
    assert capture.is_released


@pytest.mark.parametrize("index", [-1, 100])
def test_out_of_range_camera_index_is_rejected(index, capture):
    with pytest.raises(InputError, match="must be 0 to 99"):
        read_camera_frames(index)


def test_throttle_delays_only_frames_that_are_early(clock):
    start_time, delivery_times = clock.now, []
    for _ in throttle_to_real_time(SimpleNamespace(time=time) for time in (0, 1, 1.25, 3)):
        delivery_times.append(clock.now - start_time)
        clock.sleep(0.5)
    assert delivery_times == [0, 1, 1.5, 3]


def test_slow_consumer_receives_newest_frames():
    first_frame_consumed, source_exhausted = threading.Event(), threading.Event()

    def generate_frames():
        yield 0
        assert first_frame_consumed.wait(TIMEOUT_SECONDS)
        yield from range(1, 100)
        source_exhausted.set()

    frames = drop_stale_frames(generate_frames())
    assert next(frames) == 0
    first_frame_consumed.set()
    assert source_exhausted.wait(TIMEOUT_SECONDS)
    assert list(frames) == list(range(100 - MAX_QUEUED_FRAMES, 100))


def test_drop_stale_frames_propagates_source_error():
    def generate_frames():
        yield 0
        raise InputError("source failed")

    frames = drop_stale_frames(generate_frames())
    assert next(frames) == 0
    with pytest.raises(InputError, match="source failed"):
        next(frames)
