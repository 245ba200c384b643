"""HRNet with MMPose's normalisation, flip test and decoding: a batch of crops to keypoints, on one device."""

import re
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from slrpipe.errors import treat_errors_as_fatal, wrap_parse_errors
from slrpipe.pose.estimators.hrnet.heatmaps import HeatmapDecoder
from slrpipe.pose.estimators.hrnet.network import HRNet
from slrpipe.pose.estimators.official_weights import get_weights_path
from slrpipe.pose.options import PoseOptions
from slrpipe.utils.devices import has_bfloat16, wrap_out_of_memory_errors
from slrpipe.utils.torch_load import read_state_dict
from slrpipe.video.reader import Image

INPUT_SIZES = {"384x288": (288, 384), "256x192": (192, 256)}  # width and height
PIXEL_MEAN = (123.675, 116.28, 103.53)  # RGB
PIXEL_STD = (58.395, 57.12, 57.375)


class HRNetModel:
    def __init__(self, options: PoseOptions, device: torch.device) -> None:
        path = get_weights_path(options.weights)
        with treat_errors_as_fatal(path), wrap_parse_errors("MMPose's HRNet whole-body weights"):
            self.network = HRNet(read_state_dict(path))
        # A checkpoint does not record its input size or its decoder, but MMPose's file names do.
        size_match = re.search("|".join(INPUT_SIZES), path.name)
        default_size = "384x288" if self.network.width > 32 else "256x192"
        self.input_size = INPUT_SIZES[size_match[0] if size_match else default_size]
        use_dark = "dark" in path.name or not re.search("coco.wholebody", path.name)
        self.device, self._flip_test, self._full_precision = device, bool(options.flip_test), options.full_precision
        half_dtype = (
            torch.float16 if device.type != "cpu" else torch.bfloat16 if has_bfloat16(device) else torch.float32
        )
        with wrap_out_of_memory_errors("set `device` to cpu, or reduce `workers`"):
            for name, module in self.network.named_children():
                # The head stays in float32, since DARK takes second differences of its output.
                dtype = torch.float32 if options.full_precision or name == "head" else half_dtype
                module.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.decoder = HeatmapDecoder(device, use_dark=use_dark)
            self._mean, self._std = torch.tensor([PIXEL_MEAN, PIXEL_STD], device=device)

    @torch.inference_mode()
    def __call__(self, crops: Sequence[Image]) -> Tensor:
        """Return the keypoints (N, 133, 3) of RGB crops of `input_size`, in the crops' pixels, on the CPU."""
        return self.compute_keypoints(torch.from_numpy(np.stack(crops))).cpu()

    def compute_keypoints(self, crops: Tensor) -> Tensor:
        """Map uint8 crops (N, H, W, 3) to keypoints (N, 133, 3) on `device`."""
        heatmaps = self.compute_heatmaps(crops.to(self.device))
        keypoints = self.decoder.decode_keypoints(heatmaps)
        keypoints[..., :2] *= crops.shape[2] / heatmaps.shape[3]
        return keypoints

    def compute_heatmaps(self, crops: Tensor) -> Tensor:
        """Map uint8 crops (N, H, W, 3) on `device` to float32 heatmaps (N, 133, H / 4, W / 4)."""
        if self._flip_test:
            crops = torch.cat([crops, crops.flip(2)])
        inputs = ((crops - self._mean) / self._std).permute(0, 3, 1, 2)  # (N, 3, H, W), channels last
        # By default cuDNN rounds float32 operands to TF32.
        disable_tf32 = self._full_precision and crops.is_cuda
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if disable_tf32 else nullcontext():
            heatmaps = self.network.forward(inputs)
        return self.decoder.average_flipped(*heatmaps.chunk(2)) if self._flip_test else heatmaps
