import pytest
import torch

from helpers.sign_datasets import generate_normalized_clips
from slrpipe.models.config import STREAMS, NetworkConfig
from slrpipe.models.features import DISTANCE_CHANNEL_COUNT, compute_stream_features, sample_network_frames
from slrpipe.models.profiles import get_feature_profile
from slrpipe.preprocessing.skeleton import HAND_JOINTS, HANDS, MIRRORED_JOINTS, PARENT_JOINTS

BASE_CONFIG = NetworkConfig()
FULL_CONFIG = NetworkConfig(dynamics=True, distances=True)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(("profile", "channel_count"), [("slrpipe", 4), ("fingers", 6)])
def test_features_are_finite_and_independent_of_batch(stream, profile, channel_count):
    clips = sample_network_frames(generate_normalized_clips(3, channel_count=channel_count), (0, 1))
    clips[0, :, HANDS[0]] = 0  # a hand that is never detected
    original = clips.clone()
    features = compute_stream_features(clips, stream, FULL_CONFIG)
    channel_counts = get_feature_profile(profile).count_channels(stream, FULL_CONFIG)
    assert features.shape == (3, 12, 27, sum(channel_counts))
    assert features.isfinite().all()
    torch.testing.assert_close(features[1:2], compute_stream_features(clips[1:2], stream, FULL_CONFIG))
    torch.testing.assert_close(
        features[..., : channel_counts.base], compute_stream_features(clips, stream, BASE_CONFIG)
    )
    torch.testing.assert_close(clips, original)


def test_bones_are_offsets_from_parent_joints():
    clips = generate_normalized_clips(2)
    bones = compute_stream_features(clips, "bone", BASE_CONFIG)[..., :2]
    torch.testing.assert_close(bones + clips[:, :, PARENT_JOINTS, :2], clips[..., :2])


def test_distances_are_invariant_to_isometries_and_symmetric_in_hands():
    def compute_distances(clips):
        return compute_stream_features(clips, "joint", FULL_CONFIG)[..., -DISTANCE_CHANNEL_COUNT:]

    clips = generate_normalized_clips(4)
    distances = compute_distances(clips)
    transformed = torch.cat([clips[..., :2].flip(-1) + torch.tensor([0.3, -0.2]), clips[..., 2:]], -1)
    torch.testing.assert_close(compute_distances(transformed), distances, atol=1e-4, rtol=0)
    torch.testing.assert_close(compute_distances(clips[:, :, MIRRORED_JOINTS]), distances[:, :, MIRRORED_JOINTS])
    nose_distances = (clips[:, :, HAND_JOINTS, :2] - clips[:, :, :1, :2]).norm(dim=-1)
    torch.testing.assert_close(distances[:, :, HAND_JOINTS, -1].exp() - 0.05, nose_distances)
