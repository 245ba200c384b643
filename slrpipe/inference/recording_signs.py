"""Find the signs of one recording, in this process."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from slrpipe.data.sources import Clip, buffer_clip, get_clip_path, load_stored_pose
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Sign
from slrpipe.inference.sign_detection import SignDetector
from slrpipe.pose.tracking import FrameDetections, collect_detections, select_signer
from slrpipe.utils.heartbeat import send_heartbeat
from slrpipe.utils.progress import open_progress_bar
lazy from slrpipe.data.readers.elan import ElanAnnotation
lazy from slrpipe.inference.span_ranking import rank_annotations
lazy from slrpipe.video.container import probe_video

MAX_DETECTION_DELAY_SECONDS = 30.0  # from a sign's start until `SignDetector` yields it
TRAILING_SECONDS = 2.0  # read after the last annotation


def detect_signs(
    recognizer: Recognizer, recording: Clip, *, topk: int, fps: float | None, progress: bool = False
) -> Iterator[Sign]:
    """Yield every person's signs, in order of `start`."""
    detector = recognizer.create_sign_detector(topk)
    with open_detections(detector, recording, fps, progress=progress) as (detections, estimator):
        yield from _sort_by_start(detector.detect_in_detections(detections, estimator))


def rank_annotated_signs(
    recognizer: Recognizer,
    recording: Clip,
    annotations: Sequence[ElanAnnotation],
    *,
    topk: int,
    signer: int | None,
    fps: float | None,
    progress: bool,
) -> Iterator[Sign]:
    if not annotations:
        return
    end = max(annotation.end for annotation in annotations) + TRAILING_SECONDS
    if not (pose := load_stored_pose(recording := buffer_clip(recording), fps)):
        with open_detections(recognizer.create_sign_detector(topk), recording, fps, progress=progress) as (
            detections,
            estimator,
        ):
            pose = select_signer(
                collect_detections(itertools.takewhile(lambda frame: frame.time <= end, detections)), estimator
            )
    yield from rank_annotations(pose, annotations, recognizer, topk, signer)


@contextmanager
def open_detections(
    detector: SignDetector, recording: Clip, fps: float | None, *, progress: bool = False
) -> Iterator[tuple[Iterator[FrameDetections], str]]:
    """Yield the standardised detections of a video or a pose, and the name of their estimator."""
    path = get_clip_path(recording)
    if pose := load_stored_pose(recording := buffer_clip(recording), fps):
        duration, estimator, detections = float(pose.times[-1]), pose.estimator, detector.track_pose(pose)
    else:
        duration, estimator = probe_video(Path(path))[1] if path and progress else 0, detector.loader.pose_options.name
        detections = detector.track_frames(detector.loader.open_required_frames(recording, fps))
    with open_progress_bar("Seconds read", duration or None, show=progress) as advance:
        yield _report_progress(detections, advance), estimator


def _report_progress(
    detections: Iterable[FrameDetections], advance: Callable[[float], None]
) -> Iterator[FrameDetections]:
    previous_time = 0.0
    for frame in detections:
        send_heartbeat()
        advance(frame.time - previous_time)
        previous_time = frame.time
        yield frame


def _sort_by_start(signs: Iterable[Sign]) -> Iterator[Sign]:
    """Delay each sign until no other person's earlier one can still arrive."""
    heap: list[tuple[float, int, int, Sign]] = []
    for index, sign in enumerate(signs):
        heapq.heappush(heap, (sign.start, sign.signer, index, sign))
        while heap[0][0] < sign.start - MAX_DETECTION_DELAY_SECONDS:
            yield heapq.heappop(heap)[-1]
    yield from (item[-1] for item in sorted(heap))
