"""Format results for the terminal. Results go to stdout, and log messages to stderr."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from json import dumps
from typing import Any

from slrpipe.inference.results import Match, Prediction, Ranking, RecordingResult, Result, Sign
from slrpipe.utils.logs import escape_control_characters, get_logger
from slrpipe.utils.progress import suspend_progress_bars
lazy from slrpipe.evaluation.comparison import Comparison
lazy from slrpipe.evaluation.report import Evaluation, SubsetAccuracy
lazy from slrpipe.training.few_shot import TeachingReport

logger = get_logger(__name__)

MAX_LISTED_GLOSS_COUNT = 12


def log_failure(path: str, message: str) -> None:
    logger.error("%s: %s", path, message)


def print_result(result: Result, *, json: bool, show_ranking: bool = True) -> None:
    if result.error:
        log_failure(result.path, result.error)
    if json:
        _print_lines(result.to_json())
    elif show_ranking and not result.error:
        width = max(len(prediction.gloss) for prediction in result.predictions)
        rows = [
            f"{rank:>3}. {prediction.gloss:<{width}} {prediction.score:6.1%}{_format_synonyms(prediction)}"
            for rank, prediction in enumerate(result.predictions, 1)
        ]
        _print_lines(result.path + _format_confidence(result), *rows)


def print_sign(sign: Sign, *, json: bool) -> None:
    _print_lines(sign.to_json() if json else _format_sign(sign))


def print_recording_result(result: RecordingResult, *, json: bool, show_signs: bool) -> None:
    if result.error:
        log_failure(result.path, result.error)
    if json:
        _print_lines(*(row.to_json() for row in result.list_rows()))
    elif show_signs and result.signs:
        _print_lines(result.path, *map(_format_sign, result.signs))


def print_matches(matches: Sequence[Match], *, json: bool) -> None:
    width = max((len(match.path) for match in matches), default=0)
    for match in matches:
        _print_lines(
            match.to_json() if json else f"{match.similarity:5.2f}  {match.path:<{width}}{_format_sign(match)}"
        )


def print_evaluation(evaluation: Evaluation, *, json: bool) -> None:
    if json:
        _print_lines(dumps(asdict(evaluation)))
    else:
        _print_lines(*_format_accuracy_table(evaluation), "", *_format_evaluation_details(evaluation))


def print_teaching_report(report: TeachingReport, *, json: bool) -> None:
    if json:
        _print_lines(dumps(asdict(report)))
        return
    accuracy = "needs a second clip of a sign"
    if report.leave_one_out is not None:
        accuracy = f"{report.leave_one_out:.1f}% of {report.left_out} clips"
    signer_accuracy = "needs a second signer of a sign"
    if report.leave_one_signer_out is not None:
        signer_accuracy = (
            f"{report.leave_one_signer_out:.1f}% of {report.signer_left_out} clips, {report.signers} signers"
        )
    collisions = [f"Signs that collide: {first} and {second}" for first, second in report.collisions]
    _print_lines(
        f"Taught {len(report.glosses)} signs from {report.clips} clips",
        f"Leave-one-out accuracy: {accuracy}",
        *([f"Leave-one-signer-out accuracy: {signer_accuracy}"] if report.signers else []),
        *(collisions or ["No signs collide"]),
    )


def print_info(info: dict[str, Any], *, only_glosses: bool, json: bool) -> None:
    if json or only_glosses:
        _print_lines(*([dumps(info)] if json else info["glosses"]))
        return
    fields = info | {
        "weights": f"{info['weights']:,}",
        "glosses": f"{len(info['glosses']):,}: {_abbreviate_glosses(info['glosses'])}",
        "network": [f"{name} {value}" for name, value in info["network"].items()],
        "stream_weights": [f"{name} {value}" for name, value in info["stream_weights"].items()] or "equal",
        "synonyms": f"{len(info['synonyms']):,} groups",
        "training_clips": "unknown" if info["training_clips"] is None else f"{info['training_clips']:,}",
        "cached_models": [path.removeprefix(info["cache"])[1:] for path in info["cached_models"]] or "none",
    }
    if info["profile"] != "paper":
        del fields["window"]
    for name, value in fields.items():
        _print_lines(f"{name.replace('_', ' '):<15}{', '.join(value) if isinstance(value, list) else value}")


def _format_accuracy_table(evaluation: Evaluation) -> list[str]:
    def format_metric(name: str) -> str:
        return "{:5.1f} ({:.1f} to {:.1f})".format(getattr(evaluation, name), *evaluation.intervals[name])

    rows = [
        (f"{evaluation.clips:,} clips", "top-1 (95% interval)", "top-5 (95% interval)"),
        ("per instance", format_metric("top1"), format_metric("top5")),
        ("per class", format_metric("per_class_top1"), format_metric("per_class_top5")),
    ]
    for stream, accuracy in evaluation.streams.items():
        rows.append((f"  {stream}", f"{accuracy['top1']:5.1f}", f"{accuracy['top5']:5.1f}"))
    return ["{:<16}{:<24}{}".format(*row) for row in rows]


def _format_evaluation_details(evaluation: Evaluation) -> Iterator[str]:
    yield from _format_training_overlap(evaluation)
    yield f"Calibration error: {evaluation.calibration_error:.3f}"
    if evaluation.confident_top1 is not None:
        yield f"Confident on {evaluation.confident_share:.1f}% of clips, {evaluation.confident_top1:.1f}% of them right"
    if evaluation.outside_vocabulary:
        percent = evaluation.outside_confident
        suffix = "" if percent is None else f"; {percent:.1f}% got a confident prediction"
        yield f"Excluded: {evaluation.outside_vocabulary:,} clips outside the vocabulary{suffix}"
    if failure_count := evaluation.clips - (evaluation.usable.clips if evaluation.usable else 0):
        yield f"Counted as wrong: {failure_count:,} clips without a prediction"
        if evaluation.usable:
            yield f"Present and usable: {_format_subset_accuracy(evaluation.usable)}"
    if evaluation.unknown_glosses:
        glosses = _abbreviate_glosses(evaluation.unknown_glosses)
        yield f"Counted as wrong: the clips of glosses that the model lacks: {glosses}"
    if evaluation.confusions:
        yield "Most confused:"
        yield from (f"{count:>5}  {gloss} predicted as {other}" for gloss, other, count in evaluation.confusions)
    if evaluation.signers:
        width = max(map(len, ["Signer", *evaluation.signers]))
        yield from ("", f"{'Signer':<{width}}  clips  top-1  top-5")
        for signer_id, accuracy in evaluation.signers.items():
            yield f"{signer_id:<{width}}{accuracy.clips:7,}{accuracy.top1:7.1f}{accuracy.top5:7.1f}"
    if evaluation.comparison:
        yield from ("", *_format_comparison(evaluation.comparison))


def _format_training_overlap(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.trained_on is None:
        yield "Trained on: unknown, since the checkpoint does not record all of its training clips"
        return
    qualifier = "" if evaluation.trained_on_complete else "at least "
    yield f"Trained on: {qualifier}{evaluation.trained_on:,} of these {evaluation.clips:,} clips"
    if evaluation.trained_on and evaluation.not_trained_on:
        yield f"The rest: {_format_subset_accuracy(evaluation.not_trained_on)}"


def _format_subset_accuracy(accuracy: SubsetAccuracy) -> str:
    return f"{accuracy.clips:,} clips, top-1 {accuracy.top1:.1f}, top-5 {accuracy.top5:.1f}"


def _format_comparison(comparison: Comparison) -> Iterator[str]:
    low, high = comparison.interval
    yield f"Compared with {comparison.checkpoint}, on {comparison.clips:,} clips among {comparison.glosses:,} glosses:"
    yield f"  top-1 {comparison.top1:.1f} against its {comparison.other_top1:.1f}"
    yield f"  difference {comparison.difference:+.1f} (paired 95% interval {low:+.1f} to {high:+.1f})"
    yield f"  only this checkpoint is right on {comparison.wins:,} clips, and only the other on {comparison.losses:,}"
    if comparison.other_trained_on:
        yield f"  the other was trained on {comparison.other_trained_on:,} of these clips"


def _format_sign(sign: Sign) -> str:
    ranking = ", ".join(
        f"{prediction.gloss} {prediction.score:.0%}{_format_synonyms(prediction)}" for prediction in sign.predictions
    )
    annotation = f"[{sign.annotation}]  " if sign.annotation else ""
    details = f"{ranking}{_format_confidence(sign)}" if ranking else "no predictions"
    return f"{sign.start:8.2f} to {sign.end:7.2f} s  signer {sign.signer}  {annotation}{details}"


def _format_synonyms(prediction: Prediction) -> str:
    return f" (also: {', '.join(prediction.synonyms)})" if prediction.synonyms else ""


def _format_confidence(ranking: Ranking) -> str:
    return "  (not confident)" if ranking.confident is False else ""


def _abbreviate_glosses(glosses: list[str]) -> str:
    return ", ".join(glosses[:MAX_LISTED_GLOSS_COUNT]) + (", ..." if len(glosses) > MAX_LISTED_GLOSS_COUNT else "")


def _print_lines(*lines: str) -> None:
    with suspend_progress_bars():
        print("".join(f"{escape_control_characters(line)}\n" for line in lines), end="", flush=True)
