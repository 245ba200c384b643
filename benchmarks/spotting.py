"""Measure `spot` and `live`. docs/spotting.md has the results.

python benchmarks/spotting.py COMMAND --help
"""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer
from joined_signs import JOIN_METHODS, Span, create_recordings, list_shuffled_files, load_correct_signs
from timing import SLRPIPE, measure_command, print_machine, print_row

import slrpipe
from slrpipe.data.readers.elan import ElanDocument
from slrpipe.inference.phrase_decoding import DecoderSettings
from slrpipe.inference.sign_detection import SignDetector
from slrpipe.video.reader import read_frames
from slrpipe.video.writer import write_video_file

FPS = 25
FREEZE_FRAME_COUNT = 15
MIN_IOU = 0.5

app = typer.Typer(add_completion=False)


def letterbox_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    scale = min(size[0] / image.shape[1], size[1] / image.shape[0])
    offset = (np.array(size) - scale * np.array(image.shape[1::-1])) / 2
    return cv2.warpAffine(image, np.column_stack([scale * np.eye(2), offset]), size)


def concatenate_videos(directory: Path, size: tuple[int, int], spans: list[Span]) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the clips' timestamps and images, with a freeze frame after each, and append their spans to `spans`."""
    frame_count = 0
    for video in sorted(directory.glob("*/*.mp4")):
        start_index = frame_count
        for frame in read_frames(video):
            image = letterbox_image(frame.image, size)
            while frame_count - start_index <= frame.time * FPS + 0.01:
                yield frame_count / FPS, image
                frame_count += 1
        spans.append((start_index / FPS, frame_count / FPS, video.parent.name))
        yield from (((frame_count + index) / FPS, image) for index in range(FREEZE_FRAME_COUNT))
        frame_count += FREEZE_FRAME_COUNT


def measure_live_latency(recording: Path, recognizer: slrpipe.Recognizer, max_seconds: float) -> None:
    """`recognizer` must be warm, so that playback starts immediately."""
    start_time, latencies = time.monotonic(), []
    for sign in slrpipe.live(recording, recognizer):
        latencies.append(time.monotonic() - start_time - sign.end)
        if sign.end > max_seconds:
            break
    print(f"live: {len(latencies)} signs, median latency {np.median(latencies):.2f} s, maximum {max(latencies):.2f} s")


def count_matches(signs: list[slrpipe.Sign], spans: list[Span], topk: int) -> int:
    """Count the spans that contain the midpoint of a sign with their gloss among its `topk` best."""
    return sum(
        any(
            start <= (sign.start + sign.end) / 2 <= end and gloss in [item.gloss for item in sign.predictions[:topk]]
            for sign in signs
        )
        for start, end, gloss in spans
    )


def score_recordings(detector: SignDetector, recordings: Iterable[tuple[slrpipe.Pose, list[Span]]]) -> list[str]:
    """Return the F1, the top-5 recall and the spans per sign."""
    counts = np.zeros(4)
    for pose, spans in recordings:
        signs = list(detector.detect_in_pose(pose))
        counts += count_matches(signs, spans, 1), count_matches(signs, spans, 5), len(signs), len(spans)
    top1_count, top5_count, detected_count, sign_count = counts
    ratios = 2 * top1_count / (detected_count + sign_count), top5_count / sign_count, detected_count / sign_count
    return [f"{ratio:.2f}" for ratio in ratios]


def count_spans_per_clip(detector: SignDetector, paths: list[Path]) -> dict[int, int]:
    detector = replace(detector, requires_person=False)
    return dict(sorted(Counter(len(list(detector.detect_in_pose(slrpipe.read_pose(path)))) for path in paths).items()))


@app.command("paused")
def measure_paused_signs(video_directory: Path, live_seconds: float = 25, checkpoint: Path | None = None) -> None:
    """F1 among WLASL100, and the latency of `live`, on GLOSS/NAME.mp4 clips that freeze frames separate."""
    recognizer, spans = slrpipe.Recognizer(checkpoint, vocabulary="wlasl100"), []
    with tempfile.TemporaryDirectory() as directory:
        recording = Path(directory, "recording.mp4")
        write_video_file(concatenate_videos(video_directory, (854, 480), spans), recording)
        signs = list(slrpipe.spot(recording, recognizer))
        match_count = count_matches(signs, spans, 1)
        f1 = 2 * match_count / (len(signs) + len(spans))
        print(f"spot: {len(signs)} detected, {match_count} true positives of {len(spans)}, F1 {f1:.2f}")
        if live_seconds:
            measure_live_latency(recording, recognizer, live_seconds)


