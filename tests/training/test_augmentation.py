import pytest
import torch

from helpers.sign_datasets import generate_normalized_clips
from slrpipe.preprocessing.skeleton import HANDS
from slrpipe.training.augmentation import augment_clips


@pytest.mark.parametrize("channel_count", [4, 6])
def test_augmented_clips_are_finite_and_input_is_unchanged(channel_count):
    torch.manual_seed(0)
    clips = generate_normalized_clips(64, channel_count=channel_count)
    clips[::2, :, HANDS[0]] = 0  # a hand that is never detected
    original = clips.clone()
    augmented = augment_clips(clips)
    assert augmented.shape == (64, 12, 27, channel_count)
    assert augmented.isfinite().all()
    torch.testing.assert_close(clips, original)


def test_augmentation_stays_on_input_device():
    # Like a GPU, the meta device rejects operands on the CPU.
    assert augment_clips(torch.empty(4, 32, 27, 6, device="meta")).is_meta


def test_absent_phalanges_stay_zero_and_others_are_sometimes_dropped():
    torch.manual_seed(0)
    clips = generate_normalized_clips(400, channel_count=6)
    clips[:200, ..., 4:] = 0
    has_phalanges = augment_clips(clips)[..., 4:].flatten(1).any(1)
    assert not has_phalanges[:200].any()
    assert 0.75 < has_phalanges[200:].float().mean() < 0.95


def test_lost_hands_are_mostly_non_dominant_and_have_no_phalanges():
    torch.manual_seed(0)
    clips = generate_normalized_clips(600, channel_count=6)
    clips[..., 2] = 1
    augmented = augment_clips(clips)
    is_lowered = (augmented[..., 2] == 0).all(1)  # (N, V)
    non_dominant_rate, dominant_rate = (is_lowered[:, hand].all(1).float().mean() for hand in HANDS)
    assert dominant_rate < 0.02 < non_dominant_rate < 0.12
    assert not augmented.transpose(1, 2)[is_lowered][..., 4:].any()
