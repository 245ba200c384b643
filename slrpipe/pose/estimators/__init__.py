"""Pose estimators: video frames to the keypoints of each tracked person."""
