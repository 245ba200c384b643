"""MediaPipe Holistic's landmarks, as the arrays that tutorials and Kaggle's sign language data sets store them in."""

import numpy as np

from slrpipe.pose.wholebody import FROM_MEDIAPIPE_BODY, HANDS, KEYPOINT_COUNT, Keypoints

# The shape of one frame. Rows hold the body (33 x 4), the face if present (468 x 3), and both hands (21 x 3).
HOLISTIC_SHAPES = ((258,), (1662,), (543, 3))
BODY_POINT_COUNT, FACE_POINT_COUNT, HAND_POINT_COUNT = 33, 468, 21


def convert_holistic_landmarks(landmarks: np.ndarray) -> Keypoints:
    """Return (T, 133, 3), in the units of `landmarks`. An undetected part is all NaN or all zero in `landmarks`."""
    if landmarks.ndim == 2:
        body = landmarks[:, : 4 * BODY_POINT_COUNT].reshape(len(landmarks), BODY_POINT_COUNT, 4)
        hand_values = landmarks[:, -6 * HAND_POINT_COUNT :].reshape(len(landmarks), 2, HAND_POINT_COUNT, 3)
        hands, visibility = list(hand_values.swapaxes(0, 1)), body[..., 3]
    else:
        body, *hands = _split_points(landmarks)
        visibility = _find_detected_points(body)
    keypoints = np.zeros((len(landmarks), KEYPOINT_COUNT, 3), np.float32)
    keypoints[:, list(FROM_MEDIAPIPE_BODY)] = np.dstack([body[..., :2], visibility])[
        :, list(FROM_MEDIAPIPE_BODY.values())
    ]
    for hand_slice, hand in zip(HANDS, hands, strict=True):
        keypoints[:, hand_slice] = np.dstack([hand[..., :2], _find_detected_points(hand)])
    return keypoints


def _split_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the body, the left hand and the right hand of (T, 543, 3).

    Kaggle's order is face, left hand, body, right hand. Other tools put the body first, then the face and both hands.
    """
    body_first, after_face = points[:, :BODY_POINT_COUNT], points[:, FACE_POINT_COUNT:]
    right_hand = points[:, -HAND_POINT_COUNT:]
    # The first 33 points are either a body or part of a face, and the next 33 are part of a face in both orders.
    next_points = points[:, BODY_POINT_COUNT : 2 * BODY_POINT_COUNT]
    first_extent, face_extent = (np.nansum(np.ptp(part[..., :2], axis=1)) for part in (body_first, next_points))
    if first_extent > 2 * face_extent:
        return body_first, points[:, -2 * HAND_POINT_COUNT : -HAND_POINT_COUNT], right_hand
    return after_face[:, HAND_POINT_COUNT:-HAND_POINT_COUNT], after_face[:, :HAND_POINT_COUNT], right_hand


def _find_detected_points(points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(points[..., :2]).any(-1)
