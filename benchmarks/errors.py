"""Sort a checkpoint's top-1 errors on ASL Citizen's pose files by their probable cause.

python benchmarks/errors.py asl-citizen/known [CHECKPOINT]

An error gets the first cause whose rule it meets. The rules are heuristics: no person checked the clips.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from timing import print_row

import slrpipe
from slrpipe.pose.wholebody import HANDS, MIN_CONFIDENCE, SHOULDERS, WRISTS, compute_shoulder_width
from slrpipe.preprocessing.imputation import find_brief_gaps

MAX_AFFECTED_FRACTION = 1 / 3  # of the frames in which a wrist is raised
MAX_RAISED_WRIST_DROP_SHOULDER_WIDTHS = 0.7


def find_hand_faults(pose: slrpipe.Pose) -> tuple[bool, bool]:
    """Return whether a raised hand is often partly outside the frame, and whether it is often undetected."""
    keypoints = pose.keypoints
    drops = keypoints[:, WRISTS, 1] - keypoints[:, SHOULDERS, 1].mean(1, keepdims=True)
    is_raised = drops < MAX_RAISED_WRIST_DROP_SHOULDER_WIDTHS * compute_shoulder_width(keypoints)[:, None]  # (T, 2)
    hands = np.stack([keypoints[:, hand] for hand in HANDS], 1)
    # An estimator that loses a hand often lowers its wrist, so a hand counts as raised between its detections.
    is_confirmed = is_raised & (hands[..., 2].mean(2) > MIN_CONFIDENCE)
    is_raised |= np.column_stack([find_brief_gaps(pose.times, mask, np.ptp(pose.times)) for mask in is_confirmed.T])
    hands = hands[is_raised]  # (raised hands, 21, 3)
    is_outside = ((hands[..., :2] < 0) | (hands[..., :2] > pose.size)).any((1, 2))
    is_undetected = hands[..., 2].mean(1) <= MIN_CONFIDENCE
    limit = MAX_AFFECTED_FRACTION * len(hands)
    return is_outside.sum() > limit, is_undetected.sum() > limit


def classify_outcome(path: Path, result: slrpipe.Result) -> str:
    gloss, top_five = path.parent.name, [prediction.gloss for prediction in result.predictions]
    if result.error:
        return "pose failure"
    if gloss == top_five[0]:
        return "correct"
    if gloss in result.predictions[0].synonyms:
        return "synonym"
    if path.stem[-1].isdigit() and gloss not in top_five:  # ASL Citizen numbers a word's signs: DOG1, DOG2
        return "other variant"
    is_cropped, is_undetected = find_hand_faults(slrpipe.read_pose(path))
    if is_cropped or is_undetected:
        return "framing" if is_cropped else "pose failure"
    return "confusion, with the gloss in the top five" if gloss in top_five else "other confusion"


def main(directory: str, checkpoint: str | None = None) -> None:
    with slrpipe.Recognizer(checkpoint) as recognizer:
        counts = Counter(classify_outcome(Path(result.path), result) for result in recognizer.recognize_all(directory))
    print_row("outcome", "clips", "share")
    for outcome, count in counts.most_common():
        print_row(outcome, count, f"{count / counts.total():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
