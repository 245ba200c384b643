"""Synthesise phrases of continuous signing, with known boundaries, from clips of isolated signs.

A clip is a rise, a stroke and a fall. A phrase joins strokes in one of the `STYLES`, and is then sampled and degraded
as a camera and a pose estimator would. Coordinates are those of `HandTracks`, with the dominant hand at index 1.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from slrpipe.pose.wholebody import Pose
from slrpipe.preprocessing.hand_tracks import (
    KNUCKLES,
    RESTING_WRIST,
    HandTracks,
    extract_hand_tracks,
    fill_undetected_shapes,
    interpolate_rows,
)
from slrpipe.preprocessing.segmentation import get_duration, segment_pose
from slrpipe.preprocessing.thresholds import MAX_RAISED_WRIST_Y, RESTING_WRIST_Y
from slrpipe.video.sampling import SAMPLES_PER_SECOND

FRAME_RATE = 50  # of a phrase before it is sampled
# A frame is complex, (2, 9): each hand's wrist, the 7 offsets of its shape, and whether it is detected.
WRIST, SHAPE, DETECTION = 0, slice(1, 8), 8
PALM_LENGTH = 0.25  # every clip's hands are scaled to it, or a change of signer would reveal each boundary
MIN_RISE_SPEED = 0.9  # shoulder widths per second
MIN_STROKE_SECONDS = 0.2
NEUTRAL_WRIST = -0.3 + 0.45j  # fluent signing undershoots its locations, towards this point
REST_PROBABILITY, MIN_REST_Y = 0.08, 0.8  # of a rest in place of a fluent sign
# A compound's parts differ by this much in the wrist's mean position, and in the mean lengths of the shape's offsets.
MIN_COMPOUND_DISTANCE, MIN_COMPOUND_SHAPE_CHANGE = 0.15, 0.035
MIN_PART_FRAME_COUNT = 10
STYLES = {
    "single": 0.37,  # one whole clip, however many repetitions or parts it has
    "spliced": 0.10,  # clips with part of their rise and fall, joined by a cut or a linear blend, as by an editor
    "careful": 0.18,  # whole strokes near citation tempo
    "fluent": 0.35,  # shortened strokes of about 0.3 s, with coarticulation
}


class SourceClip(NamedTuple):
    frames: np.ndarray  # (T, 2, 9) at FRAME_RATE
    stroke_start: int
    stroke_end: int  # exclusive


class Phrase(NamedTuple):
    tracks: HandTracks
    strokes: np.ndarray  # (signs, 2): start and end, in seconds
    boundary_times: np.ndarray  # the middle of each transition between two strokes or rests


class Part(NamedTuple):
    kind: Literal["stroke", "transition", "rest"]
    frames: np.ndarray


def create_source_clip(pose: Pose) -> SourceClip | None:
    """Return the longest segment of a standardised clip of one sign, or None if it is unusable."""
    if not (segments := segment_pose(pose.select_sampled_frames())):
        return None
    tracks = extract_hand_tracks(max(segments, key=get_duration))
    if tracks.is_detected.any(1).mean() < 0.6:
        return None
    palm_length = np.percentile(abs(tracks.shapes[tracks.is_detected][:, KNUCKLES]).max(1), 80)
    shapes = fill_undetected_shapes(tracks) * PALM_LENGTH / palm_length
    wrists = tracks.wrists.real + 1j * tracks.wrists.imag.clip(max=RESTING_WRIST_Y)
    frames = np.concatenate([wrists[..., None], shapes, tracks.is_detected[..., None]], axis=2, dtype=np.complex64)
    frames = interpolate_rows(frames, tracks.times, np.arange(tracks.times[0], tracks.times[-1], 1 / FRAME_RATE))
    if wrists[:, 0].imag.mean() + 0.05 < wrists[:, 1].imag.mean():
        frames = frames[:, ::-1]
    start, end = _count_rise_frames(frames), len(frames) - _count_rise_frames(frames[::-1])
    return SourceClip(frames, start, end) if end - start >= MIN_STROKE_SECONDS * FRAME_RATE else None


def synthesize_phrase(
    clips: Sequence[SourceClip], style: str, generator: np.random.Generator, sample_rate: float = SAMPLES_PER_SECOND
) -> Phrase:
    """Join random `clips` in `style`, which is a key of `STYLES`."""
    sign_count = 1 if style == "single" else int(generator.integers(2, 15 if style == "fluent" else 5))
    selected_clips = [clips[index] for index in generator.integers(len(clips), size=sign_count)]
    if style in ("single", "spliced"):
        parts = _splice_clips(selected_clips, generator)
    else:
        parts = _join_strokes(selected_clips, style == "fluent", generator)
    frames = np.concatenate([part.frames for part in parts])
    if style in ("careful", "fluent"):
        _coarticulate_frames(frames, style == "fluent", generator)
    ends = np.cumsum([len(part.frames) for part in parts]) / FRAME_RATE
    spans, kinds = np.stack([[0, *ends[:-1]], ends], axis=1), np.array([part.kind for part in parts])
    units = spans[kinds != "transition"]
    boundary_times = (units[:-1, 1] + units[1:, 0]) / 2
    return Phrase(_observe_frames(frames, sample_rate, generator), spans[kinds == "stroke"], boundary_times)


def _splice_clips(clips: Sequence[SourceClip], generator: np.random.Generator) -> list[Part]:
    tempo = generator.uniform(0.75, 1.5)
    blend_frame_count = int(generator.choice([0, 0, generator.integers(2, 16)]))
    parts: list[Part] = []
    for clip in clips:
        pieces = np.split(clip.frames, [clip.stroke_start, clip.stroke_end])
        rise, stroke, fall = (_resample_frames(piece, len(piece) / tempo) for piece in pieces)
        if len(clips) > 1:
            rise, stroke, fall = _trim_for_splice(rise, stroke, fall, generator)
        if parts:
            last_frame = np.concatenate([part.frames for part in parts[-2:]])[-1]
            blend = np.linspace(last_frame, np.concatenate([rise, stroke])[0], blend_frame_count + 2)[1:-1]
            parts.append(Part("transition", blend))
        stroke = _interpolate_random_interval(stroke, generator)
        parts += [Part("transition", rise), Part("stroke", stroke), Part("transition", fall)]
    return parts


def _join_strokes(clips: Sequence[SourceClip], is_fluent: bool, generator: np.random.Generator) -> list[Part]:
    """Join the clips' strokes by synthetic transitions. In conversation, the hands also rest in view."""
    tempo = generator.uniform(1.1, 2.2) if is_fluent else generator.uniform(0.9, 1.7)
    rest_y = generator.choice([RESTING_WRIST_Y, *generator.uniform(0.6, RESTING_WRIST_Y, 1 + 2 * is_fluent)])
    parts: list[Part] = []
    for previous_clip, clip in zip([clips[0], *clips], clips, strict=False):
        previous_frame = parts[-1].frames[-1] if parts else None
        if is_fluent and generator.random() < REST_PROBABILITY:
            new_parts = [Part("rest", _create_rest(clip, max(rest_y, MIN_REST_Y), generator))]
        else:
            new_parts = _create_strokes(clip, tempo, is_fluent, generator)
            frames = np.concatenate([part.frames for part in new_parts])
            frames = _reduce_stroke(frames, previous_frame, 0.6 if is_fluent else 0.3, generator)
            frames = _place_passive_hand(frames, previous_frame, rest_y, generator)
            pieces = np.split(frames, np.cumsum([len(part.frames) for part in new_parts[:-1]], dtype=int))
            new_parts = [Part(part.kind, piece) for part, piece in zip(new_parts, pieces, strict=True)]
        if previous_frame is not None:
            transition = _create_transition(previous_frame, new_parts[0].frames[0], tempo, generator)
            _add_recorded_variation(transition, previous_clip, generator)
            parts.append(Part("transition", transition))
        parts += new_parts
    # A phrase starts and ends with lowered hands, or at a hold between two signs.
    rise = _create_transition(clips[0].frames[0], parts[0].frames[0], tempo, generator)
    fall = _create_transition(parts[-1].frames[-1], clips[-1].frames[-1], tempo, generator)
    rise, fall = rise[_draw_trim_count(rise, generator) :], fall[: len(fall) - _draw_trim_count(fall, generator)]
    return [Part("transition", rise), *parts, Part("transition", fall)]


