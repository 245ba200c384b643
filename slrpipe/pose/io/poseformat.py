"""Read and write pose-format's .pose files, in its MMPose, MediaPipe Holistic and OpenPose layouts."""

from pathlib import Path

import numpy as np

from slrpipe.errors import InputError, require_extra
from slrpipe.pose.wholebody import FACE, HANDS, KEYPOINT_COUNT, MOUTH_CORNERS, SHOULDERS, Keypoints, Pose
from slrpipe.video.sampling import DEFAULT_FPS

with require_extra("pose"):
    import pose_format
    from pose_format.numpy import NumPyPoseBody
    from pose_format.pose_header import VERSION, PoseHeaderDimensions
    from pose_format.utils.cocowholebody133_header import cocowholebody_components

SIDES = ("left", "right")
BODY_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# The first 17 COCO-WholeBody points by lower-case name: `left_eye` in MMPose and MediaPipe, and `leye` in OpenPose.
BODY_INDEX_BY_NAME = {"nose": 0} | {
    name: 1 + 2 * part_index + side_index
    for part_index, part in enumerate(BODY_PARTS)
    for side_index, side in enumerate(SIDES)
    for name in (f"{side}_{part}", f"{side[0]}{part}")
}
HAND_SLICE_BY_COMPONENT = {
    name: hand_slice
    for side, hand_slice in zip(SIDES, HANDS, strict=True)
    for name in (f"{side}_hand", f"{side}_hand_landmarks", f"hand_{side}_keypoints_2d")
}
BODY_COMPONENTS = {"body", "pose_landmarks", "pose_keypoints_2d", "body_135"}
BODY_POINT_COUNT, FACE_POINT_COUNT, HAND_POINT_COUNT = 23, 68, 21  # in COCO-WholeBody, whose body includes the feet
REQUIRED_KEYPOINTS = {*SHOULDERS, *(hand_slice.stop - 1 for hand_slice in HANDS)}
MOUTH_CORNER_NAMES = ("291", "61")  # in MediaPipe's face mesh. They locate the nose, which `reduce_holistic` removes
MAX_STORED_FPS = 500  # above this, the value is a video's clock rate, such as the 1000 Hz of a browser's recording
MAX_INTERVAL_DEVIATION = 0.25  # as a fraction of the median, for a frame interval that counts towards the frame rate


def parse_pose_format(data: bytes, fps: float | None) -> tuple[Keypoints, float, tuple[int, int]]:
    """Return the keypoints (T, people, 133, 3), `fps` or else the file's frame rate, and the frame's size."""
    source = pose_format.Pose.read(data)
    index_map = _map_header_points(source.header)
    if not index_map.keys() >= REQUIRED_KEYPOINTS:
        names = ", ".join(component.name for component in source.header.components)
        raise InputError(f"expected a body and two hands from MediaPipe Holistic, MMPose or OpenPose, got {names}")
    if fps is None:
        fps = float(source.body.fps)
        if not 0 < fps <= MAX_STORED_FPS:
            raise InputError(f"its frame rate of {fps:g} fps is not plausible: pass the true rate as `fps`")
    target_indices, source_indices = list(index_map), list(index_map.values())
    people = np.zeros((*source.body.confidence.shape[:2], KEYPOINT_COUNT, 3), np.float32)
    people[:, :, target_indices, :2] = source.body.data.data[:, :, source_indices, :2]
    people[:, :, target_indices, 2] = source.body.confidence[:, :, source_indices]
    return people, fps, (source.header.dimensions.width, source.header.dimensions.height)


def write_pose_format(pose: Pose, path: Path) -> None:
    """The format has a constant frame rate, so a variable rate is resampled to its median by repeating frames."""
    interval = _estimate_frame_interval(pose.times)
    times = pose.times[0] + interval * np.arange(round((pose.times[-1] - pose.times[0]) / interval) + 1)
    keypoints = pose.keypoints[np.searchsorted(pose.times, times + interval / 2) - 1, None]  # (T, 1, 133, 3)
    header = pose_format.PoseHeader(VERSION, PoseHeaderDimensions(*pose.size), cocowholebody_components())
    with path.open("wb") as file:
        pose_format.Pose(header, NumPyPoseBody(1 / interval, keypoints[..., :2], keypoints[..., 2])).write(file)


def _estimate_frame_interval(times: np.ndarray) -> float:
    """Average the intervals near the median, which cancels the rounding of the timestamps."""
    intervals = np.diff(times) if len(times) > 1 else np.array([1 / DEFAULT_FPS])
    median = np.quantile(intervals, 0.5, method="lower")
    return intervals[abs(intervals - median) <= MAX_INTERVAL_DEVIATION * median].mean()


def _map_header_points(header: pose_format.PoseHeader) -> dict[int, int]:
    """Map the index of each COCO-WholeBody point that the file has to its index among the file's points."""
    index_map: dict[int, int] = {}
    offset = 0
    for component in header.components:
        component_map = _map_component_points(component.name.lower(), [name.lower() for name in component.points])
        index_map |= {target_index: offset + source_index for target_index, source_index in component_map.items()}
        offset += len(component.points)
    return index_map


def _map_component_points(component_name: str, point_names: list[str]) -> dict[int, int]:
    """Map COCO-WholeBody indices to indices in `point_names`."""
    if component_name in HAND_SLICE_BY_COMPONENT and len(point_names) == HAND_POINT_COUNT:
        return dict(enumerate(range(HAND_POINT_COUNT), HAND_SLICE_BY_COMPONENT[component_name].start))
    if component_name == "face" and len(point_names) == FACE_POINT_COUNT:
        return dict(enumerate(range(FACE_POINT_COUNT), FACE.start))
    if component_name == "face_landmarks" and set(MOUTH_CORNER_NAMES) <= set(point_names):
        return dict(zip(MOUTH_CORNERS, map(point_names.index, MOUTH_CORNER_NAMES), strict=True))
    if component_name == "body" and len(point_names) == BODY_POINT_COUNT:
        return dict(enumerate(range(BODY_POINT_COUNT)))
    if component_name not in BODY_COMPONENTS:
        return {}
    index_map = {
        BODY_INDEX_BY_NAME[name]: index for index, name in enumerate(point_names) if name in BODY_INDEX_BY_NAME
    }
    if component_name == "body_135":  # its hands start at the thumb, so the body's wrist is used as their root
        for side, hand_slice in zip("lr", HANDS, strict=True):
            thumb_index = point_names.index(f"{side}thumb1cmc")
            finger_indices = range(thumb_index, thumb_index + HAND_POINT_COUNT - 1)
            index_map.update(enumerate([point_names.index(f"{side}wrist"), *finger_indices], hand_slice.start))
    return index_map
