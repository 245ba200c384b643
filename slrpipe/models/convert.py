"""Convert checkpoints of the DSTA-SLR release."""

from pathlib import Path

lazy import torch
lazy from torch import Tensor

from slrpipe.data.glosses import read_class_list
from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source, wrap_parse_errors
from slrpipe.models.checkpoint import Checkpoint, CheckpointMetadata, Weights
from slrpipe.models.config import STREAMS, NetworkConfig, Stream, wrap_validation_errors
from slrpipe.preprocessing.paper import WINDOW_FRAME_COUNT
from slrpipe.preprocessing.profiles import PaperProfile
from slrpipe.utils.accelerators import require_torch
from slrpipe.utils.files import create_atomically
lazy from slrpipe.models.ensemble import build_network, export_weights
lazy from slrpipe.utils.torch_load import read_state_dict

type StateDict = dict[str, Tensor]

# A block's modules, and the release's modules that differ from them only in the shape of a 1x1 convolution's weight.
EQUIVALENT_MODULES = {
    "spatial.correlation.0": "san.norm1",
    "spatial.correlation.1.query_key": "san.in_nets",
    "spatial.super_nodes.norm": "san.Edge_conv.norm1",
    "spatial.super_nodes.transform": "san.Edge_conv.transform",
    "spatial.mlp.0": "san.norm2",
    "spatial.mlp.1": "san.mlp.fc1",
    "spatial.mlp.3": "san.mlp.fc2",
    "spatial.norm": "san.bn",
    "gates.joints": "conv_sa",
    "gates.frames": "conv_ta",
    "gates.channels.0": "fc1c",
    "gates.channels.2": "fc2c",
}
BATCH_NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")
# The release's default, which its authors tuned on WLASL2000.
RELEASE_STREAM_WEIGHTS: dict[Stream, float] = {"joint": 1.7, "bone": 0.8, "joint_motion": 0.5, "bone_motion": 0.5}


def import_checkpoints(
    out: str | Path,
    glosses: str | Path,
    *,
    joint: str | Path | None = None,
    bone: str | Path | None = None,
    joint_motion: str | Path | None = None,
    bone_motion: str | Path | None = None,
    window: int = WINDOW_FRAME_COUNT,
) -> None:
    """Convert the DSTA-SLR release's `.pt` files, for any subset of the four streams, into one checkpoint.

    Args:
        out: The `.safetensors` file to create.
        glosses: A gloss list file, in the order of the networks' classes.
        joint: The joint stream's `.pt` file.
        bone: The bone stream's `.pt` file.
        joint_motion: The joint motion stream's `.pt` file.
        bone_motion: The bone motion stream's `.pt` file.
        window: The number of frames that the networks were trained on, up to 150. The release uses 100 for AUTSL.

    Raises:
        SlrpipeError: No stream is given, `window` is out of range, or `out` already exists.
        InputError: A file is unreadable, holds another network, or has another class count than `glosses`.
    """
    require_torch("importing checkpoints")
    source_paths = {
        stream: Path(path)
        for stream, path in zip(STREAMS, (joint, bone, joint_motion, bone_motion), strict=True)
        if path
    }
    if not source_paths:
        raise SlrpipeError(
            "set at least one of `joint`, `bone`, `joint_motion` (--joint-motion) and `bone_motion` (--bone-motion)"
        )
    with wrap_validation_errors():
        metadata = CheckpointMetadata(
            glosses=tuple(read_class_list(Path(glosses))),
            network=NetworkConfig(),
            profile="paper",
            window=window,
            estimator=PaperProfile.default_estimator,
            fusion="logits",
            stream_weights={stream: RELEASE_STREAM_WEIGHTS[stream] for stream in source_paths},
            origin=f"imported from {', '.join(path.name for path in source_paths.values())}",
        )
    with create_atomically(Path(out)) as temporary_path:
        streams = {}
        for stream, path in source_paths.items():
            with prefix_errors_with_source(path):
                streams[stream] = convert_state_dict(read_state_dict(path), metadata, stream)
        Checkpoint(metadata, streams).save(temporary_path)


