"""Find and rank the signs from a camera, or from a recording that is played in real time."""

from collections.abc import Iterator
from contextlib import closing

from slrpipe.data.sources import Clip, buffer_clip, get_clip_path, load_stored_pose
from slrpipe.errors import prefix_errors_with_source
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Sign
from slrpipe.inference.streaming import SignStream
from slrpipe.utils.logs import get_logger
lazy from slrpipe.video.camera import drop_stale_frames, read_camera_frames, throttle_to_real_time

logger = get_logger(__name__)


def live(
    source: int | Clip = 0,
    recognizer: Recognizer | None = None,
    *,
    topk: int = 5,
    fps: float | None = None,
    progress: bool = False,
) -> Iterator[Sign]:
    """Classify each sign from a camera soon after it ends. Frames are dropped if the machine is too slow.

    Args:
        source: A camera's index, or any input of `Recognizer.recognize`, which is played in real time.
        recognizer: The default is `Recognizer()`.
        topk: The number of predictions for each sign.
        fps: The frame rate of keypoint arrays and RGB frames (default 25). It overrides a pose file's own rate.
        progress: Log a message, at level INFO, when capture starts.

    Yields:
        Every person's signs, with times from the start of capture.

    Raises:
        InputError: The camera cannot be opened or stops, or the input is unreadable or shows no person.
    """
    recognizer = recognizer or Recognizer()
    name = f"camera {source}" if isinstance(source, int) else get_clip_path(source) or "the frames"
    with prefix_errors_with_source(name):
        detector = recognizer.create_sign_detector(topk)
        if not isinstance(source, int) and (pose := load_stored_pose(source := buffer_clip(source), fps)):
            yield from detector.detect_in_pose(pose, throttle_to_real_time)
            return
        with SignStream(detector) as stream:
            if isinstance(source, int):
                frames = recognizer.loader.filter_required_frames(read_camera_frames(source))
            else:
                frames = throttle_to_real_time(recognizer.loader.open_required_frames(source, fps))
            if progress:
                logger.info("Watching %s", name)
            with closing(drop_stale_frames(frames)) as recent_frames:
                for frame in recent_frames:
                    yield from stream.push_decoded_frame(frame)
            yield from stream.flush()
