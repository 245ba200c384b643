"""Signer numbers, from tracks that start, end and resume."""

import numpy as np
import pytest

from helpers.synthetic_signs import SAMPLE_RATE, create_keypoints
from slrpipe.pose.signers import number_signers
from slrpipe.pose.tracking import FrameDetections

[PERSON] = create_keypoints([(0, 0)])  # 100 pixels between the shoulders, whose midpoint is at x = 300


def get_final_positions(*scenes):
    """Return each signer's x offset in the last frame. A scene is its seconds, and the x offset of each track."""
    offsets = [tracks for seconds, tracks in scenes for _ in range(round(seconds * SAMPLE_RATE))]
    frames = [
        FrameDetections(index / SAMPLE_RATE, (0, 0), {key: PERSON + np.float32([x, 0, 0]) for key, x in tracks.items()})
        for index, tracks in enumerate(offsets)
    ]
    numbered = list(number_signers(frames))
    assert [(frame.time, len(frame.people)) for frame in numbered] == [
        (frame.time, len(frame.people)) for frame in frames
    ]
    return {number: person[0, 0] - 300 for number, person in numbered[-1].people.items()}


@pytest.mark.parametrize(
    ("scenes", "expected"),
    [
        pytest.param([(0.2, {0: 400, 1: 0})], {1: 0, 2: 400}, id="left to right"),
        pytest.param([(2, {}), (0.2, {0: 400}), (1, {0: 400, 1: 0})], {1: 0, 2: 400}, id="detected late"),
        pytest.param([(2, {0: 400}), (1, {0: 400, 1: 0})], {1: 400, 2: 0}, id="arrival"),
        pytest.param([(1, {0: 0}), (3, {}), (1, {1: 400})], {2: 400}, id="arrival after a departure"),
        pytest.param([(1, {0: 0, 1: 400}), (5, {}), (1, {2: 420, 3: 30})], {1: 30, 2: 420}, id="lost and detected"),
        pytest.param([(1, {0: 0}), (1, {1: 400})], {1: 400}, id="cut"),
        pytest.param([(1, {0: 0, 1: 400}), (1, {0: 400, 1: 0})], {1: 400, 2: 0}, id="tracks cross"),
    ],
)
def test_signer_numbers(scenes, expected):
    assert get_final_positions(*scenes) == expected
