"""HRNet whole-body from MMPose's checkpoint files, without MMPose."""
