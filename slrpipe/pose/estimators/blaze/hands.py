"""Estimate the landmarks of a body's raised hands. ROIs are adapted from MediaPipe's holistic and hand graphs.

`side` is 0 for the person's left hand, and 1 for the right.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from slrpipe.pose.estimators.blaze.bodies import INDEX_KNUCKLES, LITTLE_KNUCKLES, WRISTS, Body
from slrpipe.pose.estimators.blaze.motion import get_image_size
from slrpipe.pose.estimators.blaze.network import Network, Points, RotatedRoi
from slrpipe.video.reader import Frame

SIDES = (0, 1)
PALM_LANDMARKS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # their bounding box defines the next frame's ROI
MIN_PRESENCE = 0.5
MIN_TRACKED_PRESENCE = 0.8
# The wrist's drop below the shoulders, beyond which the hand is not estimated, or the fallback ROI is not tried.
MAX_WRIST_DROP_SHOULDER_WIDTHS = 1.3
MAX_FALLBACK_WRIST_DROP_SHOULDER_WIDTHS = 0.9
# The distance to the image's bottom edge, below which the hand is not estimated, or the fallback ROI is not tried.
MIN_KNUCKLE_MARGIN_SHOULDER_WIDTHS = -0.06
MIN_FALLBACK_WRIST_MARGIN_SHOULDER_WIDTHS = 0.1
# The distance between the hand network's wrist and the body network's.
MAX_TRACKED_WRIST_ERROR_SHOULDER_WIDTHS = 0.3
MAX_FALLBACK_WRIST_ERROR_SHOULDER_WIDTHS = 0.35
MAX_DUPLICATE_DISTANCE_SHOULDER_WIDTHS = 0.05
# MediaPipe also shifts the refined ROI up by 0.1. Without that shift it is closer to the tracked ROIs.
REFINED_ROI_SCALE = 0.92


@dataclass(frozen=True)
class Hand:
    points: Points  # (21,), in COCO-WholeBody's order, which starts at the wrist
    presence: float
    handedness_score: float  # 0 for a left hand, to 1 for a right hand

    @property
    def wrist(self) -> complex:
        return self.points[0]


type Hands = tuple[Hand | None, Hand | None]  # indexed by `side`


class HandDetector:
    def __init__(self, load_network: Callable[..., Network]) -> None:
        self._recrop_network = load_network("hand_recrop.tflite", ["output_crop"])
        self._landmark_network = load_network("hand_landmark_full.tflite", ["Identity", "Identity_1", "Identity_2"])

    def track_hand(self, frame: Frame, predicted_landmarks: Points) -> Hand | None:
        """Estimate the hand in the ROI of `predicted_landmarks`. Return None unless its presence is high."""
        hand = self._estimate_landmarks(frame, _compute_hand_roi(predicted_landmarks))
        return hand if hand and hand.presence > MIN_TRACKED_PRESENCE else None

    def acquire_hand(self, frame: Frame, body: Body, side: int) -> Hand | None:
        """Estimate the hand at the body's wrist: in the recrop network's ROI, or failing that in a fixed one."""
        width = body.shoulder_width
        wrist, little_knuckle, index_knuckle = (
            complex(body.points[pair[side]]) for pair in (WRISTS, LITTLE_KNUCKLES, INDEX_KNUCKLES)
        )
        knuckle_centre = (2 * index_knuckle + little_knuckle) / 3
        palm_vector = knuckle_centre - wrist or -1j
        hand_axis = palm_vector / abs(palm_vector) * width  # one shoulder width long
        coarse_roi = RotatedRoi(knuckle_centre, max(palm_vector, 0.15 * hand_axis, key=abs)).scale_and_shift(2.7, 0.1)
        if hand := self._estimate_landmarks(frame, self._refine_roi(frame, coarse_roi)):
            return hand

        is_at_bottom_edge = _compute_bottom_margin(frame, body, wrist) < MIN_FALLBACK_WRIST_MARGIN_SHOULDER_WIDTHS
        if compute_wrist_drop(body, side) > MAX_FALLBACK_WRIST_DROP_SHOULDER_WIDTHS or is_at_bottom_edge:
            return None
        # The recrop network fails on a skin-coloured background, such as the face, so use a typical hand's ROI.
        hand = self._estimate_landmarks(frame, RotatedRoi(wrist + 0.23 * hand_axis, 0.38 * hand_axis))
        return hand if hand and abs(hand.wrist - wrist) < MAX_FALLBACK_WRIST_ERROR_SHOULDER_WIDTHS * width else None

    def _refine_roi(self, frame: Frame, roi: RotatedRoi) -> RotatedRoi:
        [output] = self._recrop_network(frame.image, roi)
        centre, bottom = self._recrop_network.map_to_image(output.reshape(2, 2), roi)
        return RotatedRoi(centre, centre - bottom).scale_and_shift(REFINED_ROI_SCALE)

    def _estimate_landmarks(self, frame: Frame, roi: RotatedRoi) -> Hand | None:
        landmarks, presence, handedness_score = self._landmark_network(frame.image, roi)
        if presence[0] < MIN_PRESENCE:
            return None
        points = self._landmark_network.map_to_image(landmarks.reshape(21, 3), roi)
        return Hand(points, float(presence[0]), float(handedness_score[0]))


def is_hand_raised(frame: Frame, body: Body, side: int) -> bool:
    """Return whether the hand is above its resting height, and not below the image."""
    return (
        compute_wrist_drop(body, side) <= MAX_WRIST_DROP_SHOULDER_WIDTHS
        and _compute_bottom_margin(frame, body, body.points[INDEX_KNUCKLES[side]]) >= MIN_KNUCKLE_MARGIN_SHOULDER_WIDTHS
    )


def is_at_wrist(hand: Hand, body: Body, side: int) -> bool:
    wrist_error = abs(hand.wrist - body.points[WRISTS[side]])
    return bool(wrist_error < MAX_TRACKED_WRIST_ERROR_SHOULDER_WIDTHS * body.shoulder_width)


def remove_duplicate_hand(hands: Iterable[Hand | None], body: Body) -> Hands:
    """If both ROIs contain the same hand, keep it only on the side that its handedness indicates."""
    left, right = hands
    duplicate_distance = MAX_DUPLICATE_DISTANCE_SHOULDER_WIDTHS * body.shoulder_width
    if left and right and abs(left.points - right.points).mean() < duplicate_distance:
        return (None, right) if left.handedness_score + right.handedness_score > 1 else (left, None)
    return left, right


def compute_wrist_drop(body: Body, side: int) -> float:
    """Return the wrist's distance from the shoulders along `body.down`, in shoulder widths."""
    return float(((body.points[WRISTS[side]] - body.shoulder_midpoint) / body.down).real) / body.shoulder_width


def _compute_bottom_margin(frame: Frame, body: Body, point: complex) -> float:
    """Return the distance from `point` to the image's edge along `body.down`, in shoulder widths."""
    edge = max((get_image_size(frame) / body.down).real, 0)
    return (edge - (point / body.down).real) / body.shoulder_width


def _compute_hand_roi(landmarks: Points) -> RotatedRoi:
    """Return the ROI around a hand's `landmarks`, rotated so that the fingers point up."""
    up = (landmarks[5] + landmarks[13]) / 4 + landmarks[9] / 2 - landmarks[0] or -1j  # from the wrist to the knuckles
    up /= abs(up)
    rotated = landmarks[PALM_LANDMARKS] / up
    min_corner = complex(rotated.real.min(), rotated.imag.min())
    max_corner = complex(rotated.real.max(), rotated.imag.max())
    side_length = max((max_corner - min_corner).real, (max_corner - min_corner).imag)
    return RotatedRoi((min_corner + max_corner) / 2 * up, up * side_length / 2).scale_and_shift(2.0, 0.1)
