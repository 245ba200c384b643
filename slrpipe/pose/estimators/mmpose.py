"""The `mmpose` estimator: MMPose itself, with any top-down whole-body config."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from slrpipe.errors import InputError, SlrpipeError, treat_errors_as_fatal, wrap_parse_errors
from slrpipe.pose.estimators.boxes import Box, BoxTracker, load_body_detector
from slrpipe.pose.estimators.mmpose_compat import get_config_directory, import_mmpose
from slrpipe.pose.estimators.mmpose_config import read_config
from slrpipe.pose.estimators.official_weights import DEFAULT_WEIGHTS, get_weights_path
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.scores import normalize_scores
from slrpipe.pose.tracking import FrameDetections
from slrpipe.pose.wholebody import KEYPOINT_COUNT, Keypoints
from slrpipe.utils.devices import resolve_device
from slrpipe.utils.torch_load import read_state_dict
from slrpipe.video.reader import Frame, Image

# The config of each entry in `OFFICIAL_WEIGHTS`.
CONFIGS = {
    "w48": "td-hm_hrnet-w48_dark-8xb32-210e_coco-wholebody-384x288",
    "w48-sam-slr": "td-hm_hrnet-w48_8xb32-210e_coco-wholebody-384x288",
    "w32": "td-hm_hrnet-w32_dark-8xb64-210e_coco-wholebody-256x192",
}


class MMPoseModel:
    def __init__(self, options: PoseOptions) -> None:
        self._apis = import_mmpose()
        device = resolve_device(options.device)
        config_directory = get_config_directory()
        config_name = options.config or CONFIGS.get(options.weights or "", CONFIGS[DEFAULT_WEIGHTS])
        with treat_errors_as_fatal(config_name), wrap_parse_errors("an MMPose config"):
            config = read_config(config_name, config_directory)
            if config.model.type != "TopdownPoseEstimator" or config.model.head.out_channels != KEYPOINT_COUNT:
                raise InputError(f"expected a top-down model of {KEYPOINT_COUNT} whole-body points")
            if options.flip_test is not None:
                config.model.test_cfg.flip_test = options.flip_test
            self._scores_are_logits = config.model.head.type == "RTMWHead"
            metainfo = {"from_file": str(config_directory / "_base_" / "datasets" / "coco_wholebody.py")}
            config.train_dataloader = {"dataset": {"metainfo": metainfo}}  # MMPose reads the flip pairs from here
            self.model = self._apis.init_model(config, device=str(device))
        self._load_weights(get_weights_path(options.weights or _get_official_weights_name(config_name)), config_name)

    def __call__(self, image: Image, boxes: list[Box]) -> list[Keypoints]:
        """Return the keypoints (133, 3) in each of `boxes`, in the pixels of the RGB `image`."""
        bgr_image = np.ascontiguousarray(image[..., ::-1])
        samples = self._apis.inference_topdown(self.model, bgr_image, np.stack(boxes))
        instances = [sample.pred_instances for sample in samples]
        people = np.array(
            [np.column_stack([instance.keypoints[0], instance.keypoint_scores[0]]) for instance in instances],
            np.float32,
        )
        if self._scores_are_logits:
            # MMPose's `keypoints_visible` only measures the sharpness of a peak, and is near 1 for noise.
            people = np.stack([normalize_scores(person) for person in people])
            people[..., 2] = people[..., 2].clip(0, 1)
        return list(people)

    def _load_weights(self, path: Path, config_name: str) -> None:
        """MMPose's own loader unpickles the file, and leaves random weights where keys are missing."""
        with treat_errors_as_fatal(path), wrap_parse_errors(f"weights for {Path(config_name).name}"):
            state = {key.removeprefix("keypoint_"): value for key, value in read_state_dict(path).items()}
            if missing_keys := self.model.load_state_dict(state, strict=False).missing_keys:
                raise KeyError(missing_keys[0])


class MMPoseEstimator:
    def __init__(self, options: PoseOptions) -> None:
        self._model, self._body_detector = MMPoseModel(options), load_body_detector()

    def track(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        tracker = BoxTracker(self._body_detector)
        for frame in frames:
            boxes = tracker.find_boxes(frame)
            keypoints = self._model(frame.image, list(boxes.values())) if boxes else []
            people = dict(zip(boxes, map(frame.to_full_size, keypoints), strict=True))
            yield FrameDetections(frame.time, frame.size, people)


def _get_official_weights_name(config_name: str) -> str:
    for weights_name, official_config_name in CONFIGS.items():
        if official_config_name == config_name:
            return weights_name
    raise SlrpipeError("`PoseOptions.config` (--pose-config) requires matching `PoseOptions.weights` (--pose-weights)")
