"""Make the decoder skip the B-frames that are neither sampled nor referenced by another frame."""

from typing import Any

import av
from av.container import InputContainer

from slrpipe.video.sampling import get_sample_interval_index
from slrpipe.video.timeline import Timeline

HVCC_TEMPORAL_LAYERS_OFFSET = 21  # bits 3 to 5 of this byte of an `hvcC` box are `numTemporalLayers`


class FrameSkipper:
    """Sets the decoder's `skip_frame` for each packet. The decoder must be single-threaded, for it to apply at once.

    A frame is unsampled if an earlier frame of its sampling interval has been decoded. An encoder stores a
    non-reference B-frame after both of its neighbours in presentation order, so this needs no lookahead.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream, timeline: Timeline, is_enabled: bool) -> None:
        self._codec_context, self._timeline = stream.cctx, timeline
        self._is_enabled = is_enabled and _supports_skipping(container, stream)
        self._last_output_pts: int | None = None
        self._pending_pts: list[int] = []  # of the packets sent to the decoder, from the last output frame onwards
        self._skippable_pts: list[int] = []  # of those that the decoder skips unless they are reference frames

    def prepare_decoder(self, packet: av.Packet[Any]) -> None:
        """Call this before `packet` is decoded."""
        is_unsampled = False
        if self._is_enabled and packet.pts is not None and not packet.is_discard:
            is_unsampled = self._is_unsampled_b_frame(packet.pts)
            self._pending_pts.append(packet.pts)
            if is_unsampled:
                self._skippable_pts.append(packet.pts)
        self._codec_context.skip_frame = "NONREF" if is_unsampled else "DEFAULT"

    def disable(self) -> None:
        """Decode every later packet, because packets no longer correspond to frames one to one."""
        self._is_enabled = False

    def pop_skipped_timestamps(self, frame: av.VideoFrame) -> list[int]:
        """Return the presentation timestamps of the frames skipped between the previous output frame and `frame`."""
        previous_pts, pts = self._last_output_pts, frame.pts
        if pts is None or frame.interlaced_frame or (previous_pts is not None and pts <= previous_pts):
            self.disable()
        if pts is None:
            return []
        skipped_pts = sorted(value for value in self._skippable_pts if value < pts)
        self._skippable_pts = [value for value in self._skippable_pts if value > pts]
        self._pending_pts = [value for value in self._pending_pts if value >= pts]
        self._last_output_pts = pts
        return skipped_pts

    def _is_unsampled_b_frame(self, pts: int) -> bool:
        # The timeline's offset is known only after the first frame. If a muxer wrote decoding timestamps in place of
        # presentation timestamps, no `pts` is below an earlier one, so nothing is skipped.
        if self._last_output_pts is None or not self._last_output_pts < pts < max(self._pending_pts, default=pts):
            return False
        previous_pts = max((value for value in self._pending_pts if value < pts), default=None)
        return previous_pts is not None and self._get_interval_index(previous_pts) == self._get_interval_index(pts)

    def _get_interval_index(self, pts: int) -> int:
        return get_sample_interval_index(self._timeline.convert_to_time(pts))


def _supports_skipping(container: InputContainer, stream: av.VideoStream) -> bool:
    """Require MP4 or QuickTime, whose sample table gives the decoder each timestamp and the reordering delay."""
    if container.format.name.split(",")[0] != "mov":
        return False
    if stream.cctx.name == "hevc":  # FFmpeg skips sub-layer non-reference frames, which a higher sub-layer may use
        header = stream.cctx.extradata or b""
        return len(header) > HVCC_TEMPORAL_LAYERS_OFFSET and header[HVCC_TEMPORAL_LAYERS_OFFSET] >> 3 & 0b111 == 1
    return stream.cctx.name == "h264"
