"""Synthetic labelled data, which needs no pose estimation."""

from dataclasses import replace

import numpy as np
import torch

import slrpipe
from helpers.paths import STORED
from slrpipe.pose.io.files import write_pose

WRIST_AND_HAND_KEYPOINTS = np.r_[9, 10, 91:133]
HAND_OFFSETS = {"high": (0, -110), "middle": (0, 0), "aside": (-120, -20)}  # in pixels


def write_sign_dataset(directory, hand_offsets, clip_count, seed=0):
    """Write a directory for each gloss. Its clips are the stored pose with the hands translated, plus noise."""
    pose, generator = slrpipe.read_pose(STORED / "pose-1.npz"), np.random.default_rng(seed)
    for gloss, offset in hand_offsets.items():
        (directory / gloss).mkdir(parents=True)
        for index in range(clip_count):
            keypoints = pose.keypoints.copy()
            keypoints[:, WRIST_AND_HAND_KEYPOINTS, :2] += offset + generator.normal(0, 3, 2)
            write_pose(replace(pose, keypoints=keypoints), directory / gloss / f"{index}.npz")
    return directory


def generate_normalized_clips(clip_count, seed=0, channel_count=4):
    """Return random clips (N, 32, 27, C): x, y, whether the hand is raised, its uncertainty, and any phalanx."""
    generator = torch.Generator().manual_seed(seed)
    clips = torch.rand(clip_count, 32, 27, channel_count, generator=generator)
    clips[..., :2] = 2 * clips[..., :2] - 1
    clips[..., 2] = clips[..., 2] > 0.2
    return clips
