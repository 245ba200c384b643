"""The frames, times and pixels of videos in many formats, and the error for each kind of unreadable file."""

import os
import socket
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from helpers.paths import EXAMPLES
from helpers.videos import FPS, decode_images, write_video
from slrpipe import InputError
from slrpipe.video.container import probe_video
from slrpipe.video.reader import convert_images_to_frames, read_frames
from slrpipe.video.sampling import select_sampled_frames

WIDTH, HEIGHT = SIZE = 160, 120
FRAME_COUNT = 20
TIMES = np.arange(FRAME_COUNT) / FPS


def generate_image(frame_index):
    """Red encodes the column, green the row and blue `frame_index`, so a flipped or misplaced frame differs."""
    red, green = np.meshgrid(np.linspace(20, 235, WIDTH), np.linspace(20, 235, HEIGHT))
    return np.dstack([red, green, np.full_like(red, 15 + 12 * frame_index)]).astype(np.uint8)


IMAGES = [generate_image(frame_index) for frame_index in range(FRAME_COUNT)]


def assert_frames_match(path, *, images=IMAGES, size=SIZE, times=TIMES, time_tolerance=1e-3):
    """Compare thumbnails, which average out compression noise and dithering, with those of `images`."""
    frames = list(read_frames(path))
    np.testing.assert_allclose([frame.time for frame in frames], times, atol=time_tolerance)
    assert_probe_matches(path, frames)
    for frame, expected_image in zip(frames, images, strict=True):
        assert frame.size == size
        actual, expected = (
            cv2.resize(image, (8, 6), interpolation=cv2.INTER_AREA) for image in (frame.image, expected_image)
        )
        assert cv2.absdiff(actual, expected).mean(axis=(0, 1)).max() < 6
    return frames


def assert_probe_matches(path, frames):
    frame_count, seconds = probe_video(path)
    assert frame_count == len(frames)
    assert 0 < seconds - frames[-1].time < np.diff([frame.time for frame in frames]).max() + 1 / FPS


def resize_images(size):
    return [cv2.resize(image, size) for image in IMAGES]


def set_encoder_options(options):
    return lambda _, stream: stream.cctx.options.update(options)


