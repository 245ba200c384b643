"""Check that standardised keypoints are a person's upper body.

Pose estimators return a skeleton for almost any image, such as a close-up of a hand, and a network ranks any numbers.
The limits leave a margin around WLASL's train and val videos and ASL Citizen's clips.
"""

import numpy as np

from slrpipe.errors import ErrorCode, InputError
from slrpipe.pose.wholebody import (
    HANDS,
    MIN_CONFIDENCE,
    NO_PERSON_MESSAGE,
    NOSE,
    SHOULDERS,
    WRISTS,
    Keypoints,
    Pose,
    compute_shoulder_width,
    find_frames_with_person,
)
from slrpipe.preprocessing.imputation import NOSE_ABOVE_SHOULDERS

MIN_PERSON_FRAME_COUNT = 5  # a false detection lasts a few frames
# The length of the mean unit vector between the shoulders: in the frames with a hand, and in all frames, in some of
# which a signer may walk into view.
MIN_SIGNING_CONSISTENCY, MIN_CLIP_CONSISTENCY = 0.95, 0.8
MAX_TILT_DEGREES = 30
# Lengths in shoulder widths.
MIN_NOSE_HEIGHT = 0.15
MAX_FINGER_BONE_LENGTH = 0.22
MAX_HAND_TO_WRIST_DISTANCE = 0.6
MAX_SHOULDER_OUTSIDE_FRAME = 0.03
MAX_NOSE_OUTSIDE_FRAME = 0.35  # then the whole face is outside
MAX_CENTRE_OUTSIDE_FRAME = 0.3


class GeometryError(InputError):
    """The keypoints are not those of an upright person who is in view."""

    def __init__(self, message: str, code: ErrorCode = "no_person") -> None:
        super().__init__(message, code)


def validate_geometry(pose: Pose) -> None:
    """Raise `GeometryError` unless `pose` shows a plausible, upright upper body in its frames with a hand."""
    keypoints = pose.keypoints[find_frames_with_person(pose.keypoints)]
    if len(keypoints) < min(MIN_PERSON_FRAME_COUNT, len(pose.times) / 2):
        raise GeometryError(NO_PERSON_MESSAGE)
    _require_in_frame(keypoints, pose.size)
    points = keypoints[..., :2].astype(float) @ [1, 1j]
    across = points[:, SHOULDERS[0]] - points[:, SHOULDERS[1]]
    _require_consistent_direction(across, MIN_CLIP_CONSISTENCY)
    has_hand = np.stack([keypoints[:, hand, 2].mean(1) > MIN_CONFIDENCE for hand in HANDS])  # (2, T)
    if not (is_checked := has_hand.any(0)).any():
        return  # normalisation reports that nobody signs
    points, across, has_hand = points[is_checked], across[is_checked], has_hand[:, is_checked]
    _require_consistent_direction(across, MIN_SIGNING_CONSISTENCY)
    width = float(np.median(abs(across)))
    if (tilt := abs(np.angle(across.mean(), deg=True))) > MAX_TILT_DEGREES:
        raise GeometryError(f"the signer is not upright: the shoulders are tilted by {tilt:.0f} degrees", "not_upright")
    nose_height = np.median((points[:, SHOULDERS].mean(1) - points[:, NOSE]).imag)
    scale = max(width, nose_height / NOSE_ABOVE_SHOULDERS)  # the shoulders look narrower from the side
    hands = np.stack([points[:, hand] for hand in HANDS])[has_hand]  # (N, 21)
    wrists = points[:, WRISTS].T[has_hand]
    for is_implausible, problem in (
        (nose_height < MIN_NOSE_HEIGHT * width, "the nose is not above the shoulders"),
        (np.median(abs(np.diff(hands))) > MAX_FINGER_BONE_LENGTH * scale, "the hands are too large for the body"),
        (
            np.median(abs(hands[:, 0] - wrists)) > MAX_HAND_TO_WRIST_DISTANCE * scale,
            "the hands are far from the wrists",
        ),
    ):
        if is_implausible:
            raise GeometryError(f"no person found: the keypoints are not a COCO-WholeBody skeleton, since {problem}")


def _require_consistent_direction(vectors: np.ndarray, min_consistency: float) -> None:
    if abs((vectors / abs(vectors)).mean()) < min_consistency:
        raise GeometryError(f"{NO_PERSON_MESSAGE}, but these shoulders change direction between frames")


def _require_in_frame(keypoints: Keypoints, size: tuple[int, int]) -> None:
    """Estimators extrapolate a point that is outside the frame, often with a high confidence."""
    shoulder_width = np.median(compute_shoulder_width(keypoints))
    points = np.median(keypoints[:, [NOSE, *SHOULDERS], :2], axis=0)
    points = np.vstack([points, points[1:].mean(0)])
    nose, left, right, centre = np.maximum(-points, points - size).max(1) / shoulder_width
    # A file's coordinates may have been centred or shifted after its size was recorded.
    if not all(size) or centre > MAX_CENTRE_OUTSIDE_FRAME or np.hypot(*points[-1]) < 0.1 * shoulder_width:
        return
    if max(left, right) > MAX_SHOULDER_OUTSIDE_FRAME or nose > MAX_NOSE_OUTSIDE_FRAME:
        part = "the face" if nose > MAX_NOSE_OUTSIDE_FRAME else "a shoulder"
        raise GeometryError(f"{NO_PERSON_MESSAGE}, but {part} is outside the frame")
