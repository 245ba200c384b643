"""The MediaPipe Holistic baseline: default settings, every frame, one process per core.

python holistic.py OUTPUT_DIRECTORY VIDEO...

It runs in a separate environment, with Python 3.11 and mediapipe==0.10.21.
"""

import os
import sys
from multiprocessing import Pool

import cv2
import mediapipe as mp
import numpy as np


def convert_landmarks(landmarks, landmark_count, width, height):
    """Return x and y in pixels and a confidence of 1, shape (landmark_count, 3), or zeros if nothing was detected."""
    if landmarks is None:
        return np.zeros((landmark_count, 3))
    return np.array([(landmark.x * width, landmark.y * height, 1) for landmark in landmarks.landmark])


def extract_video(video_index, path):
    capture, frames = cv2.VideoCapture(path), []
    with mp.solutions.holistic.Holistic() as holistic:
        while (image := capture.read()[1]) is not None:
            result = holistic.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
            parts = (result.pose_landmarks, 33), (result.left_hand_landmarks, 21), (result.right_hand_landmarks, 21)
            frames.append(np.concatenate([convert_landmarks(*part, *image.shape[1::-1]) for part in parts]))
    np.save(os.path.join(sys.argv[1], str(video_index)), frames)


if __name__ == "__main__":
    videos = sys.argv[2:]
    if len(videos) == 1:
        extract_video(0, videos[0])
    else:
        with Pool(len(os.sched_getaffinity(0))) as pool:
            pool.starmap(extract_video, enumerate(videos), chunksize=1)
