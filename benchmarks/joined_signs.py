"""Join the pose files of isolated signs into recordings without pauses, for `spotting.py`.

The joins share no code with the synthetic phrases that the boundary network is trained on.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

import slrpipe
from slrpipe.pose.wholebody import SHOULDERS, compute_shoulder_width, find_frames_with_person
from slrpipe.preprocessing.preprocessor import preprocess_clip
from slrpipe.preprocessing.profiles import Profile

SIGNS_PER_RECORDING = 6

type Span = tuple[float, float, str]  # start and end in seconds, and the gloss


class JoinMethod(NamedTuple):
    trim_fraction: float  # removed from either end of the time in which a hand is raised
    blend_seconds: float  # of linear interpolation between two signs; 0 is a cut
    tempo: float


JOIN_METHODS = {
    "cut": JoinMethod(0, 0, 1),
    "trimmed, cut": JoinMethod(0.15, 0, 1),
    "trimmed, blended": JoinMethod(0.15, 0.2, 1),
    "trimmed, blended, 1.7x tempo": JoinMethod(0.15, 0.25, 1.7),
}


class LabelledSign(NamedTuple):
    gloss: str
    pose: slrpipe.Pose  # of the time in which a hand is raised


def list_shuffled_files(directory: Path) -> list[Path]:
    paths = sorted(directory.glob("*/*.npz"))
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def load_sign(path: Path, profile: Profile) -> LabelledSign:
    """Read `GLOSS/NAME.npz` into a coordinate frame that all signs share, or raise `InputError`."""
    pose = slrpipe.read_pose(path)
    clip = preprocess_clip(pose, profile)
    is_kept = (pose.times >= clip.start) & (pose.times <= clip.end) & find_frames_with_person(pose.keypoints)
    keypoints = pose.keypoints[is_kept]
    origin = np.median(keypoints[:, SHOULDERS, :2].mean(1), axis=0)
    scale = 200 / np.median(compute_shoulder_width(keypoints))
    keypoints[..., :2] = ((keypoints[..., :2] - origin) * scale + 500) * (keypoints[..., 2:] > 0)
    return LabelledSign(path.parent.name, slrpipe.Pose(keypoints, pose.times[is_kept]))


def load_correct_signs(paths: list[Path], recognizer: slrpipe.Recognizer) -> Iterator[LabelledSign]:
    """Yield the signs whose top gloss is right when they are recognised alone."""
    for path in paths:
        with suppress(slrpipe.InputError):
            if recognizer.recognize(path).predictions[0].gloss == path.parent.name:
                yield load_sign(path, recognizer.loader.profile)


def create_recordings(
    signs: Sequence[LabelledSign], method: JoinMethod, sign_count: int = SIGNS_PER_RECORDING
) -> Iterator[tuple[slrpipe.Pose, list[Span]]]:
    """Join each `sign_count` of `signs`. The remainder is not used."""
    for start in range(0, len(signs) - sign_count + 1, sign_count):
        yield join_signs(signs[start : start + sign_count], method)


def join_signs(signs: Sequence[LabelledSign], method: JoinMethod) -> tuple[slrpipe.Pose, list[Span]]:
    frames, times, spans = [], [], []
    for gloss, pose in signs:
        trim_count = round(method.trim_fraction * len(pose.times))
        pose = pose[trim_count : len(pose.times) - trim_count]
        if frames:
            weights = np.linspace(0, 1, round(30 * method.blend_seconds) + 2, dtype=np.float32)[1:-1]
            times += list(times[-1] + np.arange(1, len(weights) + 1) / 30)
            frames += [blend_keypoints(frames[-1], pose.keypoints[0], weight) for weight in weights]
        start = times[-1] + 1 / 30 if times else 0
        times += list(start + pose.times - pose.times[0])
        frames += list(pose.keypoints)
        spans.append((start / method.tempo, times[-1] / method.tempo, gloss))
    return slrpipe.Pose(np.stack(frames), np.array(times) / method.tempo, (1000, 1000)), spans


def blend_keypoints(first: np.ndarray, last: np.ndarray, weight: float) -> np.ndarray:
    """A point that either frame lacks is undetected."""
    return (first + weight * (last - first)) * (np.minimum(first[:, 2:], last[:, 2:]) > 0)