def _create_strokes(clip: SourceClip, tempo: float, is_fluent: bool, generator: np.random.Generator) -> list[Part]:
    """Shorten the stroke of `clip`. A compound may become two strokes, as the only source of real transitions."""
    stroke = clip.frames[clip.stroke_start : clip.stroke_end]
    indices = _find_inner_transition(stroke) if is_fluent or generator.random() < 0.5 else None
    if indices is None:
        stroke = _shorten_stroke(stroke, tempo, is_fluent, generator)
        return [Part("stroke", _interpolate_random_interval(stroke, generator))]
    first, transition, second = np.split(stroke, indices)
    first_count, second_count = (generator.lognormal(np.log(0.45 if is_fluent else 0.8), 0.3, 2) * FRAME_RATE).astype(
        int
    )
    pieces = first[-first_count:], transition, second[:second_count]
    first, transition, second = (_resample_frames(piece, len(piece) / tempo**0.6) for piece in pieces)
    return [Part("stroke", first), Part("transition", transition), Part("stroke", second)]


def _find_inner_transition(stroke: np.ndarray) -> tuple[int, int] | None:
    """Return the frame range in which the dominant hand changes both its location and its shape, if any."""
    if len(stroke) < 2 * MIN_PART_FRAME_COUNT + 6:
        return None
    hand = stroke[:, 1]
    states = np.concatenate([hand[:, :1], abs(hand[:, SHAPE])], axis=1)
    sums = np.concatenate([states[:1] * 0, states.cumsum(0)])
    indices = np.arange(MIN_PART_FRAME_COUNT + 3, len(stroke) - MIN_PART_FRAME_COUNT - 2)
    starts, ends = (indices - 30).clip(0), (indices + 30).clip(max=len(stroke))
    before = (sums[indices] - sums[starts]) / (indices - starts)[:, None]
    changes = abs((sums[ends] - sums[indices]) / (ends - indices)[:, None] - before)
    scores = np.minimum(changes[:, 0] / MIN_COMPOUND_DISTANCE, changes[:, 1:].mean(1) / MIN_COMPOUND_SHAPE_CHANGE)
    if scores.max() < 1:
        return None
    centre = int(indices[scores.argmax()])
    speeds = abs(np.gradient(hand[:, : SHAPE.stop], axis=0)).sum(1)
    is_fast = speeds > 0.4 * speeds[centre - 3 : centre + 4].max()
    start = centre - 3 - int(np.append(is_fast[: centre - 3][::-1][:7], False).argmin())
    end = centre + 3 + int(np.append(is_fast[centre + 3 :][:7], False).argmin())
    return (start, end) if min(start, len(stroke) - end) >= MIN_PART_FRAME_COUNT else None


