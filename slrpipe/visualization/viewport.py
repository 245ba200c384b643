"""The part of the frame that shows the signer."""

from typing import NamedTuple

import numpy as np

from slrpipe.pose.wholebody import SHOULDERS, Keypoints, compute_shoulder_width

HEIGHT_SHOULDER_WIDTHS = 2.9
TOP_SHOULDER_WIDTHS = 1.4  # from the top edge to the shoulders


class Viewport(NamedTuple):
    """A mapping from the pixels of a frame to those of a view."""

    corner: np.ndarray  # (2,), the view's top left corner in the frame
    scale: float

    def transform_keypoints(self, keypoints: Keypoints) -> Keypoints:
        transformed = keypoints.copy()
        transformed[..., :2] = (keypoints[..., :2] - self.corner) * self.scale
        return transformed


def fit_viewport(keypoints: Keypoints, size: tuple[int, int]) -> Viewport:
    """Centre the signer of `keypoints` (T, 133, 3), who must be in some frame, in a view of `size` (width, height)."""
    detected = keypoints[compute_shoulder_width(keypoints) > 0]
    shoulder_width = float(np.median(compute_shoulder_width(detected)))
    scale = size[1] / (HEIGHT_SHOULDER_WIDTHS * shoulder_width)
    offset = np.array([size[0] / 2 / scale, TOP_SHOULDER_WIDTHS * shoulder_width])
    return Viewport(np.median(detected[:, SHOULDERS, :2].mean(1), 0) - offset, scale)
