"""The 27 joints that the network reads, and the edges between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Joint(NamedTuple):
    name: str
    wholebody_index: int  # among the 133 COCO-WholeBody keypoints
    parent_name: str
    # A bone that is not in the graph, as two COCO-WholeBody indices. A profile may add it as channels.
    phalanx: tuple[int, int] = (0, 0)


def _list_hand_joints(side: str, root_index: int) -> list[Joint]:
    hand = f"{side} hand"
    joints = [
        Joint(hand, root_index, f"{side} wrist", (root_index, root_index + 2)),
        Joint(f"{side} thumb tip", root_index + 4, hand, (root_index + 2, root_index + 3)),
    ]
    for finger, offset in (("index", 5), ("middle", 9), ("ring", 13), ("little", 17)):
        knuckle, index = f"{side} {finger} knuckle", root_index + offset
        joints.append(Joint(knuckle, index, hand, (index, index + 1)))
        joints.append(Joint(f"{side} {finger} tip", index + 3, knuckle, (index + 1, index + 2)))
    return joints


JOINTS = [
    Joint("nose", 0, "nose"),
    Joint("left shoulder", 5, "nose"),
    Joint("right shoulder", 6, "nose"),
    Joint("left elbow", 7, "left shoulder"),
    Joint("right elbow", 8, "right shoulder"),
    Joint("left wrist", 9, "left elbow"),
    Joint("right wrist", 10, "right elbow"),
    *_list_hand_joints("left", 91),
    *_list_hand_joints("right", 112),
]
V = len(JOINTS)
JOINT_NAMES = [joint.name for joint in JOINTS]
WHOLEBODY_INDICES = [joint.wholebody_index for joint in JOINTS]
PHALANX_STARTS, PHALANX_ENDS = ([joint.phalanx[end] for joint in JOINTS] for end in (0, 1))
PARENT_JOINTS = [JOINT_NAMES.index(joint.parent_name) for joint in JOINTS]
MIRRORED_JOINTS = [
    JOINT_NAMES.index(name.replace("left", "right") if "left" in name else name.replace("right", "left"))
    for name in JOINT_NAMES
]

# Each pair is the signer's left, then right.
BODY = slice(0, 7)
SHOULDERS = slice(1, 3)
ELBOWS = slice(3, 5)
WRISTS = slice(5, 7)
HANDS = (slice(7, 17), slice(17, 27))
HAND_JOINTS = slice(BODY.stop, V)


def get_arm_views(clip: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return writable views of `clip` (T, 27, C): the elbow and wrist (T, C) and hand (T, 10, C) of `side`."""
    return clip[:, ELBOWS.start + side], clip[:, WRISTS.start + side], clip[:, HANDS[side]]


def compute_phalanges(coordinates: NDArray[np.float32]) -> NDArray[np.float32]:
    """Map the points' coordinates (T, 133, D) to each joint's phalanx, as a vector (T, 27, D)."""
    return coordinates[:, PHALANX_ENDS] - coordinates[:, PHALANX_STARTS]
