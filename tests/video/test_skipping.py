"""`sampled_only` decodes fewer frames, and gives the same frames and errors as filtering on `is_sampled`."""

from fractions import Fraction

import av
import numpy as np
import pytest

from slrpipe import InputError
from slrpipe.video.container import decode_frames_with_timestamps, get_video_stream, open_container
from slrpipe.video.reader import read_frames

FRAME_COUNT = 60
TIME_BASE = Fraction(1, 60_000)
TEXTURE = np.random.default_rng(0).integers(0, 256, (16, 40, 3), np.uint8).repeat(4, 0).repeat(4, 1)
X264_PARAMS = "bframes=3:b-adapt=0:keyint=24:scenecut=0"
X265_PARAMS = "bframes=3:b-adapt=0:keyint=24:scenecut=0:log-level=none:pools=none"


def write_b_frame_video(path, codec="libx264", params="", fps=30, edit_packets=lambda packets: packets):
    """Encode a moving texture. `fps` may hold one rate per frame, and `edit_packets` is applied before muxing."""
    options = {
        "libx264": {"x264-params": X264_PARAMS + params},
        "libx265": {"x265-params": X265_PARAMS + params, "preset": "ultrafast"},
    }.get(codec, {"bf": "2"})
    intervals = np.broadcast_to(1 / np.asarray(fps), FRAME_COUNT)
    with av.open(path, "w", container_options={"movflags": "+faststart"} if path.suffix == ".mp4" else {}) as output:
        stream = output.add_stream(codec, 30, options)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 64, 64, "yuv420p"
        stream.cctx.time_base = TIME_BASE
        packets = []
        for index, time in enumerate(np.cumsum(intervals) - intervals[0]):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(TEXTURE[:, index : index + 64]), "rgb24")
            frame.pts, frame.time_base = round(time / TIME_BASE), TIME_BASE
            packets += stream.encode(frame)
        output.mux(edit_packets(packets + stream.encode(None)))
    return path


def read_sampled_frames(path, *, sampled_only):
    """Return each sampled frame's time and pixels, followed by the error message if there is one."""
    results = []
    try:
        for frame in read_frames(path, sampled_only=sampled_only):
            if frame.is_sampled or sampled_only:
                results.append((frame.time, frame.size, frame.image.tobytes()))
    except InputError as error:
        results.append(str(error))
    return results


def assert_equals_filtering(path):
    results = read_sampled_frames(path, sampled_only=True)
    assert results == read_sampled_frames(path, sampled_only=False)
    return results


def count_decoded_frames(path, *, skip_unsampled):
    with open_container(path) as container:
        stream = get_video_stream(container)
        stream.cctx.thread_count = 1
        return sum(1 for _ in decode_frames_with_timestamps(container, stream, skip_unsampled=skip_unsampled))


def shift_timestamps(packets):
    """The muxer writes an edit list that hides the first 5 frames."""
    for packet in packets:
        packet.pts, packet.dts = packet.pts - 10_000, packet.dts - 10_000
    return packets


def replace_pts_with_dts(packets):
    first_dts = packets[0].dts
    for packet in packets:
        packet.pts = packet.dts = packet.dts - first_dts
    return packets


@pytest.mark.parametrize(
    ("file_name", "settings", "expects_skipping"),
    [
        ("default.mp4", {}, True),
        ("60-fps.mov", {"fps": 60}, True),
        ("ntsc.mp4", {"fps": 30_000 / 1001}, True),
        ("variable-rate.mp4", {"fps": np.random.default_rng(0).uniform(10, 90, FRAME_COUNT)}, True),
        ("open-gop.mp4", {"params": ":open-gop=1"}, True),
        ("no-pyramid.mp4", {"params": ":b-pyramid=none:bframes=7"}, True),
        ("edit-list.mp4", {"edit_packets": shift_timestamps}, True),
        ("no-first-keyframe.mp4", {"edit_packets": lambda packets: packets[5:]}, True),
        ("hevc.mp4", {"codec": "libx265"}, True),
        ("10-fps.mp4", {"fps": 10}, False),
        ("temporal-layers.mp4", {"codec": "libx265", "params": ":temporal-layers=3"}, False),
        ("interlaced.mp4", {"params": ":interlaced=1"}, False),
        ("decoding-order.mp4", {"edit_packets": replace_pts_with_dts}, False),
        ("mpeg4.mp4", {"codec": "mpeg4"}, False),
        ("matroska.mkv", {}, False),
        ("transport-stream.ts", {}, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sampled_only_equals_filtering(tmp_path, file_name, settings, expects_skipping):
    path = write_b_frame_video(tmp_path / file_name, **settings)
    assert len(assert_equals_filtering(path)) > 10
    skipped_count = count_decoded_frames(path, skip_unsampled=False) - count_decoded_frames(path, skip_unsampled=True)
    assert (skipped_count > 0) == expects_skipping


def test_sampled_only_reports_truncation(tmp_path):
    path = write_b_frame_video(tmp_path / "a.mp4")
    with av.open(path) as container:
        position = container.streams.video[0].index_entries[FRAME_COUNT // 2].pos
    path.write_bytes(path.read_bytes()[:position])
    assert "cut short" in assert_equals_filtering(path)[-1]


def test_skipped_frames_count_towards_the_frame_rate_limit(tmp_path, monkeypatch):
    path = write_b_frame_video(tmp_path / "a.mp4", fps=1500)
    monkeypatch.setattr("slrpipe.video.timeline.MAX_FPS", 400)
    assert "frame rate" in assert_equals_filtering(path)[-1]


@pytest.mark.parametrize(("damaged_count", "expects_error"), [(1, False), (6, False), (7, True)])
def test_sampled_only_has_the_same_damage_threshold(tmp_path, damaged_count, expects_error):
    path = write_b_frame_video(tmp_path / "a.mp4")
    contents = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in [packet for packet in container.demux() if packet.size][-damaged_count:]:
            contents[packet.pos : packet.pos + 4] = b"\x7f\xff\xff\xff"  # the length of the first NAL unit
    path.write_bytes(contents)
    assert isinstance(assert_equals_filtering(path)[-1], str) == expects_error
