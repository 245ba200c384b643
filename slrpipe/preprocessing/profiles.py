"""Preprocessing profiles. A checkpoint names the one that its network was trained with."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.wholebody import Keypoints, Pose
from slrpipe.preprocessing import paper
from slrpipe.preprocessing.normalization import (
    NORMALIZED_FRAME_COUNT,
    PHALANX_CHANNELS,
    Joints,
    NormalizedClip,
    normalize_joints,
)
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES, V, compute_phalanges
from slrpipe.video.sampling import DEFAULT_FPS, SAMPLES_PER_SECOND, select_sampled_frames

ProfileName = Literal["robust", "robust-27", "fingers", "slrpipe", "paper"]


@dataclass(frozen=True)
class StoredJoints:
    """A clip that a data set stores as an array, without timestamps."""

    joints: Joints  # (T, 27, 3), or (T, 133, 3)
    is_authors_format: bool  # looped to 150 frames, in pixels; otherwise a keypoint set's, in shoulder widths


class Profile(Protocol):
    """The NumPy side of a profile. `slrpipe.models` holds its tensor side."""

    default_estimator: str
    needs_every_frame: bool  # otherwise only the sampled frames are estimated

    @property
    def clip_shape(self) -> tuple[int, int, int]:
        """The frames, joints and channels of a preprocessed clip."""

    def preprocess_pose(self, pose: Pose) -> NormalizedClip:
        """Return the network's input for one sign, or raise `InputError` if nobody signs."""

    def preprocess_stored_joints(self, stored: StoredJoints) -> Joints:
        """Return the network's input for a data set's clip, which is a sign of 133 keypoints, not looped."""


@dataclass(frozen=True)
class SlrpipeProfile:
    """Source-invariant normalisation of the sampled frames."""

    has_phalanges: bool = False
    repairs_tracking: bool = False
    zeroes_phalanges: bool = False  # the channels remain, so that the network is the same

    default_estimator = "blaze"
    needs_every_frame = False

    @property
    def clip_shape(self) -> tuple[int, int, int]:
        return NORMALIZED_FRAME_COUNT, V, PHALANX_CHANNELS.stop if self.has_phalanges else PHALANX_CHANNELS.start

    def preprocess_pose(self, pose: Pose) -> NormalizedClip:
        sampled = pose.select_sampled_frames()
        return self._normalize(sampled.keypoints, sampled.times, allow_static=False)

    def preprocess_stored_joints(self, stored: StoredJoints) -> Joints:
        # A keypoint set's frames are spread evenly over a clip of unknown duration, so all of them are sampled.
        times = np.arange(len(stored.joints)) / (DEFAULT_FPS if stored.is_authors_format else SAMPLES_PER_SECOND)
        indices = select_sampled_frames(times)
        return self._normalize(stored.joints[indices], times[indices], allow_static=True).joints

    def _normalize(self, keypoints: Keypoints, times: NDArray[np.float64], *, allow_static: bool) -> NormalizedClip:
        joints = self._select_joints(keypoints)
        return normalize_joints(joints, times, allow_static=allow_static, repairs_tracking=self.repairs_tracking)

    def _select_joints(self, keypoints: Keypoints) -> Joints:
        joints = keypoints[:, WHOLEBODY_INDICES]
        if not self.has_phalanges:
            return joints
        # Imputation puts an absent finger point at its parent, so a source of 27 joints has phalanges of zero length.
        phalanges = compute_phalanges(keypoints[..., :2])
        return np.dstack([joints, np.zeros_like(phalanges) if self.zeroes_phalanges else phalanges])


class PaperProfile:
    """The DSTA-SLR release's input: pixel coordinates of every frame, looped to 150 frames."""

    default_estimator = "hrnet"
    needs_every_frame = True
    clip_shape = paper.STORED_FRAME_COUNT, V, 3

    def preprocess_pose(self, pose: Pose) -> NormalizedClip:
        SlrpipeProfile().preprocess_pose(pose)  # the release has no check that anybody signs
        # A pose without an estimator comes from another tool or from `authors_frame`, and is used unchanged.
        needs_conversion = bool(pose.estimator)
        keypoints = (paper.convert_to_authors_frame(pose) if needs_conversion else pose).keypoints
        start, end = pose.times[: paper.STORED_FRAME_COUNT][[0, -1]]
        joints = paper.loop_to_stored_length(keypoints[:, WHOLEBODY_INDICES])
        return NormalizedClip(joints, start, end, is_mirrored=needs_conversion)

    def preprocess_stored_joints(self, stored: StoredJoints) -> Joints:
        joints = stored.joints[:, WHOLEBODY_INDICES]
        pixels = joints if stored.is_authors_format else paper.convert_shoulder_widths_to_pixels(joints)
        return paper.loop_to_stored_length(pixels)


PROFILES: dict[ProfileName, Profile] = {
    "robust": SlrpipeProfile(has_phalanges=True, repairs_tracking=True),
    "robust-27": SlrpipeProfile(has_phalanges=True, repairs_tracking=True, zeroes_phalanges=True),
    "fingers": SlrpipeProfile(has_phalanges=True),
    "slrpipe": SlrpipeProfile(),
    "paper": PaperProfile(),
}


def get_profile(name: ProfileName) -> Profile:
    return PROFILES[name]
