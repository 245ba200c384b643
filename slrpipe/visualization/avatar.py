"""An avatar that is driven by keypoints, and looks the same for every signer.

It is shaded and has a face, which the pose networks need in order to track it.
Points are complex numbers, x + iy, and lengths are in shoulder widths.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from slrpipe.pose.wholebody import ELBOWS, HANDS, MIN_CONFIDENCE, NOSE, SHOULDERS, WRISTS, Keypoints
from slrpipe.video.reader import Image

type Colour = tuple[float, float, float]

BACKGROUND, SHIRT, SLEEVE = (205, 218, 228), (38, 66, 110), (50, 84, 136)
SKIN, HAIR, LIPS, WHITE, NAIL = (226, 172, 138), (58, 40, 30), (176, 92, 88), (245, 245, 245), (240, 200, 185)
PALM_INDICES = [0, 1, 2, 5, 9, 13, 17]
SUBPIXEL_BITS = 4
UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16)


def draw_avatar(keypoints: Keypoints, size: tuple[int, int]) -> Image:
    """Return an image of `size` (width, height) for one frame's keypoints (133, 3)."""
    image = np.full((1, size[0], 3), BACKGROUND, np.uint8).repeat(size[1], 0)  # faster than filling each pixel
    points = keypoints[:, 0] + 1j * keypoints[:, 1].astype(float)
    left, right = points[SHOULDERS]
    if keypoints[SHOULDERS, 2].min() <= MIN_CONFIDENCE or left == right:
        return image
    neck, width = (left + right) / 2, abs(left - right)
    canvas, body = Canvas(image, neck, width), (points - neck) / width
    left, right = body[SHOULDERS]
    nose = body[NOSE] if keypoints[NOSE, 2] > 0 else -0.55j
    canvas.fill_polygon([left, left / 4 - 0.17j, right / 4 - 0.17j, right, 0.85 * right + 4j, 0.85 * left + 4j], SHIRT)
    canvas.fill_capsule(nose + 0.15j, 0.5 * nose.real - 0.17j, 0.135, SKIN)
    _draw_head(canvas, nose)
    for shoulder, elbow, wrist, hand in zip(SHOULDERS, ELBOWS, WRISTS, HANDS, strict=True):
        is_detected = keypoints[hand, 2].mean() > MIN_CONFIDENCE
        elbow_point = body[elbow] if keypoints[elbow, 2] > 0 else 1.3 * body[shoulder] + 0.8j
        end = body[hand.start] if is_detected else body[wrist] if keypoints[wrist, 2] > 0 else elbow_point + 0.7j
        canvas.fill_capsule(body[shoulder], elbow_point, 0.14, SLEEVE)
        canvas.fill_capsule(elbow_point, end, 0.08, SKIN)
        canvas.fill_capsule(elbow_point, elbow_point + 0.55 * (end - elbow_point), 0.115, SLEEVE)
    for hand in HANDS:
        if keypoints[hand, 2].mean() > MIN_CONFIDENCE:
            _draw_hand(canvas, body[hand])
    return image


class Canvas:
    """Draws on `image`, in coordinates with the given origin and unit of length, in pixels."""

    def __init__(self, image: Image, origin: complex, unit: float) -> None:
        self._image, self._origin, self._unit = image, origin, unit

    def fill_ellipse(self, centre: complex, radius_x: float, radius_y: float, colour: Colour) -> None:
        axes = [round(radius * self._unit * 2**SUBPIXEL_BITS) for radius in (radius_x, radius_y)]
        [pixel] = self._to_fixed_point(np.array([centre])).tolist()
        cv2.ellipse(self._image, pixel, axes, 0, 0, 360, colour, -1, cv2.LINE_AA, SUBPIXEL_BITS)

    def fill_polygon(self, corners: ArrayLike, colour: Colour) -> None:
        outline = cv2.convexHull(self._to_fixed_point(corners))
        cv2.fillConvexPoly(self._image, outline, colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def fill_capsule(self, start: complex, end: complex, radius: float, colour: Colour) -> None:
        self.fill_rounded_hulls([[start, end]], radius, colour)

    def fill_rounded_hulls(self, parts: list[list[complex]], radius: float, colour: Colour) -> None:
        """Fill the parts' convex hulls, dilated by `radius`, as one shape that is shaded towards its edge."""
        for scale, brightness in ((1.0, 0.62), (0.87, 0.82), (0.68, 0.93), (0.42, 1.0)):
            for part in parts:
                self.fill_polygon(np.add.outer(part, scale * radius * UNIT_CIRCLE).ravel(), _shade(colour, brightness))

    def _to_fixed_point(self, points: ArrayLike) -> NDArray[np.int32]:
        """Convert complex `points` (N,) to pixels (N, 2) with `SUBPIXEL_BITS` fractional bits."""
        pixels = (self._origin + np.asarray(points, complex) * self._unit) * 2**SUBPIXEL_BITS
        return np.rint(pixels.view(float).clip(-1e6, 1e6)).astype(np.int32).reshape(-1, 2)


def _shade(colour: Colour, brightness: float) -> Colour:
    return colour[0] * brightness, colour[1] * brightness**1.15, colour[2] * brightness**1.2


def _draw_head(canvas: Canvas, nose: complex) -> None:
    canvas.fill_ellipse(nose - 0.16j, 0.28, 0.3, HAIR)
    for side in (-1, 1):
        canvas.fill_ellipse(nose + 0.245 * side - 0.04j, 0.04, 0.07, _shade(SKIN, 0.85))
    for scale, brightness in ((1.0, 0.8), (0.93, 0.92), (0.8, 1.0)):
        canvas.fill_ellipse(nose - 0.04j, 0.235 * scale, 0.315 * scale, _shade(SKIN, brightness))
    canvas.fill_ellipse(nose - 0.33j, 0.21, 0.09, HAIR)
    for side in (-1, 1):
        eye = nose + 0.098 * side - 0.1j
        canvas.fill_ellipse(eye, 0.06, 0.036, _shade(SKIN, 0.82))
        canvas.fill_ellipse(eye, 0.045, 0.021, WHITE)
        canvas.fill_ellipse(eye, 0.021, 0.021, HAIR)
        canvas.fill_ellipse(eye - 0.06j, 0.058, 0.011, HAIR)
    canvas.fill_ellipse(nose + 0.018j, 0.046, 0.024, _shade(SKIN, 0.75))
    canvas.fill_ellipse(nose - 0.005j, 0.03, 0.03, SKIN)
    canvas.fill_ellipse(nose + 0.125j, 0.078, 0.026, LIPS)
    canvas.fill_ellipse(nose + 0.123j, 0.07, 0.004, _shade(LIPS, 0.5))


def _draw_hand(canvas: Canvas, hand: np.ndarray) -> None:
    canvas.fill_rounded_hulls([hand[PALM_INDICES].tolist()], 0.045, SKIN)
    for knuckle in (17, 13, 9, 5, 1):
        joints = hand[knuckle + (knuckle == 1) : knuckle + 4].tolist()  # the thumb's first bone lies in the palm
        canvas.fill_rounded_hulls(
            [joints[index : index + 2] for index in range(len(joints) - 1)], 0.033 if knuckle == 1 else 0.028, SKIN
        )
        canvas.fill_ellipse(joints[0], 0.024, 0.024, SKIN)
        canvas.fill_ellipse(joints[-1], 0.013, 0.013, NAIL)
