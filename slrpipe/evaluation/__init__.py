"""Accuracy and calibration of a checkpoint on labelled clips."""
