"""The `hrnet` estimator, which batches the crops of all clips that are decoded concurrently.

Three stages overlap: the caller's thread decodes a clip, a thread for each clip detects and crops its people, and
one thread for all clips runs the network.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from slrpipe.pose.estimators.base import CONCURRENT_CLIPS_PER_GPU_WORKER
from slrpipe.pose.estimators.boxes import BoxTracker, load_body_detector
from slrpipe.pose.estimators.hrnet.crops import Crop, crop_frame
from slrpipe.pose.estimators.hrnet.model import HRNetModel
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.tracking import FrameDetections
from slrpipe.pose.wholebody import Keypoints
from slrpipe.utils.devices import AdaptiveBatcher, resolve_device
from slrpipe.video.reader import Frame

GPU_BATCH_SIZE, CPU_BATCH_SIZE = 64, 2
MAX_PENDING_BATCHES = 2  # per clip, which bounds how far decoding runs ahead of the network


class PendingFrame(NamedTuple):
    """A frame that is being processed. It holds no reference to the frame's image."""

    time: float
    size: tuple[int, int]
    people: Future[dict[int, Future[Keypoints]]]

    def is_done(self) -> bool:
        return self.people.done() and all(person.done() for person in self.people.result().values())

    def wait_for_result(self) -> FrameDetections:
        people = {track_id: person.result() for track_id, person in self.people.result().items()}
        return FrameDetections(self.time, self.size, people)


class HRNetEstimator:
    def __init__(self, options: PoseOptions) -> None:
        device = resolve_device(options.device)
        is_on_cpu = device.type == "cpu"
        self._model = HRNetModel(options, device)
        self._body_detector = load_body_detector(1 if is_on_cpu else CONCURRENT_CLIPS_PER_GPU_WORKER)
        self._batcher = AdaptiveBatcher(CPU_BATCH_SIZE if is_on_cpu else GPU_BATCH_SIZE)
        self._crop_queue: deque[tuple[Crop, Future[Keypoints]]] = deque()
        self._inference_executor = ThreadPoolExecutor(1)

    def track(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        tracker, crop_executor = BoxTracker(self._body_detector), ThreadPoolExecutor(1)
        pending: deque[PendingFrame] = deque()
        try:
            for frame in frames:
                _ = frame.image  # converted on this thread, which has the lower CPU load
                people = crop_executor.submit(self._queue_crops, tracker, frame)
                pending.append(PendingFrame(frame.time, frame.size, people))
                while pending and (len(pending) > MAX_PENDING_BATCHES * self._batcher.size or pending[0].is_done()):
                    yield pending.popleft().wait_for_result()
            yield from (pending_frame.wait_for_result() for pending_frame in pending)
        finally:
            crop_executor.shutdown(wait=False, cancel_futures=True)

    def _queue_crops(self, tracker: BoxTracker, frame: Frame) -> dict[int, Future[Keypoints]]:
        people: dict[int, Future[Keypoints]] = {}
        for track_id, box in tracker.find_boxes(frame).items():
            people[track_id] = Future()
            crop = crop_frame(frame, box, self._model.input_size)
            self._crop_queue.append((crop, people[track_id]))
            self._inference_executor.submit(self._run_batch)
        return people

    def _run_batch(self) -> None:
        """Run the crops that were queued during the last batch, from any clip."""
        if not (crop_count := min(len(self._crop_queue), self._batcher.size)):
            return
        # A power of two, since cuDNN selects kernels again for each batch size. Later calls run the remainder.
        batch = [self._crop_queue.popleft() for _ in range(1 << crop_count.bit_length() - 1)]
        try:
            results = self._batcher.map(self._model, [crop.image for crop, _ in batch]).numpy()
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (crop, future), keypoints in zip(batch, results, strict=True):
                future.set_result(crop.map_to_frame(keypoints))
