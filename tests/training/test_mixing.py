from functools import partial

import pytest
import torch

from slrpipe.models.config import STREAMS, NetworkConfig
from slrpipe.models.features import compute_stream_features
from slrpipe.preprocessing.skeleton import HANDS
from slrpipe.training.mixing import mix_clips


@pytest.mark.parametrize("seed", range(5))
def test_targets_equal_each_source_clips_fraction_of_mixture(seed):
    torch.manual_seed(seed)
    values, labels = torch.rand(200), torch.eye(200)
    # Each clip's value is in x as its trajectory, and in y as its hand shape, which is relative to the root joint.
    clips, root = torch.ones(200, 12, 27, 4), HANDS[1].start
    clips[..., :2] = values[:, None, None, None]
    clips[:, :, [hand.start for hand in HANDS], 1] = 0
    original = clips.clone()

    mixed, targets = mix_clips(clips, labels, torch.nn.Identity(), probability=1)
    trajectories, shapes = mixed[:, :, root, 0].mean(1), mixed[:, :, root + 1, 1].mean(1)
    torch.testing.assert_close(targets @ values, (trajectories + shapes) / 2)
    torch.testing.assert_close(targets.sum(1), torch.ones(200))
    swapped_fraction = ((trajectories - shapes).abs() > 1e-4).float().mean()
    spliced_fraction = (mixed[:, :, root, 0].std(1) > 1e-4).float().mean()
    assert 0.2 < swapped_fraction < 0.8
    assert 0.2 < spliced_fraction < 0.5
    torch.testing.assert_close(clips, original)
    torch.testing.assert_close(mix_clips(clips, labels, torch.nn.Identity(), probability=0), (clips, labels))


@pytest.mark.parametrize("stream", STREAMS)
def test_mixing_and_features_stay_on_input_device(stream):
    # Like a GPU, the meta device rejects operands on the CPU.
    clips, labels = torch.empty(4, 12, 27, 4, device="meta"), torch.eye(4, device="meta")
    config = NetworkConfig(dynamics=True, distances=True)
    features, targets = mix_clips(clips, labels, partial(compute_stream_features, stream=stream, config=config), 1)
    assert features.is_meta and targets.is_meta
