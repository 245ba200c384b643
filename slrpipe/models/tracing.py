"""Trace a checkpoint's torch networks to a graph template.

`python -m slrpipe.models.tracing` rewrites the bundled model's template, after a change to the network or its features.
"""

import logging
import warnings

import torch
from torch import Tensor, nn

from slrpipe.models.checkpoint import BUNDLED_CHECKPOINT, Checkpoint, read_checkpoint
from slrpipe.models.ensemble import StreamEnsemble
from slrpipe.models.features import compute_stream_features, sample_inference_views
from slrpipe.models.templates import CORRELATION_NAME, EMBEDDINGS_NAME, INPUT_NAME, get_template_path
from slrpipe.preprocessing.profiles import get_profile


class _TracedEnsemble(nn.ModuleDict):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(StreamEnsemble(checkpoint, "cpu").networks)  # type: ignore[arg-type]
        self.config = checkpoint.metadata.network

    def forward(self, joints: Tensor) -> tuple[Tensor, Tensor]:
        views = sample_inference_views(joints)  # (views, N, T, V, C)
        inputs = [compute_stream_features(views.flatten(0, 1), stream, self.config) for stream in self]  # type: ignore[arg-type]
        embeddings = [network.compute_embeddings(x) for network, x in zip(self.values(), inputs, strict=True)]  # type: ignore[operator]
        graphs = next(iter(self.values())).compute_correlation_graphs(inputs[0])  # type: ignore[operator]
        return torch.stack(embeddings, 1).unflatten(0, views.shape[:2]).mean(0), graphs


def trace_template(checkpoint: Checkpoint) -> bytes:
    """Return the ONNX template of the architecture of `checkpoint`. It takes about a minute."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that are absent
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _TracedEnsemble(checkpoint).eval(),
            (torch.zeros(3, *get_profile(checkpoint.metadata.profile).clip_shape),),
            input_names=[INPUT_NAME],
            output_names=[EMBEDDINGS_NAME, CORRELATION_NAME],
            dynamic_shapes=[{0: "clips"}],
            optimize=False,
            verbose=False,
        )
    assert program is not None
    graph, tensor_names = program.model.graph, checkpoint.get_tensors().keys()
    for name in list(graph.initializers):
        if (tensor_name := name.replace(".", "/", 1)) in tensor_names:  # before optimising, which folds constants
            value = graph.initializers.pop(name)
            value.name, value.const_value = tensor_name, None
            if value.uses():
                graph.inputs.append(value)
    program.optimize()
    for element in (graph, *graph, *graph.inputs, *graph.outputs, *graph.initializers.values()):
        element.metadata_props.clear()  # stack traces, with absolute paths
    model = program.model_proto
    del model.graph.value_info[:]
    return model.SerializeToString()


if __name__ == "__main__":
    bundled_checkpoint = read_checkpoint(BUNDLED_CHECKPOINT)
    get_template_path(bundled_checkpoint).write_bytes(trace_template(bundled_checkpoint))