def convert_state_dict(source_state: StateDict, metadata: CheckpointMetadata, stream: Stream) -> Weights:
    """Return the weights with which the network that `metadata` describes computes the release's logits."""
    network = build_network(metadata, stream)
    with wrap_parse_errors("a checkpoint of the released DSTA-SLR network"):
        if (class_count := len(source_state["fc.weight"])) != len(metadata.glosses):
            raise InputError(f"it has {class_count} classes, but `glosses` lists {len(metadata.glosses)}")
        converted_state = _rename_module(source_state, "fc", "classifier")
        converted_state |= _rename_module(source_state, "data_bn", "input_norm")
        for index in range(len(metadata.network.widths)):
            block_state = _convert_block(_rename_module(source_state, f"layers.{index}", ""))
            converted_state |= _rename_module(block_state, "", f"blocks.{index}")
        for name, tensor in network.state_dict().items():
            if not name.endswith("num_batches_tracked"):
                tensor.copy_(converted_state[name].reshape(tensor.shape))
            if not tensor.isfinite().all():
                raise InputError("its weights are not all finite numbers")
    return export_weights(network)


def _convert_block(source: StateDict) -> StateDict:
    converted: StateDict = {}
    for name, source_name in EQUIVALENT_MODULES.items():
        converted |= _rename_module(source, source_name, name)

    def merge_batch_norms(name: str, source_names: list[str], biases: list[Tensor]) -> None:
        """Concatenate batch norms, and fold the bias that precedes each into its running mean."""
        for key in BATCH_NORM_TENSORS:
            converted[f"{name}.{key}"] = torch.cat([source[f"{source_name}.{key}"] for source_name in source_names])
        converted[f"{name}.running_mean"] -= torch.cat(biases).flatten()

    nodes = source["san.Edge_conv.edge_features"]
    width = len(nodes)
    converted["spatial.super_nodes.nodes"] = nodes
    converted["spatial.super_nodes.beta"] = source["san.Edge_conv.alphas"] * source["san.edge_weight"] / width
    converted["spatial.correlation.1.alpha"] = source["san.alphas"]
    converted["spatial.graph"] = source["san.attention0s"]
    converted["spatial.embed.0.weight"] = source["san.Linear_weight"].T
    merge_batch_norms("spatial.embed.1", ["san.bn0"], [source["san.Linear_bias"]])
    if "san.down.0.weight" in source:
        converted["spatial.skip.0.weight"] = source["san.down.0.weight"]
        merge_batch_norms("spatial.skip.1", ["san.down.1"], [source["san.down.0.bias"]])
    for index, ptcn in enumerate(("tcn", "tcn2", "tcn3")):
        branches = [f"{ptcn}.branches.0", f"{ptcn}.branches.1"]
        for branch_index, branch in enumerate(branches):
            kernel = source[f"{branch}.conv.weight"].transpose(1, 2)  # (out, kernel_size, in, 1)
            converted[f"temporal.{index}.branches.{branch_index}.weight"] = kernel
        biases = [source[f"{branch}.conv.bias"] for branch in branches]
        merge_batch_norms(f"temporal.{index}.norm", [f"{branch}.bn" for branch in branches], biases)
    if "residual.bn.weight" in source:  # fold a depthwise convolution of multiplier 2 into the pointwise one after it
        depthwise, pointwise = (_rename_module(source, f"residual.pool.net.{index}", "") for index in (0, 1))
        matrix = pointwise["weight"].flatten(1)
        converted["skip.0.weight"] = (matrix * depthwise["weight"].flatten()).unflatten(1, (width, -1)).sum(2)
        merge_batch_norms("skip.1", ["residual.bn"], [matrix @ depthwise["bias"] + pointwise["bias"]])
    return converted


def _rename_module(state: StateDict, old_name: str, new_name: str) -> StateDict:
    """Return the tensors of module `old_name`, keyed under `new_name`. An empty name is the root module."""
    old_prefix, new_prefix = old_name and f"{old_name}.", new_name and f"{new_name}."
    return {
        new_prefix + key.removeprefix(old_prefix): tensor for key, tensor in state.items() if key.startswith(old_prefix)
    }
