"""Detect motion by comparing the thumbnails of two frames, which is far cheaper than a network call."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.estimators.blaze.bodies import Body
from slrpipe.pose.estimators.blaze.network import Points
from slrpipe.video.reader import Frame

THUMBNAIL_SIZE = 160  # pixels on the longer side
MAX_STATIC_PIXEL_DIFFERENCE = 12  # of 255. If no pixel changes by more, the frame is a duplicate
MIN_MOTION_PIXEL_DIFFERENCE = 30
# Lengths are in shoulder widths. A hand that rises enters this polygon: (down, sideways) from the shoulders' midpoint.
ENTRY_REGION = np.array([0.2 - 1.3j, 0.2 + 1.3j, 1.3 + 1.3j, 1.3 - 1.3j])
ARM_THICKNESS = 0.55
MIN_MOTION_AREA = 0.04


def get_image_size(frame: Frame) -> complex:
    """Return the width + i * height of the image that the networks read."""
    height, width = frame.image.shape[:2]
    return complex(width, height)


class Thumbnail:
    def __init__(self, frame: Frame) -> None:
        size = get_image_size(frame)
        self._scale = THUMBNAIL_SIZE / max(size.real, size.imag)
        width, height = (max(round(length * self._scale), 1) for length in (size.real, size.imag))
        self._pixels = cv2.resize(frame.image, (width, height), interpolation=cv2.INTER_NEAREST)

    def is_duplicate_of(self, other: Thumbnail) -> bool:
        return bool(self._compute_difference(other).max() <= MAX_STATIC_PIXEL_DIFFERENCE)

    def has_unexplained_motion(self, other: Thumbnail, body: Body, tracked_arms: Iterable[Points]) -> bool:
        """Return whether pixels changed in the `ENTRY_REGION` of `body`, away from the polylines `tracked_arms`."""
        width = body.shoulder_width * self._scale
        mask = np.zeros(self._pixels.shape[:2], np.uint8)
        region = body.shoulder_midpoint + ENTRY_REGION * body.down * body.shoulder_width
        cv2.fillConvexPoly(mask, self._convert_to_pixels(region), 1)
        polylines = [self._convert_to_pixels(arm) for arm in tracked_arms]
        cv2.polylines(mask, polylines, isClosed=False, color=0, thickness=int(ARM_THICKNESS * width) + 1)
        differences = self._compute_difference(other)[mask > 0]
        return bool((differences > MIN_MOTION_PIXEL_DIFFERENCE).any(1).sum() > MIN_MOTION_AREA * width**2)

    def _compute_difference(self, other: Thumbnail) -> np.ndarray:
        if self._pixels.shape != other._pixels.shape:  # the stream's resolution changed
            return np.full_like(self._pixels, 255)
        return cv2.absdiff(self._pixels, other._pixels)

    def _convert_to_pixels(self, points: Points) -> NDArray[np.int32]:
        return (np.stack([points.real, points.imag], axis=1) * self._scale).astype(np.int32)
