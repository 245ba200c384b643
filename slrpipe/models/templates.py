"""Graph templates: the torch network of one architecture, traced to ONNX with its weights as inputs.

A template has no weights, so a checkpoint of that architecture runs without torch, and contributes only numbers.
"""

import zlib
from pathlib import Path

import numpy as np
lazy import onnx

from slrpipe.models.checkpoint import Checkpoint
from slrpipe.preprocessing.profiles import get_profile

INPUT_NAME = "joints"
EMBEDDINGS_NAME = "embeddings"  # (N, streams, features)
CORRELATION_NAME = "correlation_graphs"  # (graphs, V, V), of the first stream
TEMPLATE_DIRECTORY = Path(__file__).with_name("graphs")


def get_template_path(checkpoint: Checkpoint) -> Path:
    """Return the path of the template for the architecture of `checkpoint`, which may not exist."""
    network = checkpoint.metadata.network.model_dump(exclude={"dropout", "cosine_scale"})
    architecture = (
        get_profile(checkpoint.metadata.profile).clip_shape,
        list(checkpoint.streams),
        sorted(network.items()),
    )
    return TEMPLATE_DIRECTORY / f"{zlib.crc32(ascii(architecture).encode()):08x}.onnx"


def bind_weights(template: bytes, checkpoint: Checkpoint, output_name: str) -> onnx.ModelProto:
    """Return the graph from `INPUT_NAME` to `output_name`, with the weights of `checkpoint` as constants."""
    model = onnx.load_model_from_string(template)
    for graph_input in model.graph.input[1:]:
        shape = tuple(dimension.dim_value for dimension in graph_input.type.tensor_type.shape.dim)
        tensor = checkpoint.get_tensor(graph_input.name, shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.astype(np.float32), graph_input.name))
    del model.graph.input[1:]
    return onnx.utils.Extractor(model).extract_model([INPUT_NAME], [output_name])
