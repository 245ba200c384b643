"""Signs without pauses, in the examples' poses."""

import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from slrpipe.inference.phrase_decoding import DecoderSettings, PhraseDecoder
from slrpipe.inference.results import Prediction, Result
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.wholebody import HANDS, merge_people
from slrpipe.preprocessing.segmentation import compute_hand_heights

SAMPLE_RATE = 12.5


@pytest.fixture(scope="module")
def strokes(poses):
    """The sampled keypoints of each example while a hand is near its highest."""
    examples = [slrpipe.read_pose(poses / f"{path.name}.npz").select_sampled_frames() for path in EXAMPLES]
    indices = [np.flatnonzero(compute_hand_heights(example) < 0.7) for example in examples]
    return [example.keypoints[raised[1] : raised[-1]] for example, raised in zip(examples, indices, strict=True)]


def join_strokes(strokes, order):
    """Return a pose without pauses, and the start of each sign followed by the end of the last."""
    keypoints = np.concatenate([strokes[index] for index in order])
    boundaries = np.cumsum([0, *(len(strokes[index]) for index in order)]) / SAMPLE_RATE
    return slrpipe.Pose(keypoints, np.arange(len(keypoints)) / SAMPLE_RATE), boundaries


def get_sign_indices(signs, boundaries):
    return [np.searchsorted(boundaries, (sign.start + sign.end) / 2) - 1 for sign in signs]


def create_decoder():
    """Return a decoder whose classifier knows no sign."""
    return PhraseDecoder(lambda _: Result(predictions=(Prediction("unknown", 0.01),)), 2000, DecoderSettings())


def test_spot_separates_and_ranks_signs_without_pauses(strokes, tiny_recognizer):
    order = [0, 2, 1, 2] * 3  # longer than any segment
    pose, boundaries = join_strokes(strokes, order)
    signs = list(slrpipe.spot(pose, tiny_recognizer))
    assert get_sign_indices(signs, boundaries) == list(range(len(order)))
    glosses = [sign.predictions[0].gloss for sign in signs]
    assert (glosses[::4], glosses[1::2]) == (["book"] * 3, ["forget"] * 6)
    assert all(first.start < first.end <= second.start for first, second in itertools.pairwise(signs))


def test_unknown_signs_are_separated_and_reported_before_the_phrase_ends(strokes):
    pose, boundaries = join_strokes(strokes, [0, 2, 1, 2] * 3)
    decoder = create_decoder()
    reports = [
        (time, sign)
        for time, frame in zip(pose.times, pose.keypoints, strict=True)
        for sign in decoder.push(time, frame)
    ]
    reports += [(pose.times[-1], sign) for sign in decoder.flush()]
    assert get_sign_indices([sign for _, sign in reports], boundaries) == list(range(12))
    assert max(time - sign.end for time, sign in reports) < 3.5


def test_memory_does_not_grow_with_a_phrase(strokes):
    def measure_peak_bytes(repetition_count):
        decoder, frames = create_decoder(), [*strokes[0], *strokes[2]] * repetition_count
        tracemalloc.start()
        sign_count = sum(len(decoder.push(index / SAMPLE_RATE, frame.copy())) for index, frame in enumerate(frames))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sign_count + len(decoder.flush()) == 2 * repetition_count
        return peak_bytes

    assert measure_peak_bytes(24) < 1.2 * measure_peak_bytes(4)


def test_recognize_is_not_confident_of_signs_without_a_pause(strokes, tmp_path):
    recognizer = slrpipe.Recognizer(TINY_CHECKPOINT)
    metadata = recognizer.checkpoint.metadata.model_copy(update={"threshold": 0.0})  # every score is high enough
    recognizer.checkpoint = dataclasses.replace(recognizer.checkpoint, metadata=metadata)
    poses = [join_strokes(strokes, order)[0] for order in ([0], [0, 2])]
    assert [recognizer.recognize(pose).confident for pose in poses] == [True, False]
    for index, pose in enumerate(poses):
        write_pose(pose, tmp_path / f"{index}.npz")
    with recognizer:
        assert [result.confident for result in recognizer.recognize_all(tmp_path, workers=1)] == [True, False]


def test_still_person_beside_a_signer_makes_no_sign(strokes, tiny_recognizer):
    pose, _ = join_strokes(strokes, [0, 2, 1, 2])
    still = np.repeat(strokes[0][len(strokes[0]) // 2][None], len(pose.times), axis=0)
    still[..., 0] -= 1000
    still[:, np.r_[HANDS], :2] += np.random.default_rng(0).normal(0, 1.5, (len(still), 42, 2))
    signs = slrpipe.spot(merge_people([pose, slrpipe.Pose(still, pose.times)]), tiny_recognizer)
    assert [sign.signer for sign in signs] == [2] * 4
