"""The options that select and configure a pose estimator."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from slrpipe.errors import SlrpipeError
from slrpipe.utils.accelerators import is_cpu_device
from slrpipe.utils.files import get_file_signature
from slrpipe.version import VERSION

ESTIMATOR_NAMES = ("blaze", "hrnet", "mmpose")


@dataclass(frozen=True)
class PoseOptions:
    """The pose estimator that converts video to keypoints, and its settings.

    Attributes:
        name: `blaze`, `hrnet` or `mmpose`. The default is the estimator that the checkpoint names.
        weights: For `blaze`, a directory of its four networks. For `hrnet` and `mmpose`, a checkpoint file, or the
            name of official weights: `w48` (the default), `w48-sam-slr` or `w32`.
        config: For `mmpose`, a config file, or the name of a config that MMPose ships.
        flip_test: Average the heatmaps of each crop and its mirror image. The default is off for `hrnet`, and the
            config's setting for `mmpose`. `blaze` does not support it.
        full_precision: Run `blaze` or `hrnet` in float32, even if the device supports a faster 16-bit type.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. A `device` argument other than `auto` overrides it.
            `blaze` always runs on the CPU.
    """

    name: str = ""
    weights: str | None = None
    config: str | None = None
    flip_test: bool | None = None
    full_precision: bool = False
    device: str = "auto"

    @staticmethod
    def resolve(pose: str | PoseOptions | None, default_name: str, device: str) -> PoseOptions:
        """Validate a public function's `pose` and `device` arguments, and fill in the defaults."""
        options = pose if isinstance(pose, PoseOptions) else PoseOptions(pose or "")
        name = options.name or default_name
        if name not in ESTIMATOR_NAMES:
            raise SlrpipeError(f"unknown pose estimator {name!r}: choose {', '.join(ESTIMATOR_NAMES)}")
        if options.config and name != "mmpose":
            raise SlrpipeError(f"`PoseOptions.config` (--pose-config) requires the estimator mmpose, got {name}")
        if options.flip_test and name == "blaze":
            raise SlrpipeError(
                "`PoseOptions.flip_test` (--flip-test) requires the estimator hrnet or mmpose, got blaze"
            )
        device = options.device if device == "auto" else device
        if device != "auto":
            is_cpu_device(device)  # raises if it is unavailable
        weights, config = _make_absolute_if_path(options.weights), _make_absolute_if_path(options.config)
        return replace(options, name=name, weights=weights, config=config, device=device)

    def compute_fingerprint(self) -> str:
        """Return a string that changes whenever the keypoints might. Journals store it, and it includes `repr`."""
        signatures = [
            get_file_signature(Path(name)) for name in (self.weights, self.config) if name and Path(name).is_file()
        ]
        return ascii((VERSION, replace(self, device=""), signatures))


def _make_absolute_if_path(path_or_name: str | None) -> str | None:
    """A cluster's workers have another working directory."""
    return os.path.abspath(path_or_name) if path_or_name and os.path.exists(path_or_name) else path_or_name
