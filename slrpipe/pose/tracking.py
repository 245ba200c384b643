"""Assign track IDs to the people in a clip, and select the signer among them."""

import itertools
import math
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import (
    HANDS,
    KEYPOINT_COUNT,
    MIN_CONFIDENCE,
    SHOULDERS,
    Keypoints,
    Pose,
    compute_shoulder_width,
    find_frames_with_person,
    merge_people,
)
from slrpipe.video.sampling import select_sampled_frames

MAX_RETAINED_TRACKS = 32
PACKED_FRAME_COUNT = 128
MAX_PERSON_COUNT = 4  # in one pose
MIN_OTHER_PERSON_FRAME_COUNT = 8  # of sampled frames. A shorter track beside the signer is a false detection
MAX_MATCH_SHOULDER_WIDTHS = 0.75  # between a person and the last position of their track
# Subtracted from each frame's hand displacement, since a resting hand's jitter accumulates over a long clip.
HAND_JITTER_SHOULDER_WIDTHS = 0.03
# A signer's box extends to the bottom of the frame. One in pixels that ends above this is for a lower resolution.
MIN_BOX_BOTTOM_FRACTION = 0.8
ASPECT_RATIO_TOLERANCE = 0.02


class FrameDetections(NamedTuple):
    """The people in one frame."""

    time: float  # seconds
    size: tuple[int, int]  # the frame's width and height
    people: dict[int, Keypoints]  # (133, 3) by track ID, which is constant for as long as a person is tracked


class SignerBox(NamedTuple):
    """The signer's bounding box in an annotation, whose video may since have been resized or cropped."""

    bounds: tuple[float, ...]  # left, top, right, bottom
    is_normalized: bool  # `bounds` is in fractions of the frame, not in pixels
    aspect_ratio: float = 0.0  # of the annotated video, if known

    def convert_to_pixels(self, size: tuple[int, int]) -> np.ndarray | None:
        """Return the corners (2, 2) in a frame of `size`, or None if the box is for another resolution."""
        corners = np.reshape(self.bounds, (2, 2))
        if self.is_normalized:
            return corners * size
        _, _, right, bottom = self.bounds
        return corners if right <= size[0] and MIN_BOX_BOTTOM_FRACTION * size[1] < bottom <= size[1] else None

    def matches_aspect_ratio(self, size: tuple[int, int]) -> bool:
        return size[1] > 0 and math.isclose(self.aspect_ratio, size[0] / size[1], rel_tol=ASPECT_RATIO_TOLERANCE)


def collect_detections(frames: Iterable[FrameDetections]) -> list[FrameDetections]:
    """Return `frames` as a list, holding them in packed batches while the video is decoded.

    A small array that outlives its frame fragments the heap between the image buffers, which can cost an image a frame.
    """
    batches = [pickle.dumps(batch) for batch in itertools.batched(frames, PACKED_FRAME_COUNT, strict=False)]
    return [frame for batch in batches for frame in pickle.loads(batch)]


def select_signer(detections: Sequence[FrameDetections], estimator: str, box: SignerBox | None = None) -> Pose:
    """Merge the tracks in order of decreasing hand motion, skipping any that shares a frame with a merged track.

    Tracks that share no frame are consecutive: the video has a cut, or the signer was lost and detected again.
    The remaining tracks are merged likewise into the pose's other people. `box` keeps only the tracks inside it.
    """
    if not detections:
        raise InputError("there are no frames")
    times = np.array([frame.time for frame in detections])
    frame_indices_by_track: dict[int, list[int]] = defaultdict(list)
    for index, frame in enumerate(detections):
        for track_id in frame.people:
            frame_indices_by_track[track_id].append(index)
    if box:
        frame_indices_by_track = _filter_tracks_by_box(detections, frame_indices_by_track, box)
    sampled_indices = set(select_sampled_frames(times).tolist())

    def compute_track_motion(track_id: int) -> float:
        indices = [index for index in frame_indices_by_track[track_id] if index in sampled_indices]
        return compute_hand_path_length([detections[index].people[track_id] for index in indices])

    def is_false_detection(track_id: int) -> bool:
        indices = sampled_indices.intersection(frame_indices_by_track[track_id])
        frame_count = sum(bool(find_frames_with_person(detections[index].people[track_id])) for index in indices)
        return frame_count < min(MIN_OTHER_PERSON_FRAME_COUNT, len(sampled_indices) / 2)

    track_ids = sorted(frame_indices_by_track, key=compute_track_motion, reverse=True)
    poses: list[Pose] = []
    while not poses or (track_ids and len(poses) < MAX_PERSON_COUNT):
        keypoints = np.zeros((len(detections), KEYPOINT_COUNT, 3), np.float32)
        is_assigned, remaining_ids = np.zeros(len(detections), bool), []
        for track_id in track_ids:
            frame_indices = frame_indices_by_track[track_id]
            if not is_assigned[frame_indices].any():
                is_assigned[frame_indices] = True
                for index in frame_indices:
                    keypoints[index] = detections[index].people[track_id]
            elif poses or not is_false_detection(track_id):
                remaining_ids.append(track_id)
        poses.append(Pose(keypoints, times, detections[0].size, estimator))
        track_ids = remaining_ids
    return merge_people(poses)