def _add_recorded_variation(transition: np.ndarray, clip: SourceClip, generator: np.random.Generator) -> None:
    """Add a real hand's deviation from linear motion, at a random time in `clip`, to `transition`, in place."""
    start = generator.integers(max(len(clip.frames) - len(transition), 1))
    recorded = _resample_frames(clip.frames[start : start + len(transition) + 2, 1, : SHAPE.stop], len(transition) + 2)
    deviations = recorded - np.linspace(recorded[0], recorded[-1], len(recorded))
    transition[:, 1, : SHAPE.stop] += generator.random() * deviations[1:-1]


def _create_rest(clip: SourceClip, rest_y: float, generator: np.random.Generator) -> np.ndarray:
    """Return low hands that drift slowly, with the shape that the dominant hand has at the end of `clip`."""
    knots = np.tile(clip.frames[-1, 1], (3, 2, 1))
    knots[..., WRIST], knots[..., DETECTION] = complex(generator.uniform(-0.5, -0.1), rest_y), 1
    knots[..., SHAPE] *= np.exp(1j * generator.uniform(0, 1.5, (2, 1)))
    knots[..., : SHAPE.stop] += generator.normal(0, generator.uniform(0, 0.03), (3, 2, SHAPE.stop, 2)) @ [1, 1j]
    return _resample_frames(knots, generator.uniform(0.2, 1.6) * FRAME_RATE)


def _reduce_stroke(
    stroke: np.ndarray, previous_frame: np.ndarray | None, max_reduction: float, generator: np.random.Generator
) -> np.ndarray:
    """Shrink the stroke's path, and assimilate its location and hand shape to those of `previous_frame`."""
    stroke = stroke.copy()
    wrists = stroke[..., WRIST]
    wrists -= generator.uniform(0, max_reduction) * (wrists - wrists.mean(0))
    if previous_frame is not None:
        offsets, is_raised = previous_frame - stroke[0], wrists.imag.mean(0) < MAX_RAISED_WRIST_Y
        wrists += generator.uniform(0, max_reduction) * offsets[:, WRIST] * is_raised
        stroke[..., SHAPE] += generator.uniform(0, max_reduction) * generator.random() * offsets[:, SHAPE]
    return stroke


