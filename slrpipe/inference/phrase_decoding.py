"""Split one signer's phrases into signs.

The boundary network proposes boundaries, and any run of frames between two of them is a candidate sign. A path of
candidates scores the log odds of its boundaries, plus the classifier's top score for each candidate, weighted by its
duration. The classifier's term is about equal on all paths where it knows no sign, so the network then decides alone.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slrpipe.inference.results import Result
from slrpipe.pose.wholebody import Keypoints, Pose
from slrpipe.preprocessing.boundaries import CONTEXT_FRAME_COUNT, estimate_boundaries
from slrpipe.preprocessing.hand_tracks import FEATURES_PER_SECOND, extract_hand_tracks
from slrpipe.preprocessing.segmentation import Segmenter

# A phrase that is still open is decoded when this much of it is undecided, and again at each interval.
MIN_UNDECIDED_SECONDS, DECODING_INTERVAL_SECONDS = 3.0, 1.0
LOOKAHEAD_SECONDS = 1.5  # a sign of an open phrase is final once this much follows it
CONTEXT_SECONDS = CONTEXT_FRAME_COUNT / FEATURES_PER_SECOND
MIN_CANDIDATE_SECONDS = 0.15
# Classification dominates the cost. A candidate that is not on the network's best path is classified only if its own
# best path scores within MAX_SCORE_DEFICIT of that one.
MAX_SCORE_DEFICIT, ALTERNATIVES_PER_SECOND = 5.0, 3.0
MARGIN_SECONDS = 0.04  # the classifier also reads the frames this far outside a candidate


class DecoderSettings(NamedTuple):
    """`benchmarks/spotting.py tune` compares settings. The best `score_weight` depends on the model's calibration."""

    boundary_bias: float = 0.7  # added to each boundary's log odds
    score_weight: float = 1.0  # per second, and per nat of the vocabulary's size: a score among few glosses says little
    whole_phrase_bias: float = 1.5  # added if a phrase is one sign, as it is when signs are shown one at a time


class DecodedSign(NamedTuple):
    start: float
    end: float
    result: Result


type Edge = tuple[int, int]  # a candidate, as the indices of the nodes at its start and end


