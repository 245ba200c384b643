"""The boundary network's synthetic phrases and its training loop."""

import numpy as np
import pytest

from slrpipe.preprocessing.boundaries import estimate_boundaries
from slrpipe.preprocessing.hand_tracks import HandTracks
from slrpipe.training.boundary_synthesis import STYLES, synthesize_phrase
from slrpipe.training.boundary_training import load_source_clips, train_boundary_network


@pytest.fixture(scope="module")
def clips(poses):
    return load_source_clips(poses)


@pytest.mark.parametrize("style", STYLES)
def test_estimates_are_ordered_and_invariant_to_mirroring(clips, style):
    generator = np.random.default_rng(0)
    for _ in range(10):
        tracks = synthesize_phrase(clips, style, generator).tracks
        estimate = estimate_boundaries(tracks)
        mirrored = estimate_boundaries(HandTracks(tracks.times, *(array[:, ::-1] for array in tracks[1:])))
        np.testing.assert_allclose(mirrored.stroke_probabilities, estimate.stroke_probabilities, atol=1e-4)
        times = [tracks.times[0], *(boundary.time for boundary in estimate.boundaries), tracks.times[-1]]
        assert (np.diff(times) > 0).all()
        start, end = estimate.find_stroke(times[0], times[1])
        assert times[0] <= start < end <= times[1]


def test_training_learns_to_tell_strokes_from_transitions(clips):
    weights = {name: tensor.astype(np.float32) for name, tensor in train_boundary_network(clips, 30).items()}
    phrase = synthesize_phrase(clips, "careful", np.random.default_rng(1))
    times, probabilities, _ = estimate_boundaries(phrase.tracks, weights)
    at_strokes, at_boundaries = (
        np.interp(x, times, probabilities) for x in (phrase.strokes.mean(1), phrase.boundary_times)
    )
    assert at_strokes.mean() > at_boundaries.mean() + 0.2