@app.command("joined")
def measure_joined_signs(
    pose_directory: Path, start: int = 0, stop: int = 10**6, checkpoint: Path | None = None
) -> None:
    """Join the GLOSS/NAME.npz files `start` to `stop`, of a seeded shuffle, that are right alone."""
    recognizer = slrpipe.Recognizer(checkpoint)
    signs = list(load_correct_signs(list_shuffled_files(pose_directory)[start:stop], recognizer))
    print_row(f"{len(signs)} signs", "F1", "Top-5 recall", "Spans per sign")
    for name, method in JOIN_METHODS.items():
        print_row(name, *score_recordings(recognizer.create_sign_detector(5), create_recordings(signs, method)))


@app.command("single")
def measure_single_signs(pose_directory: Path, start: int = 0, stop: int = 10**6) -> None:
    """Count the spans that `spot` gives for each clip of one sign."""
    detector = slrpipe.Recognizer().create_sign_detector(1)
    print("clips by span count:", count_spans_per_clip(detector, list_shuffled_files(pose_directory)[start:stop]))


@app.command("recognize")
def measure_confident_sequences(pose_directory: Path, start: int = 0, stop: int = 10**6) -> None:
    """Count the results of `recognize` that the score alone, and then the search for several signs, call confident."""
    recognizer = slrpipe.Recognizer()
    signs = list(load_correct_signs(list_shuffled_files(pose_directory)[start:stop], recognizer))
    print_row("Signs in a clip", "Clips", "Confident by score", "Confident")
    for sign_count, method_name in ((1, "cut"), (2, "cut"), (2, "trimmed, blended")):
        counts = np.zeros(3, int)
        for pose, _ in create_recordings(signs, JOIN_METHODS[method_name], sign_count):
            counts[0] += 1
            with suppress(slrpipe.InputError):
                [by_score] = recognizer.rank_embeddings(recognizer.embed_clip(pose, None)[0], 1)
                counts[1:] += (
                    bool(by_score.confident),
                    bool(by_score.confident and recognizer.recognize(pose).confident),
                )
        print_row(f"{sign_count}, {method_name}", *counts)


@app.command("corpus")
def measure_corpus_boundaries(recording: Path, elan_file: Path, tier: str) -> None:
    """Boundary F1 against an annotator's tier. At an IoU above 0.5, spans that do not overlap match one to one."""
    expected = np.array([(item.start, item.end) for item in ElanDocument.read(elan_file).read_tier(tier).annotations])
    detected = np.array([(sign.start, sign.end) for sign in slrpipe.spot(recording)])[:, None]
    lower, upper = np.minimum(detected, expected), np.maximum(detected, expected)
    is_match = (lower[..., 1] - upper[..., 0]) / (upper[..., 1] - lower[..., 0]) >= MIN_IOU
    match_count = min(is_match.any(0).sum(), is_match.any(1).sum())
    f1 = 2 * match_count / (len(detected) + len(expected))
    print(f"{len(detected)} detected, {match_count} matches of {len(expected)}, F1 {f1:.2f}")


@app.command("tune")
def compare_decoder_settings(pose_directory: Path, stop: int = 200, checkpoint: Path | None = None) -> None:
    """Print the `joined` and `single` results of a grid of `DecoderSettings`."""
    recognizer, paths = slrpipe.Recognizer(checkpoint), list_shuffled_files(pose_directory)[:stop]
    signs, detector, results = list(load_correct_signs(paths, recognizer)), recognizer.create_sign_detector(5), {}

    def predict_with_cache(joints: np.ndarray) -> slrpipe.Result:
        if (key := joints.tobytes()) not in results:
            results[key] = detector.predict(joints)
        return results[key]

    print_row("boundary_bias", "score_weight", *JOIN_METHODS, "Single clips by span count")
    for bias, weight in itertools.product((0, 0.7), (0, 0.5, 1, 1.5)):
        variant = replace(detector, predict=predict_with_cache, decoder_settings=DecoderSettings(bias, weight))
        scores = (
            " / ".join(score_recordings(variant, create_recordings(signs, method))) for method in JOIN_METHODS.values()
        )
        print_row(bias, weight, *scores, count_spans_per_clip(variant, paths))


@app.command("speed")
def measure_speed(video_directory: Path, repeat_count: int = 1) -> None:
    """Time a cold `spot` on the recording of `paused` at 720p, played `repeat_count` times."""
    print_machine()
    with tempfile.TemporaryDirectory() as directory:
        recording, spans = Path(directory, "recording.mp4"), []
        passes = (concatenate_videos(video_directory, (1280, 720), spans) for _ in range(repeat_count))
        frames = enumerate(itertools.chain.from_iterable(passes))
        write_video_file(((index / FPS, image) for index, (_, image) in frames), recording)
        seconds = repeat_count * (spans[-1][1] + FREEZE_FRAME_COUNT / FPS)
        cost = measure_command(*SLRPIPE, "spot", recording, "--json")
        print(f"{seconds:.0f} s of video: {cost}, {seconds / cost.seconds:.1f} times real time")


if __name__ == "__main__":
    app()
