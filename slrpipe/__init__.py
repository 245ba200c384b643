"""Isolated sign recognition: ordinary video in, ranked glosses out.

Exports are imported on first use, so `slrpipe --help` and the worker processes do not import torch.
"""

from slrpipe.errors import InputError, SlrpipeError
from slrpipe.version import VERSION as __version__
lazy from slrpipe.evaluation.comparison import Comparison
lazy from slrpipe.evaluation.evaluator import evaluate
lazy from slrpipe.evaluation.report import Evaluation, SubsetAccuracy
lazy from slrpipe.inference.capture import live
lazy from slrpipe.inference.example_search import search
lazy from slrpipe.inference.export import write_signs
lazy from slrpipe.inference.extraction import estimate_pose, extract
lazy from slrpipe.inference.labelling import label
lazy from slrpipe.inference.model_info import info
lazy from slrpipe.inference.onnx_export import export
lazy from slrpipe.inference.recognizer import Recognizer
lazy from slrpipe.inference.results import Match, Prediction, RecordingResult, Result, Sign, Summary, Verification
lazy from slrpipe.inference.spotting import spot, spot_all
lazy from slrpipe.inference.streaming import SignStream
lazy from slrpipe.models.convert import import_checkpoints
lazy from slrpipe.pose.io.files import read_pose
lazy from slrpipe.pose.options import PoseOptions
lazy from slrpipe.pose.wholebody import Pose
lazy from slrpipe.review.server import serve_review
lazy from slrpipe.training.few_shot import TeachingReport, teach
lazy from slrpipe.training.pipeline import train
lazy from slrpipe.visualization.render import show

__all__ = [
    "Comparison",
    "Evaluation",
    "InputError",
    "Match",
    "Pose",
    "PoseOptions",
    "Prediction",
    "Recognizer",
    "RecordingResult",
    "Result",
    "Sign",
    "SignStream",
    "SlrpipeError",
    "SubsetAccuracy",
    "Summary",
    "TeachingReport",
    "Verification",
    "__version__",
    "estimate_pose",
    "evaluate",
    "export",
    "extract",
    "import_checkpoints",
    "info",
    "label",
    "live",
    "read_pose",
    "search",
    "serve_review",
    "show",
    "spot",
    "spot_all",
    "teach",
    "train",
    "write_signs",
]
