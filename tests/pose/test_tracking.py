"""Track IDs and signer selection, on synthetic keypoints."""

import numpy as np
import pytest

from slrpipe import InputError, PoseOptions, SlrpipeError
from slrpipe.pose.estimators import factory
from slrpipe.pose.tracking import FrameDetections, SignerBox, assign_track_ids, select_signer
from slrpipe.pose.wholebody import HANDS, SHOULDERS


def build_person(x, hand_offset=0):
    """A person at `x`, with a shoulder width of 100 pixels."""
    keypoints = np.tile(np.float32([x, 200, 1]), (133, 1))
    keypoints[SHOULDERS, 0] += [50, -50]
    keypoints[HANDS[1], 1] += hand_offset
    return keypoints


def select_signer_positions(frames, box=None):
    """Return the signer's x in each frame. At 10 fps every frame is sampled."""
    detections = [FrameDetections(index / 10, (640, 480), people) for index, people in enumerate(frames)]
    return select_signer(detections, "", box).keypoints[:, 0, 0].tolist()


def test_assign_track_ids_matches_nearest_track_within_threshold():
    frames = [[build_person(x) for x in positions] for positions in ([100, 400], [410, 170], [], [250, 400])]
    actual = [{track_id: person[0, 0] for track_id, person in people.items()} for people in assign_track_ids(frames)]
    assert actual == [{0: 100, 1: 400}, {0: 170, 1: 410}, {}, {1: 400, 2: 250}]


def test_assign_track_ids_skips_person_with_zero_confidence():
    assert list(assign_track_ids([[np.zeros((133, 3), np.float32)]])) == [{}]


def test_select_signer_prefers_hand_motion_to_accumulated_jitter():
    frames = [
        {0: build_person(100, hand_offset=2 * (index % 2)), 1: build_person(400, hand_offset=20 * (index > 0))}
        for index in range(50)
    ]
    assert select_signer_positions(frames) == [400] * 50


def test_select_signer_merges_consecutive_tracks_but_not_overlapping_ones():
    bystander = build_person(600)
    frames = [
        {0: build_person(100), 1: bystander},
        {0: build_person(100, hand_offset=50), 1: bystander},
        {1: bystander},
        {2: build_person(300)},
    ]
    assert select_signer_positions(frames) == [100, 100, 0, 300]


def test_select_signer_rejects_empty_clip():
    with pytest.raises(InputError, match="no frames"):
        select_signer([], "")


@pytest.mark.parametrize(
    ("box", "expected_x"),
    [
        (SignerBox((0, 0, 0.4, 1), is_normalized=True), 100),
        (SignerBox((0, 10, 250, 470), is_normalized=False), 100),
        (SignerBox((0, 10, 250, 240), is_normalized=False), 400),  # for a lower resolution
        (SignerBox((0, 10, 250, 720), is_normalized=False), 400),  # for a higher resolution
        (SignerBox((0.8, 0, 1, 1), is_normalized=True, aspect_ratio=16 / 9), 400),  # for the video before a crop
    ],
)
def test_box_selects_signer_if_it_matches_the_frame(box, expected_x):
    frames = [{0: build_person(100), 1: build_person(400, hand_offset=50 * index)} for index in range(2)]
    assert select_signer_positions(frames, box) == [expected_x] * 2


def test_person_outside_box_is_rejected():
    box = SignerBox((0.8, 0, 1, 1), is_normalized=True, aspect_ratio=4 / 3)
    with pytest.raises(InputError, match="outside the annotation's `box`"):
        select_signer_positions([{0: build_person(100)}], box)


@pytest.mark.parametrize(("name", "names_cache"), [("cache/blaze/a", True), ("weights.pth", False)])
def test_load_failure_names_cache_only_for_a_file_in_it(name, names_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SLRPIPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(factory, "load_estimator", lambda _: (tmp_path / name).read_bytes())
    with pytest.raises(SlrpipeError, match=name) as error:
        factory.estimate_signer_pose([], PoseOptions("blaze"))
    assert ("SLRPIPE_CACHE" in str(error.value)) == names_cache
