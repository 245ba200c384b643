"""Track people through a clip's sampled frames with few network calls.

A hand's ROI is extrapolated from its own landmarks, so the body network is needed only periodically, and to acquire a
hand. The sampled frames come in pairs: a middle frame, in which only fast hands are tracked, and a keyframe.
"""

import math
from collections.abc import Sequence

import numpy as np

from slrpipe.pose.estimators.blaze.bodies import ELBOWS, SHOULDERS, WRISTS, Body, BodyDetector, BodyTracker
from slrpipe.pose.estimators.blaze.hands import (
    SIDES,
    Hand,
    HandDetector,
    compute_wrist_drop,
    is_at_wrist,
    is_hand_raised,
    remove_duplicate_hand,
)
from slrpipe.pose.estimators.blaze.interpolation import interpolate_people
from slrpipe.pose.estimators.blaze.motion import Thumbnail
from slrpipe.pose.estimators.blaze.network import Points
from slrpipe.pose.estimators.blaze.people import People, Person, Snapshot
from slrpipe.video.reader import Frame

BODY_INTERVAL_SECONDS = 0.45
MIN_FAST_HAND_SPEED = 2.5  # shoulder widths per second
VELOCITY_DAMPING = 0.6  # the fraction of a hand's last velocity that is extrapolated
MAX_MISSING_WRIST_DROP_SHOULDER_WIDTHS = 0.9  # a missing hand above this is searched for at every keyframe
# Segmentation ends a sign at a hold, and would find more holds in interpolated hands or stale shoulders. So every
# keyframe of a hold estimates the body, and at the hold's onset every sampled frame is a keyframe.
MAX_HOLD_SHOULDER_WIDTHS = 0.02
HOLD_ONSET_SECONDS = 0.2


