"""Detect people and track their body landmarks. ROI sizes and anchors are those of MediaPipe's pose graphs."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.estimators.blaze.network import Network, Points, RotatedRoi
from slrpipe.video.reader import Image

# Indices into `Body.points`. Pairs are the person's left, then right.
NOSE, SHOULDERS, ELBOWS, WRISTS = 0, [11, 12], [13, 14], [15, 16]
LITTLE_KNUCKLES, INDEX_KNUCKLES = [17, 18], [19, 20]
ROI_CENTRE, ROI_TOP = 33, 34  # auxiliary landmarks: the hips' midpoint, and a point above the head

MAX_PEOPLE = 4
MIN_PRESENCE = 0.5
MAX_SAME_FACE_SHOULDER_WIDTHS = 0.5
DETECTION_INTERVAL_SECONDS = 2.0  # while everyone is tracked, to detect people who enter
LOST_TRACK_TIMEOUT_SECONDS = 2.0  # until it expires, a lost track causes a detection at every update
TILED_DETECTION_INTERVAL_SECONDS = 0.5  # while nobody is tracked, to detect a distant signer
TILE_FRACTION = 0.4  # a tile's side length, as a fraction of the image's longer side
MAX_TILE_STRIDE_FRACTION = 0.75  # of a tile's side length
ROI_SCALE = 1.25
DETECTOR_INPUT_SIZE = 224
# The detector's 2,254 anchors, in its input's pixels: three grids, with 2, 2 and 6 anchors per cell.
ANCHORS = np.concatenate(
    [
        np.repeat(
            (np.indices((grid_size, grid_size))[::-1].reshape(2, -1).T + 0.5) * DETECTOR_INPUT_SIZE / grid_size,
            anchors_per_cell,
            axis=0,
        )
        for grid_size, anchors_per_cell in ((28, 2), (14, 2), (7, 6))
    ]
).astype(np.float32)


@dataclass(frozen=True)
class Body:
    points: Points  # (35,): MediaPipe's 33 landmarks, then `ROI_CENTRE` and `ROI_TOP`
    visibility: NDArray[np.float32]  # (35,), 0 to 1

    @property
    def nose(self) -> complex:
        return self.points[NOSE]

    @cached_property
    def shoulder_midpoint(self) -> complex:
        return self.points[SHOULDERS].mean()

    @cached_property
    def shoulder_width(self) -> float:
        return max(float(abs(self.points[SHOULDERS[0]] - self.points[SHOULDERS[1]])), 1.0)

    @cached_property
    def down(self) -> complex:
        """The unit vector along the image axis that is nearest to the direction from the head to the hips."""
        axis = self.points[ROI_CENTRE] - self.points[ROI_TOP]
        return max((1j, -1j, 1, -1), key=lambda direction: (axis / direction).real)

    @property
    def roi(self) -> RotatedRoi:
        return _compute_body_roi(self.points[ROI_CENTRE], self.points[ROI_TOP])

    def has_face_at(self, point: complex) -> bool:
        return bool(abs(self.nose - point) < MAX_SAME_FACE_SHOULDER_WIDTHS * self.shoulder_width)


class LostTrack(NamedTuple):
    loss_time: float
    last_body: Body


class BodyDetector:
    def __init__(self, load_network: Callable[..., Network]) -> None:
        self._detection_network = load_network("pose_detection.tflite", ["Identity", "Identity_1"], signed_input=True)
        self._landmark_network = load_network("pose_landmark_full.tflite", ["Identity", "Identity_1"])

    def estimate_landmarks(self, image: Image, roi: RotatedRoi) -> Body | None:
        """Return the body in `roi`, or None if there is none."""
        landmarks, presence = self._landmark_network(image, roi)
        if presence[0] < MIN_PRESENCE:
            return None
        rows = landmarks.reshape(39, 5)[: ROI_TOP + 1]  # x, y, z, visibility logit, presence logit
        return Body(self._landmark_network.map_to_image(rows, roi), (1 + np.tanh(rows[:, 3] / 2)) / 2)

    def detect_people(self, image: Image, search_roi: RotatedRoi) -> Iterator[tuple[complex, RotatedRoi]]:
        """Yield the face centre and the body ROI of each person in `search_roi`, in order of decreasing score."""
        regressions, logits = self._detection_network(image, search_roi)
        anchor_indices = np.flatnonzero(logits > 0)
        anchor_indices = anchor_indices[np.argsort(-logits[anchor_indices])]
        rows = regressions.reshape(-1, 6, 2)[anchor_indices]  # face centre, face size, hips, top of the body, 2 unused
        points = self._detection_network.map_to_image(rows + ANCHORS[anchor_indices, None], search_roi)
        face_radii = rows[:, 1, 0] * abs(search_roi.up) / self._detection_network.input_size
        while len(points):  # non-maximum suppression, which averages the detections of one face
            is_same_face = abs(points[:, 0] - points[0, 0]) <= abs(face_radii[0])
            face_centre, _, hips, top = points[is_same_face].mean(0)[:4]
            yield face_centre, _compute_body_roi(hips, top)
            points, face_radii = points[~is_same_face], face_radii[~is_same_face]


class BodyTracker:
    """Tracks every person through one clip. A frame's ROIs come from the previous frame's landmarks."""

    def __init__(self, detector: BodyDetector) -> None:
        self._detector = detector
        self._new_track_ids = itertools.count()
        self._bodies: dict[int, Body] = {}
        self._lost_tracks: dict[int, LostTrack] = {}
        self._last_detection_time = self._last_tiled_detection_time = -math.inf

    def update(self, image: Image, time: float) -> dict[int, Body]:
        """Return the bodies in the clip's next `image`, by track ID."""
        previous_bodies, self._bodies = self._bodies, {}
        for track_id, previous_body in previous_bodies.items():
            body = self._detector.estimate_landmarks(image, previous_body.roi)
            # A discontinuity in the face's position means a cut or an identity switch, so the track is dropped.
            if body and previous_body.has_face_at(body.nose) and self._is_untracked(body.nose):
                self._bodies[track_id] = body
            else:
                self._lost_tracks[track_id] = LostTrack(time, previous_body)
        self._lost_tracks = {
            track_id: track
            for track_id, track in self._lost_tracks.items()
            if time - track.loss_time < LOST_TRACK_TIMEOUT_SECONDS
        }
        if not self._bodies or self._lost_tracks or time - self._last_detection_time >= DETECTION_INTERVAL_SECONDS:
            self._run_detection(image, time)
        return self._bodies

    def _run_detection(self, image: Image, time: float) -> None:
        self._last_detection_time = time
        height, width = image.shape[:2]
        longer_side = max(width, height)
        self._start_tracks(image, RotatedRoi(complex(width, height) / 2, -0.5j * longer_side))
        if not self._bodies and time - self._last_tiled_detection_time >= TILED_DETECTION_INTERVAL_SECONDS:
            self._last_tiled_detection_time = time
            tile_size = TILE_FRACTION * longer_side
            for x, y in itertools.product(*(_compute_tile_centres(length, tile_size) for length in (width, height))):
                self._start_tracks(image, RotatedRoi(complex(x, y), -0.5j * tile_size))

    def _start_tracks(self, image: Image, search_roi: RotatedRoi) -> None:
        for face_centre, roi in self._detector.detect_people(image, search_roi):
            if len(self._bodies) < MAX_PEOPLE and self._is_untracked(face_centre):
                coarse_body = self._detector.estimate_landmarks(image, roi)
                # The second pass derives its ROI as tracking does, so that the first frame is not an outlier.
                body = coarse_body and self._detector.estimate_landmarks(image, coarse_body.roi)
                if body and self._is_untracked(body.nose):
                    self._bodies[self._assign_track_id(body)] = body

    def _assign_track_id(self, body: Body) -> int:
        """Resume a lost track whose last position is within one shoulder width of `body`, or start a new one."""
        for track_id, (_, last_body) in self._lost_tracks.items():
            if abs(last_body.nose - body.nose) < last_body.shoulder_width:
                del self._lost_tracks[track_id]
                return track_id
        return next(self._new_track_ids)

    def _is_untracked(self, face_position: complex) -> bool:
        return not any(body.has_face_at(face_position) for body in self._bodies.values())


def _compute_body_roi(centre: complex, top: complex) -> RotatedRoi:
    return RotatedRoi(centre, top - centre).scale_and_shift(ROI_SCALE)


def _compute_tile_centres(length: int, tile_size: float) -> list[float]:
    """Return the centres, on one axis, of overlapping tiles that cover `length` pixels."""
    tile_count = max(math.ceil((length - tile_size) / (MAX_TILE_STRIDE_FRACTION * tile_size)), 0) + 1
    return [length / 2] if tile_count == 1 else np.linspace(tile_size / 2, length - tile_size / 2, tile_count).tolist()
