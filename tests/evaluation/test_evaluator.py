import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import slrpipe
from helpers.paths import STORED, TINY_CHECKPOINT
from helpers.sign_datasets import HAND_OFFSETS, write_sign_dataset
from slrpipe import Prediction, Result
from slrpipe.cli.printing import print_evaluation
from slrpipe.data.examples import Example
from slrpipe.data.sources import Source
from slrpipe.evaluation.predictions import UNRANKED, ClipPrediction, compute_ranks
from slrpipe.evaluation.report import SubsetAccuracy, compute_metrics
from slrpipe.models.checkpoint import Checkpoint, read_checkpoint, read_metadata
from slrpipe.models.classifier import WEIGHT_KEY

# The true gloss, the predicted gloss, its score, and the ranks by the fused scores and by the stream.
CLIPS = [
    ("a", "a", 0.95, [0, 0]),
    ("a", "a", 0.55, [0, 1]),
    ("b", "a", 0.85, [1, 1]),
    ("unknown", "b", 0.55, [UNRANKED] * 2),
    ("excluded", "b", 0.95, [UNRANKED] * 2),
]


def evaluate_clips(confident_flags=None, trained_on_flags=(None,) * 7):
    """Evaluate `CLIPS`, and two clips that failed."""
    rows = [
        (gloss, Result(predictions=(Prediction(predicted_gloss, score),), confident=confident), ranks)
        for (gloss, predicted_gloss, score, ranks), confident in zip(CLIPS, confident_flags or [None] * 5, strict=True)
    ]
    rows += [(gloss, Result(error="the file is empty"), [UNRANKED] * 2) for gloss in ("b", "excluded")]
    predictions = [
        ClipPrediction(Example(f"{gloss}.mp4", gloss, Source(Path())), result, ranks, gloss == "excluded", flag)
        for (gloss, result, ranks), flag in zip(rows, trained_on_flags, strict=True)
    ]
    fields = {"glosses": ("a", "b", "excluded"), "threshold": 0.5 if confident_flags else None}
    return compute_metrics(
        predictions, Checkpoint(read_metadata(TINY_CHECKPOINT).model_copy(update=fields), {"joint": {}})
    )


@pytest.fixture
def manifest(poses, tmp_path):
    rows = ["forget.mp4.npz,forget,=ann,", "=gone.mp4,book,007,1.5", "book.mp4.npz,book,007,", "book.mp4.npz,forget,,"]
    (tmp_path / "clips.csv").write_text("\n".join(["path,gloss,signer,start", *rows]))
    return tmp_path / "clips.csv"


def test_ranks_count_ties_nan_and_unknown_labels_as_incorrect():
    scores = np.array([[0.7, 0.2, 0.1], [0.4, 0.4, 0.2], [np.nan] * 3, [0.1, 0.2, 0.7]])[:, None]
    assert compute_ranks(scores, np.array([0, 0, 0, -1]))[:, 0].tolist() == [0, 1, 2, UNRANKED]


def test_failed_and_unknown_clips_are_incorrect_and_excluded_clips_are_omitted():
    evaluation = evaluate_clips()
    assert (evaluation.clips, evaluation.outside_vocabulary) == (5, 2)
    assert (evaluation.top1, evaluation.top5, evaluation.per_class_top1, evaluation.per_class_top5) == (
        40,
        60,
        33.33,
        50,
    )
    assert evaluation.streams == {"joint": {"top1": 20, "top5": 60}}
    assert evaluation.calibration_error == pytest.approx((0.05 + 0.85 + 0.1) / 4)
    assert evaluation.confusions == [("b", "a", 1), ("unknown", "b", 1)]
    assert (evaluation.unknown_glosses, evaluation.failures) == (["unknown"], {"b.mp4": "the file is empty"})


@pytest.mark.parametrize(
    ("is_confident", "expected"),
    [(None, (None, None, None)), ([True, False, True, False, True], (40, 50, 100)), ([False] * 5, (0, None, 0))],
)
def test_confidence_metrics_follow_flags(is_confident, expected):
    evaluation = evaluate_clips(is_confident)
    assert (evaluation.confident_share, evaluation.confident_top1, evaluation.outside_confident) == expected


def test_accuracy_is_also_given_without_training_clips(capsys):
    evaluation = evaluate_clips(trained_on_flags=[True, False, False, False, True, False, False])
    assert (evaluation.trained_on, evaluation.not_trained_on) == (1, SubsetAccuracy(4, 25, 50))
    print_evaluation(evaluation, json=False)
    assert "1 of these 5 clips\nThe rest: 4 clips, top-1 25.0, top-5 50.0" in capsys.readouterr().out


