"""The bounding boxes that the top-down estimators, `hrnet` and `mmpose`, crop. They come from blaze's body tracker."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.estimators.blaze.bodies import Body, BodyDetector, BodyTracker
from slrpipe.pose.estimators.blaze.network import Network
from slrpipe.pose.estimators.blaze.weights import get_weights_directory
from slrpipe.video.reader import Frame

type Box = NDArray[np.float32]  # left, top, right, bottom, in the pixels of `Frame.image`

# A signer's torso barely moves, and on a GPU body tracking at every sampled frame would dominate the run time.
BOX_UPDATE_INTERVAL_SECONDS = 0.48
TIMESTAMP_TOLERANCE_SECONDS = 1e-3
SIGNING_SPACE_SHOULDER_WIDTHS = (-1.2, -1.4, 1.2, 1.7)  # left, top, right and bottom, from the shoulders' midpoint


def load_body_detector(concurrency: int = 1) -> BodyDetector:
    """Load blaze's body networks, for `concurrency` threads."""
    return BodyDetector(partial(Network, get_weights_directory(), full_precision=False, concurrency=concurrency))


class BoxTracker:
    """Tracks the signing space of each person through one clip."""

    def __init__(self, detector: BodyDetector) -> None:
        self._body_tracker = BodyTracker(detector)
        self._last_update_time = -math.inf
        self._boxes: dict[int, Box] = {}

    def find_boxes(self, frame: Frame) -> dict[int, Box]:
        """Return the boxes in the clip's next `frame`, by track ID."""
        is_stale = frame.time - self._last_update_time > BOX_UPDATE_INTERVAL_SECONDS - TIMESTAMP_TOLERANCE_SECONDS
        if frame.is_sampled and (is_stale or not self._boxes):
            bodies = self._body_tracker.update(frame.image, frame.time)
            self._boxes = {track_id: _compute_box(body, frame.image.shape) for track_id, body in bodies.items()}
            self._last_update_time = frame.time
        return self._boxes


def _compute_box(body: Body, image_shape: tuple[int, ...]) -> Box:
    centre = body.shoulder_midpoint
    box = np.tile([centre.real, centre.imag], 2) + body.shoulder_width * np.array(SIGNING_SPACE_SHOULDER_WIDTHS)
    return box.clip(0, [image_shape[1], image_shape[0]] * 2).astype(np.float32)
