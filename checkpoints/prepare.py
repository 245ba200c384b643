"""Write the bundled model's training sets, without copies of a test video and without mislabelled videos.

python checkpoints/prepare.py WLASL_VIDEOS WLASL_LANDMARKS OUTPUT_DIRECTORY

For each split, it writes a manifest of the videos, `SPLIT.csv`, and a keypoint set of 133 points, `SPLIT.npz`.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from slrpipe.pose.wholebody import ELBOWS, HANDS, KEYPOINT_COUNT, NOSE, SHOULDERS, WRISTS
from slrpipe.utils.files import compute_sha256

SPLITS = ("train", "val")
# Indices into the 120 landmarks.
HAND_LANDMARKS, ARM_LANDMARKS, LIP_LANDMARKS, EYE_LANDMARKS = slice(42), slice(42, 48), slice(48, 88), slice(88, 120)
MAX_WRIST_DISTANCE_SHOULDER_WIDTHS = 0.7
# WLASL's source `northtexas`. `wlasl-videos` has these cut at the wrong frames, so they show another sign or none.
MISLABELLED_VIDEO_IDS = set(map(str, range(70015, 70380)))


def find_test_copies(video_directory: Path) -> set[str]:
    """Return the IDs of the train and val videos that have the same bytes as a test video."""
    test_digests = set(map(compute_sha256, video_directory.glob("test/*/*.mp4")))
    videos = (path for split in SPLITS for path in video_directory.glob(f"{split}/*/*.mp4"))
    return {path.stem for path in videos if compute_sha256(path) in test_digests}


def convert_landmarks(landmarks: np.ndarray, is_detected: np.ndarray) -> np.ndarray:
    """Map one clip's landmarks (T, 120, 3) to points (T, 133, 4): x, y, confidence and depth, in shoulder widths."""
    points = np.insert(landmarks.astype(np.float32), 2, is_detected, 2)
    shoulders = points[:, ARM_LANDMARKS][:, :2, :2]
    points[..., [0, 1, 3]] /= np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1).clip(1e-3)[:, None, None]
    keypoints = np.zeros((len(points), KEYPOINT_COUNT, 4), np.float32)
    keypoints[:, [*SHOULDERS, *ELBOWS, *WRISTS]] = points[:, ARM_LANDMARKS]
    keypoints[:, NOSE] = (points[:, LIP_LANDMARKS].mean(1) + points[:, EYE_LANDMARKS].mean(1)) / 2
    for frame, hands in zip(keypoints, points[:, HAND_LANDMARKS].reshape(-1, 2, 21, 4), strict=True):
        distances = np.linalg.norm(hands[:, None, 0, :2] - frame[WRISTS, :2], axis=2)  # (hands, wrists)
        distances[hands[:, 0, 2] == 0] = 10
        if distances.trace() > distances[::-1].trace():  # the source's order of the hands is unreliable
            hands, distances = hands[::-1], distances[::-1]
        for side, hand in enumerate(hands):
            if distances[side].min() < MAX_WRIST_DISTANCE_SHOULDER_WIDTHS:
                frame[HANDS[side]] = hand
    return keypoints * (keypoints[..., 2:3] > 0)


def write_training_sets(video_directory: Path, landmark_directory: Path, output_directory: Path) -> None:
    excluded_ids = find_test_copies(video_directory)
    print(f"Excluding {len(excluded_ids)} copies of test videos")
    excluded_video_ids = excluded_ids | MISLABELLED_VIDEO_IDS
    output_directory.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        videos = (
            path for path in sorted(video_directory.glob(f"{split}/*/*.mp4")) if path.stem not in excluded_video_ids
        )
        with (output_directory / f"{split}.csv").open("w", newline="") as file:
            rows = ((path.absolute(), path.parent.name, split) for path in videos)
            csv.writer(file).writerows([("path", "gloss", "split"), *rows])
        with np.load(landmark_directory / f"{split}.npz") as file:
            mask = ~np.isin(file["video_id"], list(excluded_ids))
            arrays = {name: file[name][mask] for name in file}
        clips = map(convert_landmarks, arrays["landmarks"], arrays["detected"], strict=True)
        keypoints = np.array([clip[..., :3] for clip in clips], np.float16)
        np.savez(output_directory / split, keypoints=keypoints, gloss=arrays["gloss"], video_id=arrays["video_id"])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    write_training_sets(*map(Path, sys.argv[1:]))