def _filter_tracks_by_box(
    detections: Sequence[FrameDetections], frame_indices_by_track: dict[int, list[int]], box: SignerBox
) -> dict[int, list[int]]:
    """Keep the tracks whose median shoulder midpoint is in `box`, or all of them if `box` is for another frame."""
    size = detections[0].size
    if (corners := box.convert_to_pixels(size)) is None:
        return frame_indices_by_track
    is_inside_by_track = {}
    for track_id, frame_indices in frame_indices_by_track.items():
        track = np.stack([detections[index].people[track_id] for index in frame_indices])  # (T, 133, 3)
        if len(track := track[find_frames_with_person(track)]):
            centre = np.median(track[:, SHOULDERS, :2].mean(1), 0)
            is_inside_by_track[track_id] = ((corners[0] <= centre) & (centre <= corners[1])).all()
    tracks = {track_id: frame_indices_by_track[track_id] for track_id, inside in is_inside_by_track.items() if inside}
    if is_inside_by_track and not tracks and box.matches_aspect_ratio(size):
        raise InputError("the only people found are outside the annotation's `box`", "no_person")
    return tracks or frame_indices_by_track


def convert_pose_to_detections(pose: Pose) -> Iterator[FrameDetections]:
    """Yield the people in each frame. The track ID of a pose's only person is 0."""
    frames: Iterable[dict[int, Keypoints]] = ({0: keypoints} for keypoints in pose.keypoints)
    if pose.other_keypoints is not None:
        pairs = zip(pose.keypoints, pose.other_keypoints, strict=True)
        frames = assign_track_ids([keypoints, *others] for keypoints, others in pairs)
    for time, people in zip(pose.times.tolist(), frames, strict=True):
        yield FrameDetections(time, pose.size, people)


def assign_track_ids(frames: Iterable[list[Keypoints]]) -> Iterator[dict[int, Keypoints]]:
    """Match each frame's unordered people greedily to the tracks whose last shoulder midpoints are nearest."""
    new_track_ids = itertools.count()
    last_centres: dict[int, np.ndarray] = {}  # least recently detected first
    for people in frames:
        people_by_track: dict[int, Keypoints] = {}
        for person in people:
            if not person[:, 2].any():
                continue
            centre = person[SHOULDERS, :2].mean(0)
            distances = {
                track_id: float(np.linalg.norm(centre - last_centre))
                for track_id, last_centre in last_centres.items()
                if track_id not in people_by_track
            }
            track_id = min(distances, key=distances.__getitem__, default=None)
            if track_id is None or distances[track_id] > MAX_MATCH_SHOULDER_WIDTHS * compute_shoulder_width(person):
                track_id = next(new_track_ids)
            people_by_track[track_id] = person
            last_centres.pop(track_id, None)
            last_centres[track_id] = centre
        last_centres = dict(list(last_centres.items())[-MAX_RETAINED_TRACKS:])
        yield people_by_track


def compute_hand_path_length(frames: list[Keypoints]) -> float:
    """Return the distance that both hands move relative to the shoulders, in shoulder widths."""
    if len(frames) < 2:
        return 0.0
    track = np.stack(frames)  # (T, 133, 3)
    origin = track[:, SHOULDERS, :2].mean(1, keepdims=True)
    shoulder_width = max(float(np.median(compute_shoulder_width(track))), 1e-6)
    path_length = 0.0
    for hand in HANDS:
        is_visible = track[:, hand, 2].mean(1) > MIN_CONFIDENCE
        displacements = np.linalg.norm(np.diff((track[:, hand, :2] - origin)[is_visible], axis=0), axis=-1).mean(1)
        path_length += (displacements / shoulder_width - HAND_JITTER_SHOULDER_WIDTHS).clip(0).sum()
    return float(path_length)
