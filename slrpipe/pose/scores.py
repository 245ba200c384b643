"""Rescale other tools' keypoint scores to the range 0 to 1 that the confidence thresholds assume."""

import numpy as np

from slrpipe.pose.wholebody import Keypoints

# Most whole-body points of a signer are unoccluded, so this quantile is the score of a clearly visible point.
REFERENCE_QUANTILE = 0.9
# Heatmap peaks, as of HRNet and RTMPose, can reach about 1.1. RTMW's logits are about 5 or more for a visible point.
MAX_UNSCALED_REFERENCE = 1.5


def normalize_scores(keypoints: Keypoints) -> Keypoints:
    """Return one clip's finite keypoints (..., 133, 3), rescaled if their scores are far above 1, else unchanged.

    A file does not name its model, and logits have no fixed upper bound, so the scale comes from the scores themselves.
    """
    scores = keypoints[..., 2]
    if scores.max(initial=0) <= MAX_UNSCALED_REFERENCE:
        return keypoints
    reference = np.quantile(scores[scores > 0], REFERENCE_QUANTILE)
    if reference <= MAX_UNSCALED_REFERENCE:
        return keypoints
    rescaled = keypoints.copy()
    rescaled[..., 2] = (scores / reference).clip(0, 1)
    return rescaled
