"""Run one of MediaPipe's networks on a rotated square region of interest (ROI) of an image.

Points are complex numbers, x + iy in pixels, so that a rotation and a scaling are one multiplication.
"""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slrpipe.utils.openvino_runtime import CompiledNetwork, load_openvino
from slrpipe.video.reader import Image

type Points = NDArray[np.complex128]


class RotatedRoi(NamedTuple):
    centre: complex
    up: complex  # the vector from the centre to the midpoint of the crop's top edge

    def scale_and_shift(self, scale: float, shift_up: float = 0.0) -> RotatedRoi:
        """Shift along `up` by the fraction `shift_up` of the side length, then scale about the new centre."""
        return RotatedRoi(self.centre + 2 * shift_up * self.up, self.up * scale)


class Network:
    def __init__(
        self,
        weights_directory: Path,
        file_name: str,
        output_names: list[str],
        *,
        full_precision: bool,
        signed_input: bool = False,
        concurrency: int = 1,
    ) -> None:
        """Input pixels are scaled to [-1, 1] if `signed_input`, else to [0, 1].

        Each call runs on one core. Calls from up to `concurrency` threads run in parallel, and further ones wait.
        """
        path = weights_directory / file_name
        build_model = partial(_build_model, path, output_names, signed_input)
        self._network = CompiledNetwork(
            path.stem, output_names, build_model, full_precision=full_precision, concurrency=concurrency
        )
        self._border_mode = cv2.BORDER_CONSTANT if signed_input else cv2.BORDER_REPLICATE  # as in MediaPipe's graphs
        self.input_size = int(self._network.model.input().shape[1])  # the crop's side length, in pixels

    def __call__(self, image: Image, roi: RotatedRoi) -> list[NDArray[np.float32]]:
        """Return the flattened outputs. They are views of buffers that this thread's next call overwrites."""
        x_step, origin = self._compute_transform(roi)
        crop_to_image = np.array([[x_step.real, -x_step.imag, origin.real], [x_step.imag, x_step.real, origin.imag]])
        request = self._network.get_request()
        input_buffer, flags = request.get_input_tensor().data[0], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(image, crop_to_image, (self.input_size,) * 2, input_buffer, flags, self._border_mode)
        return [output.reshape(-1) for output in request.infer(share_outputs=True).values()]

    def map_to_image(self, rows: NDArray[np.float32], roi: RotatedRoi) -> Points:
        """Map rows (..., 2 or more) that start with x and y in the crop's pixels to points (...) in the image's."""
        x_step, origin = self._compute_transform(roi)
        return (rows[..., 0] + 1j * rows[..., 1].astype(np.float64)) * x_step + origin

    def _compute_transform(self, roi: RotatedRoi) -> tuple[complex, complex]:
        """Return the crop's unit x vector and its top left corner, in the image's pixels."""
        right = roi.up * 1j
        return right * 2 / self.input_size, roi.centre + roi.up - right


def _build_model(path: Path, output_names: list[str], signed_input: bool) -> Any:
    """Prune the layers that `output_names` do not depend on, and prepend the scaling of uint8 pixels."""
    openvino, core = load_openvino()
    full_model = core.read_model(path)
    pruned_model = openvino.Model([full_model.output(name) for name in output_names], full_model.get_parameters())
    processor = openvino.preprocess.PrePostProcessor(pruned_model)
    processor.input().tensor().set_element_type(openvino.Type.u8)
    input_steps = processor.input().preprocess().convert_element_type(openvino.Type.f32)
    if signed_input:
        input_steps.mean(127.5)
    input_steps.scale(127.5 if signed_input else 255.0)
    return processor.build()
