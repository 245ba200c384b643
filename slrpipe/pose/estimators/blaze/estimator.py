"""The `blaze` estimator, which tracks the sampled frames in pairs and derives the other frames from them.

The other frames never update the tracker, so the keypoints of the sampled frames do not depend on whether the other
frames are estimated.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from slrpipe.pose.estimators.blaze.bodies import BodyDetector
from slrpipe.pose.estimators.blaze.hands import HandDetector
from slrpipe.pose.estimators.blaze.interpolation import interpolate_people
from slrpipe.pose.estimators.blaze.network import Network
from slrpipe.pose.estimators.blaze.people import People, Person, Snapshot
from slrpipe.pose.estimators.blaze.tracker import PeopleTracker
from slrpipe.pose.estimators.blaze.weights import get_weights_directory
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.tracking import FrameDetections
from slrpipe.pose.wholebody import FROM_MEDIAPIPE_BODY, HANDS, KEYPOINT_COUNT, Keypoints
from slrpipe.video.reader import Frame

WHOLEBODY_INDICES, MEDIAPIPE_INDICES = np.array(list(FROM_MEDIAPIPE_BODY.items())).T
MIN_KEYFRAME_INTERVAL_SECONDS = 0.11  # every second sampled frame, unless the frame rate is under 10


class BlazeEstimator:
    def __init__(self, options: PoseOptions) -> None:
        load_network = partial(Network, get_weights_directory(options.weights), full_precision=options.full_precision)
        self._body_detector, self._hand_detector = BodyDetector(load_network), HandDetector(load_network)

    def track(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        tracker = PeopleTracker(self._body_detector, self._hand_detector)
        start = Snapshot(-math.inf, {})
        for batch in _split_at_keyframes(frames):
            snapshots = tracker.update([frame for frame in batch if frame.is_sampled])
            for frame in batch:
                if frame.is_sampled:
                    start = snapshots.pop(0)
                    people = start.people
                else:
                    end = snapshots[0] if snapshots else Snapshot(math.inf, start.people)
                    people = interpolate_people(self._hand_detector, frame, start, end, {})
                yield _convert_to_detections(frame, people)


def _split_at_keyframes(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Yield batches with at most two sampled frames. Each batch but the last ends with a sampled frame."""
    batch: list[Frame] = []
    keyframe_time, has_sampled_frame = -math.inf, False
    for frame in frames:
        batch.append(frame)
        if frame.is_sampled and (has_sampled_frame or frame.time - keyframe_time > MIN_KEYFRAME_INTERVAL_SECONDS):
            yield batch
            batch, keyframe_time, has_sampled_frame = [], frame.time, False
        else:
            has_sampled_frame |= frame.is_sampled
    yield batch


def _convert_to_detections(frame: Frame, people: People) -> FrameDetections:
    keypoints = {track_id: frame.to_full_size(_convert_to_keypoints(person)) for track_id, person in people.items()}
    return FrameDetections(frame.time, frame.size, keypoints)


def _convert_to_keypoints(person: Person) -> Keypoints:
    """Return COCO-WholeBody keypoints (133, 3), in the pixels of `Frame.image`."""
    points, confidence = np.zeros(KEYPOINT_COUNT, complex), np.zeros(KEYPOINT_COUNT)
    points[WHOLEBODY_INDICES] = person.body.points[MEDIAPIPE_INDICES]
    confidence[WHOLEBODY_INDICES] = person.body.visibility[MEDIAPIPE_INDICES]
    for hand, hand_slice in zip(person.hands, HANDS, strict=True):
        if hand:
            points[hand_slice], confidence[hand_slice] = hand.points, hand.presence
    return np.stack([points.real, points.imag, confidence], axis=1, dtype=np.float32)
