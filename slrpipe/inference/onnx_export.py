"""Write a checkpoint as one ONNX file, from normalised joints to fused scores."""

import json
from pathlib import Path

import numpy as np
import onnx

from slrpipe.errors import SlrpipeError
from slrpipe.inference.vocabulary import Vocabulary, select_class_indices
from slrpipe.models.checkpoint import Checkpoint, get_checkpoint_path, read_checkpoint
from slrpipe.models.classifier import Classifier
from slrpipe.models.fusion import SimilarGlossSmoothing
from slrpipe.models.templates import EMBEDDINGS_NAME, bind_weights, get_template_path
from slrpipe.utils.accelerators import require_torch
from slrpipe.utils.files import create_atomically, require_suffix
from slrpipe.version import VERSION
lazy from slrpipe.models.tracing import trace_template

SCORES_NAME = "scores"
# In ONNX's text syntax. Streams are the batch axis of the classifier's product: `logits` is (streams, N, glosses).
CLASSIFIER_NODES = """
    by_stream = Transpose <perm = [1, 0, 2]> (embeddings)
    products = MatMul (by_stream, classifier_weights)
    logits = Add (products, classifier_biases)
"""
FUSION_NODES = {
    "scores": """
        stream_scores = Softmax (logits)
        fused = Einsum <equation = "sng,s->ng"> (stream_scores, stream_weights)
    """,
    "logits": """
        mean_logits = Einsum <equation = "sng,s->ng"> (logits, stream_weights)
        fused = Softmax (mean_logits)
    """,
}
SMOOTHING_NODES = """
    source_scores = Gather <axis = 1> (fused, smoothing_sources)
    contributions = Mul (source_scores, smoothing_weights)
    scores = ReduceSum <keepdims = 0> (contributions, smoothing_axes)
"""


def export(out: str | Path, checkpoint: str | Path | None = None, *, vocabulary: Vocabulary | None = None) -> None:
    """Write a checkpoint as an ONNX graph from `joints` (N, 32, 27, C) to `scores` (N, glosses) and `embeddings`.

    Args:
        out: The `.onnx` file to create. Its metadata key `glosses` lists the columns of `scores`, as JSON.
        checkpoint: A `.safetensors` file. The default is the bundled model.
        vocabulary: Score only these glosses, as in `Recognizer`.

    Raises:
        SlrpipeError: `out` exists or has another suffix, or `checkpoint` is unreadable or has the paper profile, or
            its architecture is not the bundled model's and the extra `torch` is not installed.
    """
    require_suffix(Path(out), (".onnx",))
    contents = read_checkpoint(path := get_checkpoint_path(checkpoint))
    if contents.metadata.profile == "paper":
        raise SlrpipeError(f"{path}: the paper profile computes its streams outside the graph, and cannot be exported")
    class_indices = select_class_indices(contents.metadata.glosses, vocabulary)
    with create_atomically(Path(out)) as temporary_path:
        model = bind_weights(_load_template(contents), contents, EMBEDDINGS_NAME)
        _append_scoring(model, contents, class_indices)
        model.producer_name, model.producer_version = "slrpipe", VERSION
        temporary_path.write_bytes(model.SerializeToString())


def _load_template(checkpoint: Checkpoint) -> bytes:
    if (path := get_template_path(checkpoint)).exists():
        return path.read_bytes()
    require_torch("exporting a checkpoint whose architecture is not the bundled model's")
    return trace_template(checkpoint)


def _append_scoring(model: onnx.ModelProto, checkpoint: Checkpoint, class_indices: list[int]) -> None:
    metadata, classifier = checkpoint.metadata, Classifier(checkpoint)
    glosses = [metadata.glosses[index] for index in class_indices]
    smoothing = SimilarGlossSmoothing(metadata.lookalikes, glosses)(np.eye(len(glosses), dtype=np.float32)).T
    sources = np.argsort(-smoothing)[:, : np.count_nonzero(smoothing, axis=1).max()]  # (glosses, most sources)
    constants = {
        "classifier_weights": classifier.weights[:, class_indices].mT / metadata.temperature,
        "classifier_biases": classifier.biases[:, None, class_indices] / metadata.temperature,
        "stream_weights": np.divide(checkpoint.stream_weights, sum(checkpoint.stream_weights), dtype=np.float32),
        "smoothing_sources": sources,
        "smoothing_weights": np.take_along_axis(smoothing, sources, 1),
        "smoothing_axes": np.array([2]),
    }
    graph, nodes = model.graph, CLASSIFIER_NODES + FUSION_NODES[metadata.fusion] + SMOOTHING_NODES
    graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    graph.node.extend(onnx.parser.parse_node(line) for line in nodes.splitlines() if line.strip())
    graph.output.insert(
        0, onnx.helper.make_tensor_value_info(SCORES_NAME, onnx.TensorProto.FLOAT, ["clips", len(glosses)])
    )
    onnx.helper.set_model_props(model, {"glosses": json.dumps(glosses), "origin": metadata.origin})
