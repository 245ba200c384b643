"""From the people in a sequence of frames to ranked signs. `spot`, `live` and streams share it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from slrpipe.data.sources import ClipLoader
from slrpipe.errors import InputError
from slrpipe.inference.phrase_decoding import DecodedSign, DecoderSettings, PhraseDecoder
from slrpipe.inference.results import Result, Sign
from slrpipe.pose.estimators.factory import track_people
from slrpipe.pose.signers import number_signers
from slrpipe.pose.tracking import FrameDetections, convert_pose_to_detections
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, Pose, find_frames_with_person, merge_people
from slrpipe.preprocessing.conventions import orient_detections
from slrpipe.preprocessing.geometry import GeometryError
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.preprocessor import preprocess_segment, standardize_required_frames
from slrpipe.preprocessing.profiles import Profile
from slrpipe.utils.logs import get_logger
from slrpipe.utils.prefetch import prefetch_items
lazy from slrpipe.video.reader import Frame

logger = get_logger(__name__)

SINGLE_SIGN_CLIP_SCORE_WEIGHT = 0.3
MAX_PREFETCHED_FRAMES = 4
MAX_PREFETCHED_DETECTIONS = 128  # enough for pose estimation to continue while a phrase is classified

type DetectionFilter = Callable[[Iterable[FrameDetections]], Iterable[FrameDetections]]


@dataclass(frozen=True)
class SignDetector:
    """Yields every person's signs, each soon after it ends. One signer's signs are in order, and do not overlap."""

    loader: ClipLoader
    predict: Callable[[Joints], Result]
    vocabulary_size: int
    requires_person: bool = True  # raise `InputError` at the end of an input that showed no usable person
    decoder_settings: DecoderSettings = DecoderSettings()  # noqa: RUF009 (it is immutable)

    def detect_in_frames(self, frames: Iterable[Frame]) -> Iterator[Sign]:
        """Request no frame before it is needed, as a stream requires."""
        return self.detect_in_detections(self._estimate_people(frames), self.loader.pose_options.name)

    def detect_in_pose(self, pose: Pose, observe: DetectionFilter = iter) -> Iterator[Sign]:
        return self.detect_in_detections(observe(self.track_pose(pose)), pose.estimator)

    def detect_in_single_sign_clip(self, pose: Pose) -> Iterator[Sign]:
        """Split a clip that has a high score as one sign. One of several signs can cause it, so it counts for less."""
        settings = self.decoder_settings._replace(score_weight=SINGLE_SIGN_CLIP_SCORE_WEIGHT)
        return replace(self, requires_person=False, decoder_settings=settings).detect_in_pose(pose)

    def track_frames(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        """Decode on one thread and estimate poses on another, both ahead of the caller's."""
        decoded_frames = prefetch_items(_render_frames(frames), MAX_PREFETCHED_FRAMES)
        return prefetch_items(self._estimate_people(decoded_frames), MAX_PREFETCHED_DETECTIONS)

    def track_pose(self, pose: Pose) -> Iterator[FrameDetections]:
        people = [standardize_required_frames(person, self.loader.profile) for person in pose.split_people()]
        return convert_pose_to_detections(merge_people(people))

    def detect_in_detections(self, detections: Iterable[FrameDetections], estimator: str) -> Iterator[Sign]:
        """`detections` are standardised, and keyed by track ID."""
        classifier = _SegmentClassifier(self.loader.profile, self.predict, estimator)
        detections = _require_person(detections) if self.requires_person else detections
        has_sign = False
        for signer, (start, end, result) in self._decode_signs(number_signers(detections), classifier):
            has_sign, start, end = True, round(start, 3), round(end, 3)
            yield Sign(predictions=result.predictions, confident=result.confident, start=start, end=end, signer=signer)
        if rejection := classifier.first_rejection:
            if self.requires_person and not has_sign:
                raise rejection[1]
            logger.warning("Skipped %d segments, such as the one at %.1f s: %s", classifier.rejected_count, *rejection)

    def _estimate_people(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        return orient_detections(track_people(frames, self.loader.pose_options))

    def _decode_signs(
        self, frames: Iterable[FrameDetections], classifier: _SegmentClassifier
    ) -> Iterator[tuple[int, DecodedSign]]:
        decoders: dict[int, PhraseDecoder] = {}  # by signer
        for frame in frames:
            for signer in frame.people.keys() - decoders.keys():
                decoders[signer] = PhraseDecoder(classifier, self.vocabulary_size, self.decoder_settings)
            classifier.frame_size = frame.size
            for signer, decoder in list(decoders.items()):
                yield from ((signer, sign) for sign in decoder.push(frame.time, frame.people.get(signer)))
                if decoder.segmenter.has_timed_out(frame.time):
                    del decoders[signer]
        for signer, decoder in decoders.items():
            yield from ((signer, sign) for sign in decoder.flush())


@dataclass
class _SegmentClassifier:
    """Ranks the glosses for the segments of one recording, and counts those that show no plausible body."""

    profile: Profile
    predict: Callable[[Joints], Result]
    estimator: str
    frame_size: tuple[int, int] = (0, 0)
    rejected_count: int = 0
    first_rejection: tuple[float, GeometryError] | None = None

    def __call__(self, segment: Pose) -> Result:
        try:
            clip = preprocess_segment(replace(segment, size=self.frame_size, estimator=self.estimator), self.profile)
        except InputError as error:  # arm motion with no hand in view is not a sign, and needs no warning
            if isinstance(error, GeometryError):
                self.rejected_count += 1
                self.first_rejection = self.first_rejection or (segment.times[0], error)
            return Result()
        return self.predict(clip.joints)


def _render_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    for frame in frames:
        _ = frame.image  # cached, so the pose thread does not convert the pixels
        yield frame


def _require_person(detections: Iterable[FrameDetections]) -> Iterator[FrameDetections]:
    """Yield `detections`, and then raise `InputError` if none showed a person."""
    is_person_detected = False
    for frame in detections:
        is_person_detected = is_person_detected or any(map(find_frames_with_person, frame.people.values()))
        yield frame
    if not is_person_detected:
        raise InputError(NO_PERSON_MESSAGE, "no_person")