class PeopleTracker:
    """Tracks every person's body and hands through one clip."""

    def __init__(self, body_detector: BodyDetector, hand_detector: HandDetector) -> None:
        self._body_tracker, self._hand_detector = BodyTracker(body_detector), hand_detector
        self._previous = self._last = Snapshot(-math.inf, {})  # the last two sampled frames
        self._last_body_time = -math.inf
        self._hold_start_time = math.inf  # while someone's hands are stationary
        self._reference: tuple[Thumbnail, People] | None = None  # the last keyframe that was estimated

    def update(self, frames: Sequence[Frame]) -> list[Snapshot]:
        """Return a snapshot for each of the clip's next sampled `frames`, of which there are at most two."""
        if len(frames) < 2 or 0 <= self._last.time - self._hold_start_time < HOLD_ONSET_SECONDS:
            return [self._track_keyframe(frame) for frame in frames]
        middle_frame, keyframe = frames
        start = self._last
        people = self._track_hands(middle_frame, MIN_FAST_HAND_SPEED)
        if self._has_lost_hand(people):
            middle = self._append_snapshot(middle_frame, self._update_bodies(middle_frame, people))
            return [middle, self._track_keyframe(keyframe)]
        fast_hands = {
            (track_id, side): hand
            for track_id, person in people.items()
            for side, hand in enumerate(person.hands)
            if hand and hand is not start.people[track_id].hands[side]
        }
        self._append_snapshot(middle_frame, people)  # provisional: its slow hands are interpolated below
        end = self._track_keyframe(keyframe)
        people = interpolate_people(self._hand_detector, middle_frame, start, end, fast_hands)
        self._previous = Snapshot(middle_frame.time, people)
        return [self._previous, end]

    def _track_keyframe(self, frame: Frame) -> Snapshot:
        thumbnail = Thumbnail(frame)
        if self._last.people and self._reference and thumbnail.is_duplicate_of(self._reference[0]):
            return self._append_snapshot(frame, self._reference[1])
        people = self._track_hands(frame)
        is_holding = any(self._is_holding(track_id, person) for track_id, person in people.items())
        self._hold_start_time = min(self._hold_start_time, frame.time) if is_holding else math.inf
        if (
            not people
            or frame.time - self._last_body_time > BODY_INTERVAL_SECONDS
            or self._has_lost_hand(people)
            or is_holding
            or any(self._has_untracked_hand(thumbnail, track_id, person) for track_id, person in people.items())
        ):
            people = self._update_bodies(frame, people)
        self._reference = thumbnail, people
        return self._append_snapshot(frame, people)

    def _append_snapshot(self, frame: Frame, people: People) -> Snapshot:
        self._previous, self._last = self._last, Snapshot(frame.time, people)
        return self._last

    def _track_hands(self, frame: Frame, min_speed: float = 0.0) -> People:
        """Advance the last snapshot's hands to `frame`. Those slower than `min_speed` keep their landmarks."""
        people = {}
        for track_id, person in self._last.people.items():
            hands = list(person.hands)
            for side, hand in enumerate(person.hands):
                velocity = self._compute_velocity(track_id, side)
                if hand and abs(velocity) >= min_speed * person.body.shoulder_width:
                    shift = VELOCITY_DAMPING * velocity * (frame.time - self._last.time)
                    hands[side] = self._hand_detector.track_hand(frame, hand.points + shift)
            people[track_id] = person.replace_hands(hands)
        return people

    def _compute_velocity(self, track_id: int, side: int) -> complex:
        """Return the velocity of a hand, or of its wrist if it is newly acquired, in pixels per second."""
        previous, last = self._previous.people.get(track_id), self._last.people[track_id]
        if previous is None:
            return 0
        previous_hand, last_hand = previous.hands[side], last.hands[side]
        if previous_hand and last_hand:
            displacement = (last_hand.points - previous_hand.points).mean()
        else:
            displacement = (last.body.points - previous.body.points)[WRISTS[side]]
        return complex(displacement) / (self._last.time - self._previous.time)

    def _has_lost_hand(self, people: People) -> bool:
        return any(
            self._last.people[track_id].hands[side] and not person.hands[side]
            for track_id, person in people.items()
            for side in SIDES
        )

    def _is_holding(self, track_id: int, person: Person) -> bool:
        """Return whether `person` has hands, and all are nearly where they were two sampled frames ago."""
        previous = self._previous.people.get(track_id)
        distances = [
            abs(hand.points - previous_hand.points).mean() if previous_hand else math.inf
            for hand, previous_hand in zip(person.hands, previous.hands if previous else (None, None), strict=True)
            if hand
        ]
        return bool(max(distances, default=math.inf) < MAX_HOLD_SHOULDER_WIDTHS * person.body.shoulder_width)

    def _has_untracked_hand(self, thumbnail: Thumbnail, track_id: int, person: Person) -> bool:
        """Return whether a missing hand of `person` is known to be raised, or pixel motion suggests that it rises."""
        wrist_drops = [compute_wrist_drop(person.body, side) for side in SIDES if not person.hands[side]]
        if not wrist_drops or not self._reference:
            return False
        if min(wrist_drops) < MAX_MISSING_WRIST_DROP_SHOULDER_WIDTHS:
            return True
        reference_thumbnail, reference_people = self._reference
        arms = _get_tracked_arms(person) + _get_tracked_arms(reference_people.get(track_id, person))
        return thumbnail.has_unexplained_motion(reference_thumbnail, person.body, arms)

    def _update_bodies(self, frame: Frame, tracked_people: People) -> People:
        """Run the body network, keep the hands of `tracked_people` that agree with it, and acquire the others."""
        self._last_body_time = frame.time
        people = {}
        for track_id, body in self._body_tracker.update(frame.image, frame.time).items():
            hands = tracked_people[track_id].hands if track_id in tracked_people else (None, None)
            verified_hands = (self._verify_hand(frame, body, side, hands[side]) for side in SIDES)
            people[track_id] = Person(body, remove_duplicate_hand(verified_hands, body))
        return people

    def _verify_hand(self, frame: Frame, body: Body, side: int, hand: Hand | None) -> Hand | None:
        if not is_hand_raised(frame, body, side):
            return None
        return hand if hand and is_at_wrist(hand, body, side) else self._hand_detector.acquire_hand(frame, body, side)


def _get_tracked_arms(person: Person) -> list[Points]:
    """Return a polyline for each arm that has a hand: the shoulder, the elbow, then the hand's landmarks."""
    return [
        np.concatenate([person.body.points[[SHOULDERS[side], ELBOWS[side]]], hand.points])
        for side, hand in enumerate(person.hands)
        if hand
    ]
