"""Convert a checkpoint of the `slrpipe` profile to the profile and network of final.toml, for fine-tuning.

python checkpoints/add_phalanges.py INPUT.safetensors OUTPUT.safetensors

The new input channels get zero weights. The least used detectors are pruned, so that the file stays under 25 MB.
"""

import sys
from pathlib import Path

import numpy as np

from slrpipe.models.checkpoint import Checkpoint, Weights, read_checkpoint
from slrpipe.models.features import BASE_CHANNEL_COUNTS, PHALANX_FEATURE_COUNT
from slrpipe.preprocessing.skeleton import V
from slrpipe.training.hand_depth import JOINT_COUNT
from slrpipe.training.recipe import read_recipe

# The tensors whose last axis is (joints, input channels), with their joint count and the value of a new channel.
INPUT_TENSORS = {
    "input_norm.weight": (V, 1),
    "input_norm.bias": (V, 0),
    "input_norm.running_mean": (V, 0),
    "input_norm.running_var": (V, 1),
    "blocks.0.spatial.embed.0.weight": (1, 0),
    "blocks.0.spatial.skip.0.weight": (1, 0),
    "bypass.hand.0.weight": (JOINT_COUNT, 0),
    "bypass.from_joints.weight": (V, 0),
}
DETECTOR_TENSORS = "bypass.detectors.0.weight", "bypass.detectors.0.bias"
DETECTOR_OUTPUT_TENSOR = "bypass.output.1.weight"


def insert_channels(weights: Weights, channel_index: int) -> Weights:
    extended = dict(weights)
    for name, (joint_count, value) in INPUT_TENSORS.items():
        leading_shape = weights[name].shape[:-1]
        by_joint = weights[name].reshape(*leading_shape, joint_count, -1)
        inserted = np.insert(by_joint, [channel_index] * PHALANX_FEATURE_COUNT, value, -1)
        extended[name] = inserted.reshape(*leading_shape, -1)
    return extended


def prune_detectors(weights: Weights, detector_count: int) -> Weights:
    output_matrix = weights[DETECTOR_OUTPUT_TENSOR]
    indices = np.sort(np.argsort(-np.linalg.norm(output_matrix.astype(np.float32), axis=0))[:detector_count])
    pruned = {name: weights[name][indices] for name in DETECTOR_TENSORS}
    return weights | pruned | {DETECTOR_OUTPUT_TENSOR: output_matrix[:, indices]}


def convert_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    recipe = read_recipe(Path(__file__).with_name("final.toml"))
    streams = {
        stream: prune_detectors(insert_channels(weights, BASE_CHANNEL_COUNTS[stream]), recipe.network.detectors)
        for stream, weights in checkpoint.streams.items()
    }
    network = checkpoint.metadata.network
    network = network.model_copy(update={"detectors": min(network.detectors, recipe.network.detectors)})
    return Checkpoint(checkpoint.metadata.model_copy(update={"profile": recipe.profile, "network": network}), streams)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert_checkpoint(read_checkpoint(Path(sys.argv[1]))).save(Path(sys.argv[2]))
