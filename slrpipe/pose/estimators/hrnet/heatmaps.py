"""MMPose's heatmap decoding, batched."""

import cv2
import torch
from torch import Tensor

from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS

BLUR_KERNEL_SIZE = 11


class HeatmapDecoder:
    """Its constants are on `device`, so that decoding copies nothing from the CPU."""

    def __init__(self, device: torch.device, *, use_dark: bool) -> None:
        self.use_dark = use_dark  # DARK's sub-pixel refinement, instead of a quarter-pixel shift
        self._mirrored_points = torch.tensor(MIRRORED_KEYPOINTS, device=device)
        kernel = cv2.getGaussianKernel(BLUR_KERNEL_SIZE, 0)[:, 0]
        self._blur_kernel = torch.tensor(kernel, dtype=torch.float32, device=device)

    def average_flipped(self, heatmaps: Tensor, flipped_heatmaps: Tensor) -> Tensor:
        """Average the heatmaps of crops with those of their mirror images, which MMPose shifts by one pixel."""
        restored = flipped_heatmaps.index_select(1, self._mirrored_points).flip(-1)
        return (heatmaps + torch.cat([restored[..., :1], restored[..., :-1]], -1)) / 2

    def decode_keypoints(self, heatmaps: Tensor) -> Tensor:
        """Map heatmaps (N, K, H, W) to (N, K, 3): each peak's x and y in heatmap pixels, and its value."""
        height, width = heatmaps.shape[2:]
        scores, index = heatmaps.flatten(2).max(2)
        peaks = torch.where(scores[..., None] > 0, torch.stack([index % width, index // width], -1), -1)
        x, y = peaks.unbind(-1)
        if self.use_dark:
            # Only the 5x5 blurred values around a peak are read, so only their neighbourhood is blurred.
            is_inside = ((x > 1) & (x < width - 2) & (y > 1) & (y < height - 2))[..., None]
            offset = _compute_newton_step(
                self._blur_patches(_gather_patches(heatmaps, x, y, 2 + BLUR_KERNEL_SIZE // 2))
            )
        else:
            is_inside = torch.stack([(x > 1) & (x < width - 1) & (y > 0), (y > 1) & (y < height - 1) & (x > 0)], -1)
            patch = _gather_patches(heatmaps, x, y, 1)
            gradient = torch.stack([patch[..., 1, 2] - patch[..., 1, 0], patch[..., 2, 1] - patch[..., 0, 1]], -1)
            offset = 0.25 * gradient.sign()
        return torch.cat([peaks + torch.where(is_inside, offset, 0), scores[..., None]], -1)

    def _blur_patches(self, patches: Tensor) -> Tensor:
        for axis in (2, 3):  # not a matrix product, for which a process would have to load cuBLAS
            patches = (patches.unfold(axis, BLUR_KERNEL_SIZE, 1) * self._blur_kernel).sum(-1)
        return patches


def _gather_patches(heatmaps: Tensor, x: Tensor, y: Tensor, radius: int) -> Tensor:
    """Return the patch (N, K, 2 * radius + 1, 2 * radius + 1) around each peak, zero outside the heatmap."""
    height, width = heatmaps.shape[2:]
    offsets = torch.arange(-radius, radius + 1, device=heatmaps.device)
    rows, columns = (y[..., None] + offsets)[..., :, None], (x[..., None] + offsets)[..., None, :]
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    index = (rows * width + columns) * is_inside
    return heatmaps.flatten(2).gather(2, index.flatten(2)).view(index.shape) * is_inside


def _compute_newton_step(patches: Tensor) -> Tensor:
    """DARK (Zhang and others, 2020): the offset from the centre of patches (N, K, 5, 5) to their log's maximum."""
    log = patches.clamp(min=1e-10).log()
    dx, dy = (log[..., 2, 3] - log[..., 2, 1]) / 2, (log[..., 3, 2] - log[..., 1, 2]) / 2
    dxx = (log[..., 2, 4] - 2 * log[..., 2, 2] + log[..., 2, 0]) / 4
    dyy = (log[..., 4, 2] - 2 * log[..., 2, 2] + log[..., 0, 2]) / 4
    dxy = (log[..., 3, 3] - log[..., 1, 3] - log[..., 3, 1] + log[..., 1, 1]) / 4
    determinant = (dxx * dyy - dxy * dxy)[..., None]
    return torch.where(determinant != 0, torch.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], -1) / determinant, 0)