def _count_rise_frames(frames: np.ndarray) -> int:
    """Return the number of frames before the hands stop rising from rest, which is 0 if they start raised."""
    wrist_y = frames[:, :, WRIST].imag
    rise_speeds = -np.diff(wrist_y, axis=0).min(1) * FRAME_RATE
    top_y, half_count = wrist_y.min(1), len(frames) // 2
    if top_y[0] < 0.6 and rise_speeds[:8].mean() < MIN_RISE_SPEED:
        return 0
    has_risen = top_y[:-1] < top_y[0] - 0.3 * (top_y[0] - top_y.min())
    return min(int((has_risen & (rise_speeds < MIN_RISE_SPEED)).argmax()), half_count + 5)


def _resample_frames(frames: np.ndarray, frame_count: float) -> np.ndarray:
    if not len(frames):
        return frames
    return interpolate_rows(frames, np.arange(len(frames)), np.linspace(0, len(frames) - 1, round(frame_count)))


def _draw_trim_count(frames: np.ndarray, generator: np.random.Generator) -> int:
    return int(generator.integers(len(frames) + 1)) if generator.random() < 0.4 else 0


def _trim_for_splice(
    rise: np.ndarray, stroke: np.ndarray, fall: np.ndarray, generator: np.random.Generator
) -> list[np.ndarray]:
    rise_fraction, fall_fraction = generator.uniform(-0.5, 1.3, 2).clip(0, 1)
    parts = [rise[round(len(rise) * (1 - rise_fraction)) :], stroke, fall[: round(len(fall) * fall_fraction)]]
    return [part[:, ::-1] for part in parts] if generator.random() < 0.15 else parts


def _shorten_stroke(stroke: np.ndarray, tempo: float, is_fluent: bool, generator: np.random.Generator) -> np.ndarray:
    """Speed a stroke up, its holds most. A fluent stroke also loses repetitions, by a crop."""
    changes = np.diff(stroke[:, 1, : SHAPE.stop], axis=0)
    speeds = (abs(changes[:, WRIST]) + abs(changes[:, SHAPE]).mean(1)) * FRAME_RATE
    steps = (speeds / generator.uniform(0.3, 1.2)).clip(0.5, 1)
    times = np.concatenate([[0], steps.cumsum()]) / (tempo * generator.uniform(0.85, 1.15))  # in frames
    duration = times[-1]
    if is_fluent or generator.random() < 0.3:
        duration = min(duration, FRAME_RATE * generator.lognormal(np.log((0.47 if is_fluent else 0.85) / tempo), 0.45))
    start = (times[-1] - duration) * generator.beta(0.7, 1)
    stroke = interpolate_rows(stroke, times, np.linspace(start, start + duration, max(round(duration), 5)))
    hold_frame_count = generator.integers(2, 16) if generator.random() < (0.12 if is_fluent else 0.3) else 0
    return np.concatenate([stroke, stroke[-1:].repeat(hold_frame_count, axis=0)])


def _place_passive_hand(
    stroke: np.ndarray, previous_frame: np.ndarray | None, rest_y: float, generator: np.random.Generator
) -> np.ndarray:
    """In a one-handed sign, leave the other hand near its previous position, or at `rest_y`."""
    if stroke[:, 0, WRIST].imag.mean() < MAX_RAISED_WRIST_Y:
        return stroke
    stroke = stroke.copy()
    if previous_frame is not None:
        stroke[:, 0] = previous_frame[0]
    wrists = stroke[:, 0, WRIST]
    target = RESTING_WRIST.real * 0.7 + 1j * rest_y
    wrists += (target - wrists) * generator.choice([0, generator.random(), 1]) * np.linspace(0.6, 1, len(stroke))
    return stroke


