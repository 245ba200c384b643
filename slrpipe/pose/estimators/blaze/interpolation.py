"""Estimate the people in a frame between two tracked frames. The hand network runs only for a hand that moved."""

from dataclasses import replace

from slrpipe.pose.estimators.blaze.bodies import Body
from slrpipe.pose.estimators.blaze.hands import SIDES, Hand, HandDetector, is_hand_raised
from slrpipe.pose.estimators.blaze.network import Points
from slrpipe.pose.estimators.blaze.people import People, Person, Snapshot
from slrpipe.video.reader import Frame

# A hand is interpolated if it changes less than this between the two tracked frames, in shoulder widths.
MAX_TRANSLATION = 0.3
MAX_DEFORMATION = 0.15  # the largest displacement of a landmark relative to the hand's centroid


def interpolate_people(
    detector: HandDetector, frame: Frame, start: Snapshot, end: Snapshot, known_hands: dict[tuple[int, int], Hand]
) -> People:
    """Return the people of both snapshots. `known_hands`, by track ID and side, are already estimated in `frame`."""
    people = {}
    for track_id in start.people.keys() & end.people.keys():
        first, last = start.people[track_id], end.people[track_id]
        person = _interpolate_person(first, last, (frame.time - start.time) / (end.time - start.time))
        people[track_id] = person.replace_hands(
            known_hands.get((track_id, side)) or _estimate_hand(detector, frame, person, side, first, last)
            for side in SIDES
        )
    return people


def _interpolate_person(first: Person, last: Person, weight: float) -> Person:
    body = Body(_interpolate_points(first.body.points, last.body.points, weight), first.body.visibility)
    left, right = (
        replace(first_hand, points=_interpolate_points(first_hand.points, last_hand.points, weight))
        if first_hand and last_hand
        else (first if first_hand else last).translate_hand(side, body)
        for side, first_hand, last_hand in zip(SIDES, first.hands, last.hands, strict=True)
    )
    return Person(body, (left, right))


def _estimate_hand(
    detector: HandDetector, frame: Frame, interpolated: Person, side: int, first: Person, last: Person
) -> Hand | None:
    body, hand = interpolated.body, interpolated.hands[side]
    first_hand, last_hand = first.hands[side], last.hands[side]
    if first_hand and last_hand:
        if _can_interpolate((last_hand.points - first_hand.points) / body.shoulder_width):
            return hand
    elif not (first_hand or last_hand) or not is_hand_raised(frame, body, side):
        return None
    return (hand and detector.track_hand(frame, hand.points)) or detector.acquire_hand(frame, body, side)


def _can_interpolate(displacements: Points) -> bool:
    """Return whether the `displacements` (21,) of a hand's landmarks, in shoulder widths, are a short translation."""
    translation = displacements.mean()
    return bool(abs(translation) < MAX_TRANSLATION and abs(displacements - translation).max() < MAX_DEFORMATION)


def _interpolate_points(start: Points, end: Points, weight: float) -> Points:
    return start + weight * (end - start)