def test_table_has_a_row_for_every_clip_and_report_has_each_signer(manifest, poses, tiny_recognizer, tmp_path, capsys):
    evaluation = slrpipe.evaluate(manifest, tiny_recognizer, videos=poses, out=tmp_path / "out.csv", workers=1)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    expected = tiny_recognizer.recognize(poses / "book.mp4.npz").predictions
    forget_rank = [prediction.gloss for prediction in expected].index("forget") + 1
    columns = "path", "start", "signer_id", "label", "rank", "gloss", "trained_on", "error"
    assert [[row[column] for column in columns] for row in rows] == [
        ["forget.mp4.npz", "", "'=ann", "forget", "1", "forget", "", ""],
        ["'=gone.mp4", "1.5", "007", "book", "", "", "", "no such file"],
        ["book.mp4.npz", "", "007", "book", "1", "book", "", ""],
        ["book.mp4.npz", "", "", "forget", str(forget_rank), "book", "", ""],
    ]
    assert float(rows[2]["score_2"]) == pytest.approx(expected[1].score, abs=1e-3)
    assert evaluation.signers == {"007": SubsetAccuracy(2, 50, 50), "=ann": SubsetAccuracy(1, 100, 100)}
    assert (evaluation.top1, evaluation.usable, evaluation.trained_on) == (50, SubsetAccuracy(3, 66.67, 100), None)
    print_evaluation(evaluation, json=True)
    assert json.loads(capsys.readouterr().out)["signers"]["007"] == {"clips": 2, "top1": 50, "top5": 50}
    print_evaluation(evaluation, json=False)
    output = capsys.readouterr().out
    for line in ("Trained on: unknown", "usable: 3 clips, top-1 66.7, top-5 100.0", "007         2   50.0   50.0"):
        assert line in output


def test_compare_pairs_clips_among_common_glosses(manifest, poses, tiny_recognizer, tmp_path, capsys):
    base = read_checkpoint(TINY_CHECKPOINT)
    indices = [base.metadata.glosses.index(gloss) for gloss in ("forget", "book")]  # exchanged, and without `family`
    streams = {stream: weights | {WEIGHT_KEY: weights[WEIGHT_KEY][indices]} for stream, weights in base.streams.items()}
    metadata = base.metadata.model_copy(update={"glosses": ("book", "forget"), "lookalikes": {}})
    replace(base, metadata=metadata, streams=streams).save(path := tmp_path / "other.safetensors")
    evaluation = slrpipe.evaluate(manifest, tiny_recognizer, videos=poses, compare=path, workers=1)
    comparison = evaluation.comparison
    assert (comparison.glosses, comparison.clips, comparison.wins, comparison.losses) == (2, 4, 2, 1)
    assert (comparison.top1, comparison.other_top1, comparison.difference) == (50, 25, 25)
    print_evaluation(evaluation, json=False)
    assert "difference +25.0 (paired 95% interval -55.1 to +88.5)" in capsys.readouterr().out


def test_compare_uses_each_checkpoints_preprocessing(manifest, poses, tiny_recognizer):
    other = slrpipe.Recognizer(STORED / "checkpoint-4-paper.safetensors")
    comparison = slrpipe.evaluate(manifest, tiny_recognizer, videos=poses, compare=other, workers=1).comparison
    assert (comparison.top1, comparison.other_top1) == (
        50,
        slrpipe.evaluate(manifest, other, videos=poses, workers=1).top1,
    )


def test_compare_rejects_checkpoint_without_the_evaluated_glosses(manifest, tiny_recognizer):
    with pytest.raises(slrpipe.SlrpipeError, match="both checkpoints' vocabularies"):
        slrpipe.evaluate(manifest, tiny_recognizer, compare=slrpipe.Recognizer(TINY_CHECKPOINT, vocabulary=["family"]))


def test_evaluate_and_recognize_agree_on_confident(tmp_path):
    signs = write_sign_dataset(tmp_path, {"book": HAND_OFFSETS["middle"], "family": HAND_OFFSETS["middle"]}, 1)
    for vocabulary, expected in (("book", True), ("family", False)):  # each scores 1, as the only gloss
        recognizer = slrpipe.Recognizer(STORED / "checkpoint-5.safetensors", vocabulary=[vocabulary])
        evaluation = slrpipe.evaluate(signs, recognizer, workers=1)
        assert recognizer.recognize(signs / vocabulary / "0.npz").confident is expected
        assert evaluation.confident_share == evaluation.outside_confident == 100 * expected
