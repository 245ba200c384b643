"""Pose estimation, from frames to whole-body keypoints, and the pose file formats."""
