"""MMPose's top-down crop around a box, and the map from the crop's pixels back to the frame's."""

from typing import NamedTuple

import cv2
import numpy as np

from slrpipe.pose.estimators.boxes import Box
from slrpipe.pose.wholebody import Keypoints
from slrpipe.video.reader import Frame, Image

BOX_PADDING = 1.25


class Crop(NamedTuple):
    image: Image
    left: float  # the crop's origin, in the pixels of `Frame.size`
    top: float
    scale: float  # pixels of `Frame.size` per pixel of the crop

    def map_to_frame(self, keypoints: Keypoints) -> Keypoints:
        """Map (133, 3) keypoints from the crop's pixels to those of `Frame.size`."""
        return (keypoints * (self.scale, self.scale, 1) + (self.left, self.top, 0)).astype(np.float32)


def crop_frame(frame: Frame, box: Box, size: tuple[int, int]) -> Crop:
    """Pad `box`, extend it to the aspect ratio of `size` (width, height), and resample. Outside `frame` is black."""
    (left, top, right, bottom), (width, height) = box.tolist(), size
    scale = BOX_PADDING * max((right - left) / width, (bottom - top) / height)
    left, top = (left + right - scale * width) / 2, (top + bottom - scale * height) / 2
    crop_to_image = np.array([[scale, 0, left], [0, scale, top]])
    image = cv2.warpAffine(frame.image, crop_to_image, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return Crop(np.asarray(image, np.uint8), left * frame.scale, top * frame.scale, scale * frame.scale)
