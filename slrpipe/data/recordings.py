"""Load the annotated spans of a recording, whose pose is estimated once for all of them. Workers run this."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from slrpipe.data.sources import ClipLoader, Source
from slrpipe.data.spans import Span, build_span, compute_pose_duration
from slrpipe.errors import InputError
from slrpipe.parallel.worker import run_task_capturing_errors
from slrpipe.pose.io.files import is_pose_file
from slrpipe.pose.signers import number_signers
from slrpipe.pose.tracking import convert_pose_to_detections
from slrpipe.pose.wholebody import Keypoints, Pose
from slrpipe.preprocessing.annotated_span import CONTEXT_SECONDS, TimeRange, preprocess_span, rank_signers
from slrpipe.preprocessing.normalization import Joints
from slrpipe.utils.heartbeat import send_heartbeat
lazy from slrpipe.video.container import probe_video

# The estimated part of a video starts and ends at multiples of a whole number of sampling intervals. With several
# spans that number is large, so that editing one rarely invalidates the cached pose.
SINGLE_SPAN_BLOCK_SECONDS, MULTIPLE_SPAN_BLOCK_SECONDS = 0.4, 10


class LoadedSources(NamedTuple):
    clips: list[Joints | InputError]  # one for each source
    inferred_signers: dict[str, int]  # by tier, if several people are in view and the tier has no signer number


class Recording:
    """The people of `pose`, by the signer numbers of `spot`. Each has only the frames in which they are in view."""

    def __init__(self, pose: Pose) -> None:
        self._pose = pose

    @cached_property
    def poses(self) -> dict[int, Pose]:
        frames_by_signer: dict[int, dict[float, Keypoints]] = defaultdict(dict)
        for frame in number_signers(convert_pose_to_detections(self._pose)):
            for signer, keypoints in frame.people.items():
                frames_by_signer[signer][frame.time] = keypoints
        return {
            signer: Pose(np.stack(list(frames.values())), np.array(list(frames)), self._pose.size, self._pose.estimator)
            for signer, frames in frames_by_signer.items()
        }

    def get_pose(self, signer: int) -> Pose:
        if signer not in self.poses:
            raise InputError(f"no signer {signer}: the recording has {len(self.poses)} in view", "no_person")
        return self.poses[signer]

    def infer_signer(self, spans: Sequence[TimeRange]) -> tuple[int | None, Pose]:
        """Return the number and pose of the person who signs `spans`. The number is None if there was no choice."""
        if self._pose.person_count == 1:
            return None, self._pose
        start, end = min(span[0] for span in spans) - CONTEXT_SECONDS, max(span[1] for span in spans) + CONTEXT_SECONDS
        poses = {
            signer: pose[frames]
            for signer, pose in self.poses.items()
            if len(pose.times[frames := slice(*np.searchsorted(pose.times, (start, end)))])
        }
        [signer, *other_signers] = rank_signers(poses, spans) or [1]
        return signer if other_signers else None, self.get_pose(signer)


def is_annotated_span(source: Source) -> bool:
    """WLASL's and MS-ASL's spans are excluded, since their files are often already trimmed."""
    return bool(source.span and not source.span.may_be_trimmed)


def load_sources(loader: ClipLoader, sources: Sequence[Source]) -> LoadedSources:
    """Preprocess `sources`, which are one clip or the annotated spans of one file. This is a worker's task."""
    if not is_annotated_span(sources[0]):
        return LoadedSources([loader.load_joints(sources[0])], {})
    pose, duration = _load_covering_pose(loader, sources)
    recording, loaded = Recording(pose), LoadedSources([], {})
    tier_poses = {}
    for tier, spans in _group_spans_by_tier(sources):
        signer, tier_poses[tier] = recording.infer_signer(spans)
        if signer:
            loaded.inferred_signers[tier] = signer

    def load_span(source: Source) -> Joints:
        start, end = (source.span or Span()).resolve_bounds(duration)
        if source.signer:
            signer_pose = recording.get_pose(source.signer)
        else:
            signer_pose = tier_poses.get(source.tier) or recording.infer_signer([(start, end)])[1]
        send_heartbeat()
        return preprocess_span(signer_pose, start, end, loader.profile).joints

    loaded.clips.extend(map(partial(run_task_capturing_errors, load_span), sources))
    return loaded


def _group_spans_by_tier(sources: Sequence[Source]) -> Iterator[tuple[str, list[TimeRange]]]:
    """Yield the spans of each tier that has no signer number."""
    spans_by_tier = defaultdict(list)
    for source in sources:
        if source.span and source.tier and not source.signer:
            spans_by_tier[source.tier].append((source.span.start, source.span.end))
    yield from spans_by_tier.items()


def _load_covering_pose(loader: ClipLoader, sources: Sequence[Source]) -> tuple[Pose, float]:
    """Return the pose of a part of the file that contains every span, and the duration of the file."""
    whole_file = Source(sources[0].path, fps=sources[0].fps)
    if is_pose_file(whole_file.path):
        pose = loader.load_source_pose(whole_file)
        return pose, compute_pose_duration(pose)
    duration = probe_video(whole_file.path)[1]
    spans = [source.span for source in sources if source.span and source.span.start < duration] or [Span(0, 0)]
    # Signer numbers depend on who is in view at the start.
    start = 0 if any(source.signer or source.tier for source in sources) else min(span.start for span in spans)
    end = min(max(span.end for span in spans), duration)
    block_seconds = MULTIPLE_SPAN_BLOCK_SECONDS if len(spans) > 1 else SINGLE_SPAN_BLOCK_SECONDS
    start = math.floor(max(start - CONTEXT_SECONDS, 0) / block_seconds) * block_seconds
    end = math.ceil((end + CONTEXT_SECONDS) / block_seconds) * block_seconds
    covering_span = build_span(start, end if end < duration else math.inf)
    return loader.load_source_pose(replace(whole_file, span=covering_span)), duration
