"""Rank the glosses for the spans of an ELAN tier."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from slrpipe.data.readers.elan import ElanAnnotation, ElanDocument
from slrpipe.data.readers.elan_media import get_time_origin
from slrpipe.data.recordings import Recording
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Result, Sign
from slrpipe.pose.tracking import compute_hand_path_length
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, Pose
from slrpipe.preprocessing.annotated_span import TRANSITION_SECONDS, preprocess_span, rank_signers
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

# A span is another person's if their hands move this many times as far as the tier's signer's, and at least this far.
MIN_MOTION_RATIO, MIN_MOTION_SHOULDER_WIDTHS = 10, 0.2


def read_annotations(segments: str | Path, tier: str | None, video: str | Path) -> list[ElanAnnotation]:
    """Return the annotations of `tier` in the file `segments`, with times in `video`."""
    with prefix_errors_with_source(segments):
        document = ElanDocument.read(Path(segments))
        return document.read_tier(tier, get_time_origin(document, Path(video))).annotations


def rank_annotations(
    pose: Pose, annotations: Sequence[ElanAnnotation], recognizer: Recognizer, topk: int, signer: int | None
) -> Iterator[Sign]:
    """Yield one sign for each annotation. If `signer` is None, it is inferred from who moves during the annotations."""
    recording = Recording(pose)
    if not recording.poses:
        raise InputError(NO_PERSON_MESSAGE, "no_person")
    if signer:
        tier_signer, poses = signer, {signer: recording.get_pose(signer)}
    else:
        poses = recording.poses
        tier_signer = rank_signers(poses, [(annotation.start, annotation.end) for annotation in annotations])[0]
        if len(poses) > 1:
            logger.warning(
                "%d people are in view: the tier is signer %d's. `signer` (--signer) overrides that",
                len(poses),
                tier_signer,
            )
    failures = []
    for _, start, end, value in annotations:
        span_signer = _select_span_signer(poses, tier_signer, start, end)
        try:
            joints = preprocess_span(poses[span_signer], start, end, recognizer.loader.profile).joints
            [result] = recognizer.predict([joints], topk)
        except InputError as error:
            result = Result.from_error(error)
        if result.error:
            failures.append((start, result.error))
        confident = False if result.error else result.confident
        yield Sign(
            predictions=result.predictions,
            confident=confident,
            start=round(start, 3),
            end=round(end, 3),
            signer=span_signer,
            annotation=value,
        )
    if failures:
        logger.warning("%d spans have no predictions, such as the one at %.1f s: %s", len(failures), *failures[0])


def _select_span_signer(poses: dict[int, Pose], tier_signer: int, start: float, end: float) -> int:
    """A tier usually belongs to one person, but some hold the signs of everyone."""

    def compute_motion(pose: Pose) -> float:
        frames = slice(*np.searchsorted(pose.times, (start - TRANSITION_SECONDS, end + TRANSITION_SECONDS)))
        return (
            compute_hand_path_length(list(pose[frames].select_sampled_frames().keypoints))
            if frames.stop > frames.start
            else 0.0
        )

    motions = {signer: compute_motion(pose) for signer, pose in poses.items()}
    most_active = max(motions, key=motions.__getitem__)
    is_other = motions[most_active] > max(MIN_MOTION_RATIO * motions[tier_signer], MIN_MOTION_SHOULDER_WIDTHS)
    return most_active if is_other else tier_signer
