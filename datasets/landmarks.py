"""The 120 MediaPipe landmarks of each WLASL2000 clip, whose x and z are in units of an unrecorded frame width."""

import numpy as np

SHOULDER_LANDMARKS, LIP_LANDMARKS, EYE_LANDMARKS = slice(42, 44), slice(48, 88), slice(88, 120)
UPPER_LIP_LANDMARK = 48
ASPECT_RATIOS = (4 / 3, 3 / 2, 16 / 9)  # those of WLASL's videos
# A multinomial logistic regression, with a row for each aspect ratio: a weight for each of `measure_proportions`,
# then a bias. It was fitted on the 1,968 train and val clips that have a face and whose video is in another
# repository, and is right for 98.6% of them in two-fold cross-validation.
ASPECT_RATIO_WEIGHTS = np.array([[0, 0, 0, 0, 0], [-23.8, 39.8, -39.1, 70.1, 2.0], [33.7, 74.5, -83.2, 35.7, 0.9]])


def measure_proportions(points: np.ndarray) -> np.ndarray:
    """Return four lengths of `points` (120, 3), each as the logarithm of its ratio to the span of the eyes."""
    x, y = points[:, 0], points[:, 1]
    eye_y = y[EYE_LANDMARKS].mean()
    lengths = y[LIP_LANDMARKS].mean() - eye_y, eye_y, np.ptp(x[SHOULDER_LANDMARKS]), y[UPPER_LIP_LANDMARK] - eye_y
    return np.log(np.abs(lengths) / np.ptp(x[EYE_LANDMARKS]))


def estimate_aspect_ratio(landmarks: np.ndarray, is_detected: np.ndarray) -> float:
    """Return the frame's width over its height, from one clip's `landmarks` (T, 120, 3) and their mask (T, 120)."""
    if not (has_face := is_detected[:, UPPER_LIP_LANDMARK]).any():
        return ASPECT_RATIOS[-1]  # the face detector misses small faces, most of which are in wide frames
    proportions = measure_proportions(np.median(landmarks[has_face], axis=0))
    return ASPECT_RATIOS[(ASPECT_RATIO_WEIGHTS @ [*proportions, 1]).argmax()]
