"""Number the people of a recording: from 1, left to right among those in view at the start, then in order of arrival.

A track ID changes whenever an estimator loses a person. A signer number does not.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slrpipe.pose.tracking import MAX_RETAINED_TRACKS, FrameDetections
from slrpipe.pose.wholebody import SHOULDERS, Keypoints, compute_shoulder_width, find_frames_with_person

START_SECONDS = 0.5  # a person who is detected this soon after the first one is in view at the start
MAX_CUT_SECONDS = 1.0  # a person who appears this soon after another disappeared replaces them, at any position
MAX_RETURN_SHOULDER_WIDTHS = 1.25  # between a person who is detected again and their last position, horizontally


class Observation(NamedTuple):
    """Where and when a person was detected. Lengths are in pixels."""

    track_id: int
    time: float
    centre_x: float
    shoulder_width: float


def number_signers(frames: Iterable[FrameDetections]) -> Iterator[FrameDetections]:
    """Yield `frames` with `people` keyed by signer number, and without the people whose shoulders are not in view.

    The frames of the first `START_SECONDS` that show a person are yielded together. Later ones are not delayed.
    """
    frames, numbering = iter(frames), SignerNumbering()
    start_frames: list[FrameDetections] = []
    for frame in frames:
        if (numbered := numbering.update(frame)).people or start_frames:
            start_frames.append(numbered)
            if frame.time - start_frames[0].time >= START_SECONDS:
                break
        else:
            yield numbered
    new_numbers = numbering.sort_left_to_right()
    for frame in start_frames:
        yield frame._replace(
            people={new_numbers.get(number, number): person for number, person in frame.people.items()}
        )
    yield from map(numbering.update, frames)


class SignerNumbering:
    """Numbers people in order of arrival, and matches each new track to the signers who are out of view."""

    def __init__(self) -> None:
        self._last_observations: dict[int, Observation] = {}  # by signer number
        self._new_numbers = itertools.count(1)

    def update(self, frame: FrameDetections) -> FrameDetections:
        """Return the next `frame` with its people keyed by signer number."""
        observations = {
            track_id: _observe_person(track_id, frame.time, keypoints)
            for track_id, keypoints in frame.people.items()
            if find_frames_with_person(keypoints)
        }
        matches = {
            number: observations.pop(last.track_id)
            for number, last in self._last_observations.items()
            if last.track_id in observations
        }
        candidates = sorted(
            (abs(observation.centre_x - last.centre_x), number, track_id)
            for number, last in self._last_observations.items()
            for track_id, observation in observations.items()
            if _is_same_signer(last, observation)
        )
        for _, number, track_id in candidates:
            if number not in matches and track_id in observations:
                matches[number] = observations.pop(track_id)
        for observation in sorted(observations.values(), key=lambda observation: observation.centre_x):
            matches[next(self._new_numbers)] = observation
        by_recency = sorted((self._last_observations | matches).items(), key=lambda item: item[1].time)
        self._last_observations = dict(by_recency[-MAX_RETAINED_TRACKS:])
        return frame._replace(people={number: frame.people[matches[number].track_id] for number in sorted(matches)})

    def sort_left_to_right(self) -> dict[int, int]:
        """Renumber the signers by their last positions, and return the new number for each old one."""
        old_numbers = sorted(self._last_observations, key=lambda number: self._last_observations[number].centre_x)
        new_numbers = dict(zip(old_numbers, sorted(old_numbers), strict=True))
        self._last_observations = {new_numbers[number]: last for number, last in self._last_observations.items()}
        return new_numbers


def _observe_person(track_id: int, time: float, keypoints: Keypoints) -> Observation:
    return Observation(track_id, time, float(keypoints[SHOULDERS, 0].mean()), float(compute_shoulder_width(keypoints)))


def _is_same_signer(last: Observation, new: Observation) -> bool:
    max_distance = MAX_RETURN_SHOULDER_WIDTHS * max(last.shoulder_width, new.shoulder_width)
    return new.time - last.time <= MAX_CUT_SECONDS or abs(new.centre_x - last.centre_x) <= max_distance
