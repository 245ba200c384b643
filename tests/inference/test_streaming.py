"""Frames that the caller pushes."""

import gc
import math
import threading
import tracemalloc

import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLES
from helpers.videos import FPS, decode_images, repeat_image

BLANK_IMAGE = np.zeros((64, 64, 3), np.uint8)


def create_recording(*examples):
    return [image for path in examples for image in decode_images(path) + repeat_image(decode_images(path)[-1], 0.8)]


def test_interleaved_streams_each_match_spot_and_report_signs_before_the_end(tiny_recognizer):
    recordings = create_recording(*EXAMPLES[:2]), create_recording(*EXAMPLES[1::-1])
    streams, signs = [tiny_recognizer.open_stream() for _ in recordings], ([], [])
    frame_buffer = np.empty_like(recordings[0][0])  # reused, as by a capture loop
    for index, images in enumerate(zip(*recordings, strict=True)):
        for stream, image, stream_signs in zip(streams, images, signs, strict=True):
            frame_buffer[:] = image
            stream_signs += stream.push(frame_buffer, index / FPS)
    for stream, recording, stream_signs in zip(streams, recordings, signs, strict=True):
        assert stream.flush() == []
        assert len(stream_signs) == 2
        assert stream_signs == list(slrpipe.spot(recording, tiny_recognizer))


def test_flush_returns_the_unfinished_sign_and_starts_another_video(tiny_recognizer):
    images = decode_images(EXAMPLES[0])[:-15]
    with tiny_recognizer.open_stream(vocabulary=["family"]) as stream:
        for origin in (1.8e9, 0):
            assert not any([stream.push(image, origin + index / FPS) for index, image in enumerate(images)])  # noqa: C419
            [sign] = stream.flush()
            assert origin <= sign.start < sign.end <= origin + len(images) / FPS
            assert [prediction.gloss for prediction in sign.predictions] == ["family"]


@pytest.mark.parametrize(
    ("image", "time"), [(BLANK_IMAGE, 1), (BLANK_IMAGE, math.nan), (BLANK_IMAGE[..., 0], 2), (BLANK_IMAGE / 255, 2)]
)
def test_invalid_frame_leaves_the_stream_usable(tiny_recognizer, image, time):
    with tiny_recognizer.open_stream() as stream:
        stream.push(BLANK_IMAGE, 1)
        with pytest.raises(slrpipe.InputError) as raised:
            stream.push(image, time)
        assert raised.value.code == "invalid_input"
        assert stream.push(BLANK_IMAGE, 2) == stream.flush() == []


def test_closed_and_abandoned_streams_end_their_threads(tiny_recognizer):
    earlier_threads = set(threading.enumerate())
    closed, abandoned = tiny_recognizer.open_stream(), tiny_recognizer.open_stream()
    threads = set(threading.enumerate()) - earlier_threads
    closed.close()
    del abandoned
    gc.collect()
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False, False]
    with pytest.raises(slrpipe.SlrpipeError, match="closed"):
        closed.push(BLANK_IMAGE, 0)


def test_memory_does_not_grow_with_the_stream(tiny_recognizer):
    images, sizes = create_recording(EXAMPLES[0]), []
    tracemalloc.start()
    try:
        with tiny_recognizer.open_stream() as stream:
            for repetition in range(6):
                for index, image in enumerate(images):
                    stream.push(image, 4 * repetition + index / FPS)
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 100_000  # the keypoints of four repetitions take over 250,000 bytes