def _create_transition(first: np.ndarray, last: np.ndarray, tempo: float, generator: np.random.Generator) -> np.ndarray:
    """Move along an arc with a bell-shaped speed. The hand shape changes within a random part of the movement."""
    distance = abs(last - first)[:, WRIST] @ [0.2, 0.8]
    seconds = (0.18 + 0.26 * np.sqrt(distance)) / tempo**0.6 * generator.lognormal(0, 0.3)
    progress = np.linspace(0, 1, max(round(seconds * FRAME_RATE), 2) + 2, dtype=np.float32)[1:-1, None, None]
    starts, ends = generator.uniform(0, 0.35, (2, 1)), generator.uniform(0.55, 1, (2, 1))
    weights = ((progress - starts) / (ends - starts)).clip(0, 1).repeat(first.shape[1], axis=2)
    weights[..., WRIST] = progress[..., 0]
    frames = first + weights**2 * (3 - 2 * weights) * (last - first)
    arc = np.sin(np.pi * progress) ** 2
    offsets = generator.normal(0, 1, (*first.shape, 2)) @ [1, 1j]
    frames[..., WRIST] += arc[..., 0] * (offsets[:, WRIST] * (0.03 + 0.1 * distance) + 0.1j * generator.random() ** 2)
    frames[..., SHAPE] += arc * offsets[:, SHAPE] * 0.025
    return frames.astype(np.complex64)


def _interpolate_random_interval(stroke: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Replace part of some strokes by interpolation, so that smoothness does not identify a transition."""
    if len(stroke) < 24 or generator.random() < 0.5:
        return stroke
    frame_count = generator.integers(6, 13)
    start = generator.integers(len(stroke) - frame_count)
    stroke = stroke.copy()
    stroke[start : start + frame_count] = np.linspace(stroke[start], stroke[start + frame_count - 1], frame_count)
    return stroke


def _coarticulate_frames(frames: np.ndarray, is_fluent: bool, generator: np.random.Generator) -> None:
    """Smooth the wrists' paths across the joins, the passive hand's more, and undershoot the locations, in place."""
    for side, max_sigma in enumerate((5, 2.2)):
        kernel = np.exp(-0.5 * (np.arange(-10, 11) / generator.uniform(0.3, max_sigma)) ** 2)
        frames[:, side, WRIST] = np.convolve(np.pad(frames[:, side, WRIST], 10, "edge"), kernel / kernel.sum(), "valid")
    wrists = frames[..., WRIST]
    undershoot = generator.uniform(0, 0.45 if is_fluent else 0.2) * (RESTING_WRIST_Y - wrists.imag).clip(0, 0.5) * 2
    wrists += undershoot * (NEUTRAL_WRIST - wrists)


def _observe_frames(frames: np.ndarray, sample_rate: float, generator: np.random.Generator) -> HandTracks:
    """Sample `frames` as from a video of a common frame rate, through a random camera and a noisy estimator."""
    video_rate = generator.choice([25, 30, 30, 50])
    times = np.ceil(np.arange(0, len(frames) / FRAME_RATE, 1 / sample_rate) * video_rate - 1e-6) / video_rate
    times += generator.uniform(0, 0.04)
    frames = frames.take(np.round(times * FRAME_RATE).astype(int), axis=0, mode="clip")
    noise = generator.normal(0, generator.uniform(0.001, 0.014), (*frames.shape, 2)) @ [1, 1j]
    speeds = abs(np.gradient(frames[..., WRIST], times, axis=0))
    frames = frames + noise * (1 + 0.5 * speeds.clip(max=4))[..., None]  # motion blur
    transform = np.exp(generator.normal(0, 0.1) + 1j * generator.normal(0, 0.08, 2))
    wrists = frames[..., WRIST] * transform + generator.normal(0, 0.07, (2, 2)) @ [1, 1j]
    wrists[frames[..., WRIST].imag > RESTING_WRIST_Y - 0.05] = RESTING_WRIST
    shapes = frames[..., SHAPE] * transform[:, None] * generator.lognormal(0, 0.12)
    if generator.random() < 0.5:  # `blaze` interpolates a slow hand in every second sampled frame
        indices, sides = np.nonzero(speeds[1:-1:2] < generator.uniform(0.5, 2))
        for values in (wrists, shapes):
            values[2 * indices + 1, sides] = (values[2 * indices, sides] + values[2 * indices + 2, sides]) / 2
    dropout_rates = generator.choice([0, 0.03, 0.12]) * (0.5 + speeds.clip(max=4))
    is_detected = (frames[..., DETECTION].real > 0.5) & (generator.random(speeds.shape) > dropout_rates)
    if generator.random() < 0.25:  # an occlusion
        start = generator.integers(len(times))
        is_detected[start : start + generator.integers(2, 7), generator.integers(2)] = False
    wrists += ~is_detected * (generator.normal(0, 0.06, (*wrists.shape, 2)) @ [1, 1j])
    return HandTracks(times, wrists.astype(np.complex64), shapes.astype(np.complex64), is_detected)
