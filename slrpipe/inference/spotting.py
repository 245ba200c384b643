"""Find and rank the signs of one recording, or of many as a resumable job."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

from slrpipe.data.discovery import Paths, convert_to_paths, find_inputs
from slrpipe.data.sources import Clip, get_clip_path
from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source
from slrpipe.inference.export import RESULT_SUFFIXES, SIGN_COLUMNS, SIGN_SUFFIXES, write_sign_file, write_table
from slrpipe.inference.jobs import DirectoryJob, TableJob
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.recording_pool import map_recordings
from slrpipe.inference.recording_signs import detect_signs, rank_annotated_signs
from slrpipe.inference.results import RecordingResult, Sign, Summary
from slrpipe.inference.vocabulary import require_known_glosses
from slrpipe.parallel.options import ExecutionOptions
lazy from slrpipe.inference.span_ranking import read_annotations


@dataclass(frozen=True)
class SignFilter:
    gloss: str | None  # the required top-1 gloss
    signer: int | None

    @classmethod
    def create(cls, recognizer: Recognizer, find: str | None, signer: int | None) -> SignFilter:
        if signer is not None and signer < 1:
            raise SlrpipeError(f"signer must be at least 1, got {signer}")
        return cls(None if find is None else require_known_glosses([find], recognizer.glosses)[0], signer)

    def accepts(self, sign: Sign) -> bool:
        top_gloss = sign.predictions[0].gloss if sign.predictions else ""
        return self.gloss in (None, top_gloss) and self.signer in (None, sign.signer)

    def filter_result(self, result: RecordingResult) -> RecordingResult:
        return replace(result, signs=tuple(filter(self.accepts, result.signs)))


def spot(
    recording: Clip | Sequence[str | Path],
    recognizer: Recognizer | None = None,
    *,
    topk: int = 5,
    find: str | None = None,
    signer: int | None = None,
    segments: str | Path | None = None,
    tier: str | None = None,
    fps: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Iterator[Sign]:
    """Find and rank the signs of every person in a recording, or rank the spans of an ELAN tier.

    Args:
        recording: Any input of `Recognizer.recognize`, a directory, or a list of paths. `spot_all` can resume.
        recognizer: The default is `Recognizer()`.
        topk: The number of predictions for each sign.
        find: If set, yield only the signs whose top-1 gloss equals it.
        signer: If set, yield only this person's signs. With `segments`, it names the person who signs the tier.
        segments: An `.eaf` file of this one recording. Its spans are ranked, and no other sign is detected.
        tier: The tier of `segments` that holds the spans.
        fps: The frame rate of keypoint arrays and RGB frames (default 25). It overrides a pose file's own rate.
        workers: For a directory or a list, the number of worker processes. The default is as in `spot_all`.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        progress: Show a progress bar on stderr.

    Yields:
        Each recording's signs, in order of `start`.

    Raises:
        InputError: A recording is unreadable or shows no person, which is raised after the signs of all the others.
            Or `find` is not in the vocabulary, or `segments` is unreadable or lacks `tier`.
    """
    recognizer, path = recognizer or Recognizer(), get_clip_path(recording)
    sign_filter, execution = SignFilter.create(recognizer, find, signer), ExecutionOptions(workers, scheduler, progress)
    is_path_list = (
        isinstance(recording, Sequence) and not path and bool(recording) and bool(get_clip_path(recording[0]))
    )
    if tier is not None and segments is None:
        raise SlrpipeError("`tier` (--tier) requires `segments` (--segments), the .eaf file that has it")
    if is_path_list or os.path.isdir(path) or (path and scheduler):
        if segments is not None:
            raise SlrpipeError("`segments` (--segments) takes one recording: no directory, list or `scheduler`")
        batches = _spot_recordings(recognizer, topk, fps, execution, find_inputs(cast(Paths, recording)).paths)
        yield from filter(sign_filter.accepts, _flatten_results(chain.from_iterable(batches)))
        return
    clip = cast(Clip, recording)
    if segments is None:
        signs = detect_signs(recognizer, clip, topk=topk, fps=fps, progress=progress)
    else:
        annotations = read_annotations(segments, tier, path)
        signs = rank_annotated_signs(
            recognizer, clip, annotations, topk=topk, signer=signer, fps=fps, progress=progress
        )
    with prefix_errors_with_source(path or "the recording"):
        yield from (replace(sign, path=path) for sign in signs if sign_filter.accepts(sign))


def spot_all(
    paths: Paths,
    out: str | Path | None,
    recognizer: Recognizer | None = None,
    *,
    format: str | None = None,
    topk: int = 5,
    find: str | None = None,
    signer: int | None = None,
    fps: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    on_result: Callable[[RecordingResult], object] = lambda _: None,
) -> Summary:
    """Find the signs of many recordings, in worker processes. The same call resumes an interrupted run.

    Args:
        paths: Videos, pose files, and directories of them.
        out: A `.csv` or `.jsonl` table; a directory, for one file per recording; or None to write nothing.
        recognizer: The default is `Recognizer()`.
        format: If set, `out` is a directory of such files: `eaf`, `vtt`, `srt`, `csv` or `jsonl`. It defaults to `eaf`
            if `out` has no suffix.
        topk: The number of predictions for each sign.
        find: If set, keep only the signs whose top-1 gloss equals it.
        signer: If set, keep only this person's signs.
        fps: The frame rate of every pose file, in place of its own or the default of 25.
        workers: The number of worker processes. The default is one for each core, or two for each GPU.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        progress: Show a progress bar on stderr.
        on_result: Called with each recording's result. Those reused from an earlier run come first, and are omitted if
            `out` is a directory.

    Returns:
        The counts of the run, and the error of each recording that failed.

    Raises:
        SlrpipeError: `paths` holds no input, or writing `out` would lose data, or another run is writing to it.
    """
    recognizer, roots = recognizer or Recognizer(), convert_to_paths(paths)
    inputs, sign_filter = find_inputs(roots), SignFilter.create(recognizer, find, signer)
    output_path = None if out is None else Path(out)
    spot_recordings = partial(_spot_recordings, recognizer, topk, fps, ExecutionOptions(workers, scheduler, progress))
    settings = partial(recognizer.hash_settings, "spot", topk, fps)

    def write_rows(path: Path, results: Iterable[RecordingResult]) -> None:
        rows = (row for result in results for row in sign_filter.filter_result(result).list_rows())
        write_table(path, rows, min(topk, len(recognizer.glosses)), SIGN_COLUMNS)

    def compute_signs(pending: list[str]) -> Iterator[Sequence[Sign] | InputError]:
        for result in map(sign_filter.filter_result, chain.from_iterable(spot_recordings(pending))):
            if not result.error:
                on_result(result)
            yield result.to_error() or result.signs

    if (suffix := _get_file_suffix(output_path, format)) and output_path:
        job = DirectoryJob(
            output_path,
            suffix,
            "signs",
            settings(sign_filter.gloss, signer),
            compute_signs,
            write_sign_file,
            allows_edits=True,
        )
        return job.run(roots, inputs, lambda path, error: on_result(RecordingResult.from_outcome(path, error)))
    # The journal holds every sign, so another `find` or `signer` reads no recording again.
    table_job = TableJob("spot", settings, spot_recordings, RecordingResult.from_json, write_rows)
    return table_job.run(inputs, output_path, lambda result: on_result(sign_filter.filter_result(result)))


def _get_file_suffix(output_path: Path | None, format: str | None) -> str | None:
    """Return the suffix of each recording's file if `output_path` is a directory, or None if it is a table."""
    if format is not None:
        if output_path is None or f".{format}" not in SIGN_SUFFIXES:
            formats = ", ".join(suffix[1:] for suffix in SIGN_SUFFIXES)
            raise SlrpipeError(
                f"`format` (--format) requires a directory as `out`, and one of {formats}, got {format!r}"
            )
        return f".{format}"
    if output_path is None or output_path.suffix.lower() in RESULT_SUFFIXES:
        return None
    if output_path.suffix and not output_path.is_dir():
        raise SlrpipeError(
            f"{output_path}: for several recordings, name a .csv or .jsonl table, "
            "or a directory for one file each, of the type that `format` (--format) names"
        )
    return ".eaf"


def _spot_recordings(
    recognizer: Recognizer, topk: int, fps: float | None, execution: ExecutionOptions, paths: Sequence[str]
) -> Iterator[list[RecordingResult]]:
    for batch in map_recordings(recognizer, partial(_list_signs, topk=topk, fps=fps), paths, execution):
        yield [RecordingResult.from_outcome(path, outcome) for path, outcome in batch]


def _list_signs(recognizer: Recognizer, path: Path, *, topk: int, fps: float | None) -> list[Sign]:
    """This is a worker's task."""
    return list(detect_signs(recognizer, path, topk=topk, fps=fps))


def _flatten_results(results: Iterable[RecordingResult]) -> Iterator[Sign]:
    """Yield every sign, and then raise the first error."""
    failures = []
    for result in results:
        failures += [result] if result.error else []
        yield from result.signs
    if failures and (error := failures[0].to_error()):
        others = f" ({len(failures) - 1:,} more recordings failed)" if len(failures) > 1 else ""
        raise InputError(f"{failures[0].path}: {error}{others}", error.code)