def write_audio(path, video_path=None, video_delay_seconds=0):
    """Write 5 s of silence as the first stream, and remux the video of `video_path` as the second."""
    with av.open(path, "w") as output, av.open(video_path or EXAMPLES[0]) as source:
        audio_stream = output.add_stream("aac", 8000, layout="mono")
        video_stream = output.add_stream_from_template(source.streams.video[0]) if video_path else None
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * 5), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        output.mux([*audio_stream.encode(silence), *audio_stream.encode(None)])
        for packet in source.demux() if video_stream else ():
            if packet.size:
                delay = round(video_delay_seconds / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + delay, packet.dts + delay, video_stream
                output.mux(packet)
    return path


def copy_packets(source_path, path, *, offset_seconds=0, first_packet_index=0):
    """Remux without decoding, as `ffmpeg -c copy` does. An MP4 stores `offset_seconds` in an edit list."""
    with av.open(source_path) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][first_packet_index:]:
            offset = round(offset_seconds / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
            output.mux(packet)
    return path


FORMAT_OPTIONS = {
    "h264.mp4": {},
    "no-duration.webm": {"codec": "libvpx", "live": "1"},
    "10-bit.MOV": {"codec": "libx265", "pixels": "yuv420p10le"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "wmv2.wmv": {"codec": "wmv2"},
    "no-timestamps.h264": {},
    "late-timestamps.MTS": {"times": TIMES + 3600},
    "animation.gif": {"codec": "gif", "pixels": "rgb8"},
    "flash.swf": {"codec": "flv"},
    "late-timestamps.mkv": {"times": TIMES + 30000},
    "empty-edit.mp4": {"times": TIMES + 2},
    "alpha.mov": {"codec": "png", "pixels": "rgba"},
    "http:%d.mp4": {"container": "mp4"},
}


@pytest.mark.parametrize("name", FORMAT_OPTIONS)
def test_read_frames_decodes_format(name, tmp_path):
    assert_frames_match(write_video(tmp_path / name, IMAGES, **FORMAT_OPTIONS[name]))


@pytest.mark.parametrize(
    ("container", "codec", "start_time"), [("avi", "mpeg4", 0), ("ivf", "libvpx", 0), ("flv", "libx264", 30000)]
)
def test_read_frames_decodes_file_written_to_pipe(container, codec, start_time, tmp_path):
    """A muxer that cannot seek leaves a placeholder for the duration in the header."""
    path = tmp_path / f"a.{container}"
    with path.open("wb") as file:
        pipe = SimpleNamespace(write=file.write, parent=tmp_path, suffix=path.suffix)  # it has no `seek`
        write_video(pipe, IMAGES, times=TIMES + start_time, codec=codec, container=container)
    assert_frames_match(path)


def test_read_frames_omits_frames_that_edit_list_hides(tmp_path):
    source_path = write_video(tmp_path / "source.mp4", IMAGES, adjust=set_encoder_options({"bf": "3"}))
    path = copy_packets(source_path, tmp_path / "a.mp4", offset_seconds=-TIMES[8])
    assert_frames_match(path, images=IMAGES[8:], times=TIMES[:-8])


def test_read_frames_preserves_times_of_file_cut_between_keyframes(tmp_path):
    source_path = write_video(tmp_path / "source.ts", IMAGES, adjust=set_encoder_options({"g": "10"}))
    path = copy_packets(source_path, tmp_path / "a.mkv", first_packet_index=2)
    assert_frames_match(path, images=IMAGES[10:], times=TIMES[10:] - TIMES[2])


def test_probe_video_omits_leading_frames_of_open_gop(tmp_path):
    options = set_encoder_options({"g": "9", "bf": "2", "sc_threshold": "1000000000"})
    source_path = write_video(tmp_path / "source.ts", IMAGES, codec="mpeg2video", adjust=options)
    path = copy_packets(source_path, tmp_path / "a.ts", first_packet_index=7)
    assert_frames_match(path, images=IMAGES[9:], times=TIMES[:-9])


def test_read_frames_decodes_single_frame(tmp_path):
    path = write_video(tmp_path / "a.mkv", IMAGES[:1])
    assert [frame.time for frame in read_frames(path)] == [0]
    assert probe_video(path) == (1, pytest.approx(1 / FPS))


@pytest.mark.parametrize(("matrix", "expected_name"), [("YCgCo", "YCgCo"), ("bt2020c", "BT.2020 constant luminance")])
def test_unsupported_colour_matrix_is_rejected_by_name(matrix, expected_name, tmp_path):
    options = set_encoder_options({"x264-params": f"colormatrix={matrix}"})
    [frame] = read_frames(write_video(tmp_path / "a.mkv", IMAGES[:1], adjust=options))
    with pytest.raises(InputError, match=f"colour matrix, {expected_name}, is not supported"):
        _ = frame.image


def test_read_frames_decodes_odd_frame_size(tmp_path):
    path = write_video(tmp_path / "a.avi", resize_images((159, 119)), codec="mjpeg", pixels="yuvj420p")
    assert_frames_match(path, size=(159, 119))


def test_read_frames_decodes_dv_with_non_square_pixels(tmp_path):
    assert_frames_match(write_video(tmp_path / "a.dv", resize_images((720, 576)), codec="dvvideo"), size=(768, 576))


def test_read_frames_ignores_non_utf8_metadata(tmp_path):
    path = write_video(tmp_path / "a.mp4", IMAGES, adjust=lambda output, _: output.metadata.update(title="seXa"))
    path.write_bytes(path.read_bytes().replace(b"seXa", b"se\xf1a"))
    assert_frames_match(path)


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, -90, 180])
def test_read_frames_applies_display_matrix(degrees, is_flipped, tmp_path):
    def set_display_matrix(_, stream):
        stream.set_display_rotation(degrees, hflip=is_flipped)

    stored_images = [np.rot90(np.fliplr(image) if is_flipped else image, -degrees // 90) for image in IMAGES]
    frames = assert_frames_match(write_video(tmp_path / "a.mp4", stored_images, adjust=set_display_matrix))
    assert frames[0].image.shape == (HEIGHT, WIDTH, 3)


def test_read_frames_applies_pixel_aspect_ratio(tmp_path):
    def set_aspect_ratio(_, stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    path = write_video(tmp_path / "a.mp4", resize_images((WIDTH // 2, HEIGHT)), adjust=set_aspect_ratio)
    assert assert_frames_match(path)[0].image.shape == (HEIGHT, WIDTH, 3)


def test_read_frames_keeps_top_field_of_interlaced_video(tmp_path):
    interlaced_images = np.array(IMAGES)
    interlaced_images[:, 1::2] = 0
    options = set_encoder_options({"x264-params": "tff=1"})
    [frame, *_] = read_frames(write_video(tmp_path / "a.MTS", interlaced_images, adjust=options))
    assert frame.size == SIZE
    actual, expected = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (frame.image, IMAGES[0]))
    assert cv2.absdiff(actual, expected).mean() < 6


def test_read_frames_downscales_large_frames(tmp_path):
    [frame] = read_frames(write_video(tmp_path / "a.mp4", [cv2.resize(IMAGES[0], (2880, 2160))]))
    assert (frame.size, frame.image.shape, frame.scale) == ((2880, 2160), (1080, 1440, 3), 2)
    assert cv2.absdiff(cv2.resize(frame.image, SIZE), IMAGES[0]).mean() < 3
    assert frame.to_full_size(np.float32([[10, 20, 0.5]])).tolist() == [[20, 40, 0.5]]


@pytest.mark.parametrize("intervals", [[0.12], [0.01], [0.04, 0.04, 0.2, 0.01]], ids=["8-fps", "100-fps", "variable"])
def test_read_frames_preserves_timestamps_and_marks_sampled_frames(intervals, tmp_path):
    times = np.cumsum([0, *np.resize(intervals, FRAME_COUNT - 1)])
    frames = assert_frames_match(write_video(tmp_path / "a.mp4", IMAGES, times=times), times=times)
    assert [index for index, frame in enumerate(frames) if frame.is_sampled] == select_sampled_frames(times).tolist()


@pytest.mark.parametrize("name", ["a.avi", "a.asf", "a.mp4", "a.ts"])
def test_read_frames_orders_b_frames_by_presentation_time(name, tmp_path):
    path = write_video(tmp_path / name, IMAGES, adjust=set_encoder_options({"bf": "3"}))
    assert_frames_match(path, time_tolerance=0.05)


def test_read_frames_continues_times_across_concatenated_recordings(tmp_path):
    times = 3 * TIMES
    path = write_video(tmp_path / "a.ts", IMAGES, times=times)
    path.write_bytes(path.read_bytes() * 2)
    frames = list(read_frames(path))
    assert_probe_matches(path, frames)
    actual_times = np.array([frame.time for frame in frames])
    np.testing.assert_allclose(actual_times[:FRAME_COUNT], times, atol=1e-3)
    np.testing.assert_allclose(actual_times[FRAME_COUNT:] - actual_times[FRAME_COUNT], times, atol=1e-3)
    assert 0 < actual_times[FRAME_COUNT] - times[-1] < 0.15


@pytest.mark.parametrize("delay_seconds", [0, 2])
def test_read_frames_times_video_relative_to_longer_audio_stream(delay_seconds, tmp_path):
    path = write_audio(tmp_path / "a.mkv", write_video(tmp_path / "video.mp4", IMAGES), delay_seconds)
    assert_frames_match(path, times=TIMES + delay_seconds, time_tolerance=0.15)


def test_probe_video_returns_frame_count_and_duration(tmp_path):
    frame_count, seconds = probe_video(write_video(tmp_path / "a.mp4", IMAGES))
    assert (frame_count, seconds) == (FRAME_COUNT, pytest.approx(FRAME_COUNT / FPS, abs=0.05))


def test_convert_images_to_frames_copies_reused_buffer():
    buffer = np.zeros((2, 4, 3), np.uint8)
    frames = list(convert_images_to_frames((np.add(buffer, 1, out=buffer) for _ in range(3)), fps=25))
    assert [(frame.time, frame.size, frame.is_sampled, frame.image.max()) for frame in frames] == [
        (0, (4, 2), True, 1),
        (0.04, (4, 2), False, 2),
        (0.08, (4, 2), True, 3),
    ]


def write_truncated_video(path, **options):
    content = write_video(path, decode_images(EXAMPLES[0]), **options).read_bytes()
    path.write_bytes(content[: len(content) // 2])


def write_corrupt_video(path, generate_bytes):
    """Replace the middle half of the file with `generate_bytes(length)`."""
    content = bytearray(write_video(path, decode_images(EXAMPLES[0])).read_bytes())
    start, end = len(content) // 4, 3 * len(content) // 4
    content[start:end] = generate_bytes(end - start)
    path.write_bytes(content)


UNREADABLE_FILES = {
    "missing.mp4": (lambda path: None, "no such file"),
    "empty.mp4": (Path.touch, "the file is empty"),
    "fifo.mp4": (os.mkfifo, "not an ordinary file"),
    "html.mp4": (lambda path: path.write_text("<!DOCTYPE html><title>404</title>"), "web page"),
    "text.mp4": (lambda path: path.write_text("to do\n" * 500), "not a video"),
    "audio.mp4": (write_audio, "only audio"),
    "truncated-after-index.mp4": (partial(write_truncated_video, movflags="+faststart"), "cut short"),
    "truncated-after-empty-edit.mp4": (
        partial(
            write_truncated_video, times=2 + np.arange(len(decode_images(EXAMPLES[0]))) / FPS, movflags="+faststart"
        ),
        "cut short",
    ),
    "truncated-before-index.mp4": (write_truncated_video, "cut short"),
    "truncated.mkv": (write_truncated_video, "cut short"),
    "truncated.avi": (partial(write_truncated_video, codec="mpeg4"), "cut short"),
    "zeroed.ts": (partial(write_corrupt_video, generate_bytes=bytes), "damaged"),
    "randomized.mp4": (lambda path: write_corrupt_video(path, np.random.default_rng(0).bytes), "damaged"),
    "too-large.y4m": (lambda path: path.write_text("YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n"), "past the limit"),
    "too-long.mkv": (lambda path: write_video(path, IMAGES[:2], times=[0, 30000]), "past the limit"),
}


@pytest.mark.parametrize("name", UNREADABLE_FILES)
def test_read_frames_rejects_unreadable_file(name, tmp_path):
    write_file, expected_message = UNREADABLE_FILES[name]
    write_file(tmp_path / name)
    with pytest.raises(InputError, match=expected_message):
        list(read_frames(tmp_path / name))


def test_read_frames_rejects_playlist_of_local_file(tmp_path):
    write_video(tmp_path / "other.ts", IMAGES)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    with pytest.raises(InputError, match="this is a playlist"):
        list(read_frames(tmp_path / "a.mp4"))


def test_url_or_playlist_of_url_opens_no_connection(tiny_recognizer, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/clip.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match="this is a playlist"):
            tiny_recognizer.recognize(tmp_path / "a.m3u8")
        with pytest.raises(InputError, match="no such file"):
            tiny_recognizer.recognize(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
