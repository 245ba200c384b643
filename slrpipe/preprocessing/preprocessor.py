"""From keypoints of any source to a network's input."""

from dataclasses import replace

import numpy as np

from slrpipe.pose.io.files import zero_nonfinite_keypoints
from slrpipe.pose.wholebody import KEYPOINT_COUNT, Pose
from slrpipe.preprocessing.conventions import standardize_pose
from slrpipe.preprocessing.geometry import validate_geometry
from slrpipe.preprocessing.normalization import Joints, NormalizedClip
from slrpipe.preprocessing.paper import remove_looping
from slrpipe.preprocessing.profiles import Profile, StoredJoints
from slrpipe.preprocessing.single_sign import validate_single_sign
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES
from slrpipe.video.sampling import SAMPLES_PER_SECOND


def preprocess_clip(pose: Pose, profile: Profile) -> NormalizedClip:
    """Return the network's input, or raise `InputError` unless `pose` shows a person who makes exactly one sign."""
    return preprocess_standardized_clip(standardize_required_frames(pose, profile), profile)


def preprocess_standardized_clip(pose: Pose, profile: Profile) -> NormalizedClip:
    """Like `preprocess_clip`, for the result of `standardize_required_frames`."""
    clip = preprocess_segment(pose, profile)
    validate_single_sign(pose)
    return clip


def preprocess_segment(segment: Pose, profile: Profile) -> NormalizedClip:
    """Return the network's input for one sign of a standardised recording."""
    validate_geometry(segment)
    return profile.preprocess_pose(segment)


def preprocess_stored_clip(stored: StoredJoints, profile: Profile) -> Joints:
    """Return the network's input for a data set's clip of 27 or 133 points, which is known to be one sign."""
    joints = zero_nonfinite_keypoints(stored.joints)
    joints = remove_looping(joints) if stored.is_authors_format else joints
    keypoints = np.zeros((len(joints), KEYPOINT_COUNT, 3), np.float32)
    keypoints[:, slice(None) if joints.shape[1] == KEYPOINT_COUNT else WHOLEBODY_INDICES] = joints
    pose = standardize_pose(Pose(keypoints, np.arange(len(keypoints)) / SAMPLES_PER_SECOND))
    validate_geometry(pose)
    return profile.preprocess_stored_joints(replace(stored, joints=pose.keypoints))


def standardize_required_frames(pose: Pose, profile: Profile) -> Pose:
    """Standardise the frames that `profile` reads, so that a video and its pose file give the same result."""
    return standardize_pose(pose if profile.needs_every_frame else pose.select_sampled_frames())
