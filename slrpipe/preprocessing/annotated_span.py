"""Preprocess the spans that a person annotated as signs, and find who signs them.

In a corpus, a sign often lasts less than a sampling interval, or holds still. It is never rejected for that.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from slrpipe.errors import InputError
from slrpipe.pose.tracking import compute_hand_path_length
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, SHOULDERS, Pose, compute_shoulder_width, find_frames_with_person
from slrpipe.preprocessing.normalization import NormalizedClip
from slrpipe.preprocessing.preprocessor import preprocess_segment, preprocess_stored_clip, standardize_required_frames
from slrpipe.preprocessing.profiles import Profile, StoredJoints

type TimeRange = tuple[float, float]  # the start, and the end that it excludes, in seconds

# A shorter span is widened about its centre to the first duration, or to the second if no hand is detected.
MIN_SPAN_SECONDS, MAX_WIDENED_SECONDS = 0.32, 0.64
CONTEXT_SECONDS = 0.5  # on either side of a span, from which missing joints are estimated
TRANSITION_SECONDS = 0.25  # on either side of a span, in which its signer moves too


def preprocess_span(pose: Pose, start: float, end: float, profile: Profile) -> NormalizedClip:
    """Return the network's input for the sign from `start` to `end` of one person's `pose`.

    Raises:
        InputError: The person is not in view, or has no raised hand.
    """
    context = _select_frames(pose, (start - CONTEXT_SECONDS, end + CONTEXT_SECONDS))
    context = standardize_required_frames(context, profile)
    try:
        return _preprocess_sign(_select_frames(context, _widen_range(start, end, MIN_SPAN_SECONDS)), profile)
    except InputError:
        if end - start >= MAX_WIDENED_SECONDS:
            raise
    return _preprocess_sign(_select_frames(context, _widen_range(start, end, MAX_WIDENED_SECONDS)), profile)


def rank_signers(poses: Mapping[int, Pose], spans: Sequence[TimeRange]) -> list[int]:
    """Return the keys of `poses`, starting with the person whose hands move most in `spans`, and least outside them."""

    def compute_activity(signer: int) -> float:
        pose = poses[signer].select_sampled_frames()
        is_inside = np.zeros(len(pose.times), bool)
        for start, end in spans:
            is_inside[slice(*np.searchsorted(pose.times, (start - TRANSITION_SECONDS, end + TRANSITION_SECONDS)))] = 1
        runs = np.split(np.arange(len(is_inside)), np.flatnonzero(np.diff(is_inside)) + 1)
        path_lengths = [compute_hand_path_length(list(pose.keypoints[run])) for run in runs]
        inside_length = sum(length for run, length in zip(runs, path_lengths, strict=True) if is_inside[run[0]])
        return inside_length**2 / (sum(path_lengths) or 1)

    return sorted(poses, key=compute_activity, reverse=True) if len(poses) > 1 else list(poses)


def _widen_range(start: float, end: float, min_seconds: float) -> TimeRange:
    padding = max(min_seconds - (end - start), 0) / 2
    return start - padding, end + padding


def _select_frames(pose: Pose, time_range: TimeRange) -> Pose:
    start_index, end_index = np.searchsorted(pose.times, time_range)
    if start_index == end_index:
        raise InputError(NO_PERSON_MESSAGE, "no_person")
    return pose[start_index:end_index]


def _preprocess_sign(segment: Pose, profile: Profile) -> NormalizedClip:
    """A segment without motion is preprocessed as a keypoint set's clip, which may be static."""
    try:
        return preprocess_segment(segment, profile)
    except InputError as error:
        if error.code != "no_sign":
            raise
    keypoints = segment.keypoints[find_frames_with_person(segment.keypoints)]
    origins, widths = keypoints[:, SHOULDERS, :2].mean(1, keepdims=True), compute_shoulder_width(keypoints)
    keypoints[..., :2] = (keypoints[..., :2] - origins) / widths[:, None, None]
    joints = preprocess_stored_clip(StoredJoints(keypoints, is_authors_format=False), profile)
    return NormalizedClip(joints, segment.times[0], segment.times[-1], is_mirrored=False)
