"""A person's body and hands, and how the arms follow the hands between two calls of the body network."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from slrpipe.pose.estimators.blaze.bodies import ELBOWS, INDEX_KNUCKLES, LITTLE_KNUCKLES, WRISTS, Body
from slrpipe.pose.estimators.blaze.hands import SIDES, Hand, Hands, remove_duplicate_hand

ELBOW_SHIFT_RATIO = 0.3  # of the wrist's shift
MAX_WRIST_SHIFT_SHOULDER_WIDTHS = 0.25  # beyond this, a hand's landmarks in one frame do not predict those in another


@dataclass(frozen=True)
class Person:
    body: Body
    hands: Hands

    def replace_hands(self, hands: Iterable[Hand | None]) -> Person:
        """Return this person with `hands`, and with each arm shifted by the displacement of its hand's wrist."""
        new_hands = remove_duplicate_hand(hands, self.body)
        points = self.body.points.copy()
        for side, old_hand, new_hand in zip(SIDES, self.hands, new_hands, strict=True):
            if old_hand and new_hand:
                shift = new_hand.wrist - old_hand.wrist
                points[[WRISTS[side], LITTLE_KNUCKLES[side], INDEX_KNUCKLES[side]]] += shift
                points[ELBOWS[side]] += ELBOW_SHIFT_RATIO * shift
        return Person(Body(points, self.body.visibility), new_hands)

    def translate_hand(self, side: int, body: Body) -> Hand | None:
        """Translate a hand to the wrist of `body`. Return None if it is missing or that wrist is too far."""
        hand = self.hands[side]
        shift = body.points[WRISTS[side]] - self.body.points[WRISTS[side]]
        is_near = abs(shift) < MAX_WRIST_SHIFT_SHOULDER_WIDTHS * body.shoulder_width
        return replace(hand, points=hand.points + shift) if hand and is_near else None


type People = dict[int, Person]  # by track ID


class Snapshot(NamedTuple):
    time: float  # seconds
    people: People
