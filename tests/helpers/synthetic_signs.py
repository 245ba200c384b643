"""Synthetic keypoints, for tests that need no pose network."""

import numpy as np

from slrpipe import Pose
from slrpipe.pose.wholebody import HANDS, merge_people

SAMPLE_RATE = 12.5
# The nose, then the left and right shoulder and elbow, in pixels from the shoulders' midpoint.
UPPER_BODY = [[0, -55], [50, 0], [-50, 0], [70, 70], [-70, 70]]


def create_random_joints(generator, frame_count=30):
    """Return joints (T, 27, 3) and times: random walks of a high right and a low left hand, with dropouts."""
    joints = np.ones((frame_count, 27, 3), np.float32)
    joints[:, :5, :2] = UPPER_BODY
    for wrist, hand, centre in ((5, slice(7, 17), (30, 70)), (6, slice(17, 27), (-30, 0))):
        path = centre + generator.normal(0, 3, (frame_count, 1, 2)).cumsum(0).clip(-20, 20)
        joints[:, wrist, :2], joints[:, hand, :2] = path[:, 0], path + generator.normal(0, 8, (frame_count, 10, 2))
        joints[1:-1][generator.random(frame_count - 2) < 0.2, hand] = 0
    return joints, np.arange(frame_count) / SAMPLE_RATE


def create_keypoints(right_hand_path):
    """Return keypoints (T, 133, 3) whose right hand follows (T, 2), in shoulder widths. The left arm hangs."""
    path = 100 * np.asarray(right_hand_path, float)
    keypoints = np.zeros((len(path), 133, 3), np.float32)
    keypoints[:, [0, 5, 6, 7, 8, 9], :2] = [*UPPER_BODY, [60, 160]]
    keypoints[:, 10, :2] = path
    keypoints[:, HANDS[1], :2] = path[:, None] + np.linspace((0, 0), (10, -25), 21)
    keypoints[:, np.r_[0, 5:11, HANDS[1]], 2] = 1
    keypoints[..., :2] += 300 * keypoints[..., 2:]
    return keypoints


def create_stroke(start, end, seconds=1.2):
    return np.linspace(start, end, round(seconds * SAMPLE_RATE))


def create_hold(position, seconds, jitter=0.002):
    return position + np.random.default_rng(0).normal(0, jitter, (round(seconds * SAMPLE_RATE), 2))


def create_rest(seconds=0.8):
    return create_hold((-0.6, 1.7), seconds)


def create_pose(*paths):
    """Return the pose whose right hand follows `paths` in turn."""
    keypoints = create_keypoints(np.concatenate(paths))
    return Pose(keypoints, np.arange(len(keypoints)) / SAMPLE_RATE, (600, 600))


def place_side_by_side(*poses):
    """Return one pose of several people, from left to right. The shorter poses hold their last frames."""
    frames = np.arange(max(len(pose.times) for pose in poses))
    people = []
    for position, pose in enumerate(poses):
        keypoints = pose.keypoints[frames.clip(max=len(pose.times) - 1)]
        keypoints[..., 0] += 600 * position * (keypoints[..., 2] > 0)
        people.append(Pose(keypoints, frames / SAMPLE_RATE, (600 * len(poses), 600)))
    return merge_people(people)
