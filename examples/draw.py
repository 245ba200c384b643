"""Render the example clips: an avatar that follows the mean trajectory of several WLASL training clips.

python examples/draw.py WLASL100_TRAIN_DIRECTORY OUTPUT_DIRECTORY GLOSS...
"""

import sys
from pathlib import Path

import numpy as np

import slrpipe
from slrpipe.pose.wholebody import ELBOWS, HANDS, MIRRORED_KEYPOINTS, SHOULDERS, WRISTS, compute_shoulder_width
from slrpipe.preprocessing.normalization import normalize_joints
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES
from slrpipe.video.writer import write_video_file
from slrpipe.visualization.avatar import draw_avatar

AVERAGED_CLIP_COUNT = 3
FPS = 25
SIGN_FRAME_COUNT = 42
TRANSITION_FRAME_COUNT, REST_FRAME_COUNT = 6, 4  # both before and after the sign
IMAGE_SIZE, NECK_POSITION, SHOULDER_WIDTH = (640, 480), (320, 235), 175  # pixels


def extract_trajectory(pose: slrpipe.Pose) -> np.ndarray:
    """Return the sign's keypoints (SIGN_FRAME_COUNT, 133, 3), right-handed and in shoulder widths.

    A keypoint is present in every frame if it was detected in most of the sign, and otherwise in none.
    """
    clip = normalize_joints(pose.keypoints[:, WHOLEBODY_INDICES], pose.times)
    keypoints = pose.keypoints.copy()
    keypoints[..., :2] -= np.median(keypoints[:, SHOULDERS, :2].mean(1), 0)
    keypoints[..., :2] /= np.median(compute_shoulder_width(pose.keypoints))
    if clip.is_mirrored:
        keypoints = keypoints[:, MIRRORED_KEYPOINTS] * [-1, 1, 1]
    duration = clip.end - clip.start
    times = np.linspace(clip.start + 0.12 * duration, clip.end - 0.15 * duration, SIGN_FRAME_COUNT)
    trajectory = np.zeros((SIGN_FRAME_COUNT, *keypoints.shape[1:]))
    for index in range(keypoints.shape[1]):
        is_detected = keypoints[:, index, 2] > 0
        if is_detected[(pose.times >= clip.start) & (pose.times <= clip.end)].mean() > 0.5:
            trajectory[:, index, 2] = 1
            for axis in (0, 1):
                coordinates = keypoints[is_detected, index, axis]
                trajectory[:, index, axis] = np.interp(times, pose.times[is_detected], coordinates)
    return trajectory


def average_trajectories(trajectories: np.ndarray) -> np.ndarray:
    """Return the mean of the AVERAGED_CLIP_COUNT closest trajectories, since a gloss often has several variants."""
    hands = trajectories[:, :, HANDS[0].start :]
    distances = np.array([np.abs(hands - clip_hands).mean((1, 2, 3)) for clip_hands in hands])  # (N, N)
    centre_index = np.sort(distances)[:, :AVERAGED_CLIP_COUNT].sum(1).argmin()
    neighbours = trajectories[distances[centre_index].argsort()[:AVERAGED_CLIP_COUNT]]
    mean = neighbours.sum(0) / neighbours[..., 2:].sum(0).clip(1)
    mean[..., 2] = neighbours[..., 2].mean(0) > 0.5
    return mean


def lower_arms(frame: np.ndarray, rest_weight: float) -> np.ndarray:
    """Interpolate between `frame` (`rest_weight` 0) and a resting pose with the hands below the image (1)."""
    frame = frame.copy()
    for side, elbow, wrist, hand in zip((1, -1), ELBOWS, WRISTS, HANDS, strict=True):
        offset = rest_weight * ([0.55 * side, 1.9] - frame[wrist, :2])
        frame[[wrist, *range(hand.start, hand.stop)], :2] += offset
        frame[elbow, :2] += rest_weight * ([0.68 * side, 0.95] - frame[elbow, :2])
    return frame


def add_rest_transitions(trajectory: np.ndarray) -> np.ndarray:
    """Raise the hands from rest before the sign, and lower them after it."""
    rest_weights = [1.0] * REST_FRAME_COUNT + np.linspace(1, 0, TRANSITION_FRAME_COUNT + 1)[:-1].tolist()
    lead_in = [lower_arms(trajectory[0], weight) for weight in rest_weights]
    lead_out = [lower_arms(trajectory[-1], weight) for weight in reversed(rest_weights)]
    return np.stack([*lead_in, *trajectory, *lead_out])


def main(train_directory: str, output_directory: str, *glosses: str) -> None:
    for gloss in glosses:
        poses = [slrpipe.estimate_pose(video) for video in sorted(Path(train_directory, gloss).glob("*.mp4"))]
        frames = add_rest_transitions(average_trajectories(np.stack([extract_trajectory(pose) for pose in poses])))
        frames[..., :2] = frames[..., :2] * SHOULDER_WIDTH + NECK_POSITION
        timed_images = ((index / FPS, draw_avatar(frame, IMAGE_SIZE)) for index, frame in enumerate(frames))
        write_video_file(timed_images, Path(output_directory, f"{gloss}.mp4"))


if __name__ == "__main__":
    main(*sys.argv[1:])
