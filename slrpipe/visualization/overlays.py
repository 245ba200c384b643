"""The parts of `show`'s image: the skeleton, the ranking panel and the timeline."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from slrpipe.inference.results import Result
from slrpipe.pose.wholebody import MIN_CONFIDENCE, Keypoints
from slrpipe.preprocessing.skeleton import BODY, HANDS, PARENT_JOINTS, WHOLEBODY_INDICES
from slrpipe.utils.logs import escape_control_characters
from slrpipe.video.reader import Image

VIEW_SIZE, PANEL_WIDTH, TIMELINE_HEIGHT = 432, 256, 24  # pixels
MAX_PANEL_ROW_COUNT = 10
BACKGROUND_COLOUR = (255, 255, 255)
TEXT_COLOUR = (30, 30, 30)
INACTIVE_COLOUR = (205, 205, 205)
ACCENT_COLOUR = (0, 114, 178)
EDGE_COLOUR = (240, 200, 0)
BODY_COLOUR = (150, 160, 175)
HAND_COLOURS = ((0, 200, 140), (230, 80, 0))  # left, right
JOINT_COLOURS = [BODY_COLOUR] * BODY.stop + [
    colour for colour, hand in zip(HAND_COLOURS, HANDS, strict=True) for _ in range(hand.start, hand.stop)
]

type Edge = tuple[int, int]  # two joint indices


def draw_skeleton(view: Image, keypoints: Keypoints, extra_edges: Sequence[Edge]) -> Image:
    """Draw the 27 joints, their bones and `extra_edges` on `view`, in place, and return it."""
    joints = keypoints[WHOLEBODY_INDICES]
    pixels, is_detected = joints[:, :2].clip(-1e5, 1e5).round().astype(int).tolist(), joints[:, 2] > MIN_CONFIDENCE
    bones = [(joint, parent, JOINT_COLOURS[joint], 2) for joint, parent in enumerate(PARENT_JOINTS)]
    for first, second, colour, thickness in [*bones, *((*edge, EDGE_COLOUR, 1) for edge in extra_edges)]:
        if is_detected[first] and is_detected[second]:
            cv2.line(view, pixels[first], pixels[second], colour, thickness, cv2.LINE_AA)
            cv2.circle(view, pixels[first], 3, JOINT_COLOURS[first], -1, cv2.LINE_AA)
    return view


def draw_ranking_panel(result: Result) -> Image:
    panel = np.full((VIEW_SIZE, PANEL_WIDTH, 3), BACKGROUND_COLOUR, np.uint8)
    font, bar_width = cv2.FontFace("sans"), PANEL_WIDTH - 32
    predictions = result.predictions[:MAX_PANEL_ROW_COUNT]
    for row_index, prediction in enumerate(predictions):
        y = 32 + row_index * min(64, (VIEW_SIZE - 48) // len(predictions))
        text = f"{escape_control_characters(prediction.gloss)}  {prediction.score:.0%}"
        cv2.putText(panel, text, (16, y), TEXT_COLOUR, font, 22)
        for width, colour in ((bar_width, INACTIVE_COLOUR), (round(bar_width * prediction.score), ACCENT_COLOUR)):
            cv2.rectangle(panel, (16, y + 8), (16 + width, y + 14), colour, -1)
    if result.confident is False:
        cv2.putText(panel, "not confident", (16, VIEW_SIZE - 8), TEXT_COLOUR, font, 16)
    return panel


def append_timeline(image: Image, times: np.ndarray, used_frames: np.ndarray, shown_frames: Iterable[int]) -> Image:
    """Return `image` above a tick for each frame: highlighted for `used_frames`, with a dot for `shown_frames`."""
    width = image.shape[1]
    timeline = np.full((TIMELINE_HEIGHT, width, 3), BACKGROUND_COLOUR, np.uint8)
    positions = np.interp(times, times[[0, -1]], [8, width - 8]).round().astype(int)
    for ticks, colour, half_width in ((positions, INACTIVE_COLOUR, 0), (positions[used_frames], ACCENT_COLOUR, 1)):
        for x in np.unique(ticks).tolist():
            timeline[11:-2, x - half_width : x + half_width + 1] = colour
    for x in positions[list(shown_frames)].tolist():
        cv2.circle(timeline, (x, 5), 3, TEXT_COLOUR, -1, cv2.LINE_AA)
    return np.vstack([image, timeline])