@dataclass
class PhraseDecoder:
    """Turns one person's frames into signs. It stores only the frames that are undecided, and their context."""

    classify: Callable[[Pose], Result]  # returns no predictions for frames that show no sign
    vocabulary_size: int
    settings: DecoderSettings
    segmenter: Segmenter = field(default_factory=Segmenter)
    _decided_time: float = -math.inf  # the boundary after the last sign that was returned from the open phrase
    _decoding_time: float = -math.inf
    _results: dict[tuple[float, float], Result] = field(default_factory=dict)  # by the first and last frame's time

    def push(self, time: float, keypoints: Keypoints | None) -> list[DecodedSign]:
        """Add the next frame (None if the person is not in it), and return the signs that are now final."""
        if phrase := self.segmenter.push(time, keypoints):
            return self._decode_phrase(phrase, math.inf)
        if (
            time - max(self.segmenter.get_start_time(), self._decided_time) < MIN_UNDECIDED_SECONDS
            or time - self._decoding_time < DECODING_INTERVAL_SECONDS
        ):
            return []
        self._decoding_time = time
        phrase = self.segmenter.get_open_segment()
        signs = self._decode_phrase(phrase, time - LOOKAHEAD_SECONDS) if phrase else []
        self.segmenter.discard_frames_before(self._decided_time - CONTEXT_SECONDS)
        return signs

    def flush(self) -> list[DecodedSign]:
        """End the open phrase, and return its remaining signs."""
        phrase = self.segmenter.flush()
        return self._decode_phrase(phrase, math.inf) if phrase else []

    def _decode_phrase(self, phrase: Pose, max_end_time: float) -> list[DecodedSign]:
        """Return the signs of `phrase` after `_decided_time` that end by `max_end_time`."""
        estimate, settings = estimate_boundaries(extract_hand_tracks(phrase)), self.settings
        phrase_span = first_time, last_time = float(phrase.times[0]), float(phrase.times[-1])
        start_time = max(first_time, self._decided_time)
        boundaries = [item for item in estimate.boundaries if item.time > start_time + MIN_CANDIDATE_SECONDS]
        times = [start_time, *(boundary.time for boundary in boundaries), last_time]
        if times[1] > max_end_time or last_time - start_time < MIN_CANDIDATE_SECONDS:
            return []
        node_scores = [0, *(boundary.log_odds + settings.boundary_bias for boundary in boundaries), 0]
        spans = {
            (first, last): (times[first], times[last]) for first, last in itertools.combinations(range(len(times)), 2)
        }
        scores = {
            edge: node_scores[edge[1]] + settings.whole_phrase_bias * (span == phrase_span)
            for edge, span in spans.items()
            if span[1] - span[0] >= MIN_CANDIDATE_SECONDS
        }
        scores = _prune_candidates(scores, len(times), math.ceil(ALTERNATIVES_PER_SECOND * (last_time - start_time)))
        self._results = {key: result for key, result in self._results.items() if key[1] > start_time}
        results = {
            edge: self._classify_span(phrase, *spans[edge]) for edge in scores if estimate.has_stroke(*spans[edge])
        }
        results = {edge: result for edge, result in results.items() if result.predictions}
        score_weight = settings.score_weight * math.log(self.vocabulary_size)
        for edge, result in results.items():
            start, end = spans[edge]
            scores[edge] += score_weight * result.predictions[0].score * (end - start)
        signs = []
        for edge in _find_best_path(scores, len(times)):
            if (span := spans[edge])[1] > max_end_time:
                break
            self._decided_time = span[1]
            if edge in results:
                signs.append(
                    DecodedSign(*(span if span == phrase_span else estimate.find_stroke(*span)), results[edge])
                )
        return signs

    def _classify_span(self, phrase: Pose, start: float, end: float) -> Result:
        first, stop = np.searchsorted(phrase.times, [start - MARGIN_SECONDS, end + MARGIN_SECONDS])
        if first == stop:
            return Result()
        if (key := (phrase.times[first], phrase.times[stop - 1])) not in self._results:
            self._results[key] = self.classify(phrase[first:stop])
        return self._results[key]


def _prune_candidates(scores: dict[Edge, float], node_count: int, alternative_count: int) -> dict[Edge, float]:
    """Keep the best path's candidates, and at most `alternative_count` others whose own best paths are nearest."""
    mirrored_scores = {
        (node_count - 1 - last, node_count - 1 - first): score for (first, last), score in scores.items()
    }
    forward, backward = (
        _compute_path_scores(scores, node_count),
        _compute_path_scores(mirrored_scores, node_count)[::-1],
    )
    deficits = {edge: forward[-1] - forward[edge[0]] - score - backward[edge[1]] for edge, score in scores.items()}
    path = _find_best_path(scores, node_count)
    alternatives = [edge for edge in scores if deficits[edge] <= MAX_SCORE_DEFICIT and edge not in path]
    return {edge: scores[edge] for edge in (*path, *sorted(alternatives, key=deficits.__getitem__)[:alternative_count])}


def _compute_path_scores(scores: dict[Edge, float], node_count: int) -> list[float]:
    """Return the score of the best path from the first node to each node."""
    path_scores = [0.0] + [-math.inf] * (node_count - 1)
    for (first, last), score in sorted(scores.items()):
        path_scores[last] = max(path_scores[last], path_scores[first] + score)
    return path_scores


def _find_best_path(scores: dict[Edge, float], node_count: int) -> list[Edge]:
    path_scores, path, node = _compute_path_scores(scores, node_count), [], node_count - 1
    while node:
        path.append(
            max((edge for edge in scores if edge[1] == node), key=lambda edge: path_scores[edge[0]] + scores[edge])
        )
        node = path[-1][0]
    return path[::-1]
