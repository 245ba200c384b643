"""The commands that read videos."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import slrpipe
from slrpipe.cli.options import Fps, InputPaths, Json, Scheduler, Signer, Topk, Workers, with_pose, with_recognizer
from slrpipe.utils.logs import get_logger
lazy from slrpipe.cli.printing import log_failure, print_matches, print_recording_result, print_result, print_sign

if TYPE_CHECKING:
    from slrpipe import PoseOptions, Recognizer, Sign, Summary

logger = get_logger(__name__)


@with_recognizer
def recognize(
    recognizer: "Recognizer",
    paths: InputPaths,
    topk: Topk = 5,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .csv or .jsonl table. Run again to resume.")
    ] = None,
    json: Json = False,
    fps: Fps = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Rank the glosses for clips of one sign each."""
    report = partial(print_result, json=json, show_ranking=out is None)
    summary = slrpipe.label(
        paths,
        out,
        recognizer,
        topk=topk,
        fps=fps,
        workers=workers,
        scheduler=scheduler,
        progress=True,
        on_result=report,
    )
    _report_summary(summary)


@with_pose
def extract(
    options: "PoseOptions",
    source: Annotated[Path, Argument(readable=False, help="A video, or a directory of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="The directory to write to. Run again to resume.")],
    format: Annotated[
        Literal["npz", "npy", "pose"], Option(help="slrpipe's, the DSTA-SLR authors', or pose-format's.")
    ] = "npz",
    authors_frame: Annotated[
        bool, Option("--authors-frame", help="Mirror and scale to 512 pixels, as the DSTA-SLR authors' data is.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each video's keypoints, for every frame."""
    summary = slrpipe.extract(
        source,
        out,
        format=format,
        pose=options,
        authors_frame=authors_frame,
        workers=workers,
        scheduler=scheduler,
        progress=True,
        on_error=log_failure,
    )
    _report_summary(summary)


@with_recognizer
def spot(
    recognizer: "Recognizer",
    paths: InputPaths,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="One recording: a new .eaf, .vtt, .srt, .csv or .jsonl file. Several: a .csv or .jsonl table, or a "
            "directory. Run again to resume.",
        ),
    ] = None,
    format: Annotated[
        Literal["eaf", "vtt", "srt", "csv", "jsonl"] | None,
        Option(help="Write one such file for each recording, in the directory --out. [default: eaf]"),
    ] = None,
    segments: Annotated[
        Path | None, Option(metavar="FILE", help="Rank the spans of this .eaf file. An .eaf --out is a copy of it.")
    ] = None,
    tier: Annotated[str | None, Option(metavar="NAME", help="The tier of --segments that holds the spans.")] = None,
    signer: Signer = None,
    find: Annotated[str | None, Option(metavar="GLOSS", help="List only the signs whose best gloss is this.")] = None,
    topk: Topk = 5,
    json: Json = False,
    fps: Fps = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find and rank the signs of every signer, with or without pauses. It is a first pass, for a person to correct."""
    options: dict[str, Any] = {"topk": topk, "find": find, "signer": signer, "fps": fps, "progress": True}
    options |= {"workers": workers, "scheduler": scheduler}
    is_job = len(paths) > 1 or paths[0].is_dir() or format
    if is_job and segments is None and tier is None:
        report = partial(print_recording_result, json=json, show_signs=out is None)
        _report_summary(slrpipe.spot_all(paths, out, recognizer, format=format, on_result=report, **options))
        return
    signs = slrpipe.spot(paths if is_job else paths[0], recognizer, segments=segments, tier=tier, **options)
    owner = f" of signer {signer}" if signer else ""
    signs = _print_signs(signs, json, f"{paths[0]}: no {'such sign' if find else 'signs'}{owner} found")
    if out:
        slrpipe.write_signs(signs, out, paths[0], segments=segments)
    else:
        deque(signs, 0)


@with_recognizer
def search(
    recognizer: "Recognizer",
    example: Annotated[Path, Argument(readable=False, help="A video or pose file of one sign.")],
    paths: InputPaths,
    topk: Annotated[int, Option(min=1, metavar="N", help="The number of matches.")] = 10,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .csv or .jsonl table or, for one recording, an .eaf file.")
    ] = None,
    signer: Signer = None,
    json: Json = False,
    fps: Fps = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find where an example's sign occurs in recordings, best match first. Later searches reuse their embeddings."""
    failed_paths = []

    def report_failure(path: str, message: str) -> None:
        failed_paths.append(path)
        log_failure(path, message)

    matches = slrpipe.search(
        example,
        paths,
        recognizer,
        topk=topk,
        out=out,
        signer=signer,
        fps=fps,
        workers=workers,
        scheduler=scheduler,
        progress=True,
        on_error=report_failure,
    )
    print_matches(matches, json=json)
    if not matches:
        logger.info("No signing found")
    if failed_paths:
        raise Exit(1)


@with_recognizer
def show(
    recognizer: "Recognizer",
    clip: Annotated[Path, Argument(help="A video or pose file.")],
    out: Annotated[Path, Option(metavar="FILE", help="Write a new .mp4, .gif, or .png strip.")],
    edges: Annotated[bool, Option("--edges", help="Add the strongest 5% of the graph correlation's edges.")] = False,
    anonymous: Annotated[bool, Option("--anonymous", help="Draw an avatar in place of the person.")] = False,
    topk: Topk = 5,
    fps: Fps = None,
) -> None:
    """Render the skeleton, the frames that recognition used, and the ranking."""
    print_result(
        slrpipe.show(clip, out, recognizer, edges=edges, anonymous=anonymous, topk=topk, fps=fps, progress=True),
        json=False,
    )


@with_recognizer
def live(
    recognizer: "Recognizer",
    source: Annotated[str, Option(metavar="INDEX|FILE", help="A camera, or a video to play in real time.")] = "0",
    topk: Topk = 5,
    json: Json = False,
) -> None:
    """Rank each sign from a camera soon after it ends, with or without pauses. Stop with Ctrl-C."""
    signs = slrpipe.live(int(source) if source.isdecimal() else source, recognizer, topk=topk, progress=True)
    deque(_print_signs(signs, json, f"{source}: no signs found"), 0)


def _print_signs(signs: Iterable["Sign"], json: bool, empty_message: str) -> Iterator["Sign"]:
    """Print each sign as it is yielded."""
    sign = None
    for sign in signs:
        print_sign(sign, json=json)
        yield sign
    if sign is None:
        logger.info("%s", empty_message)


def _report_summary(summary: "Summary") -> None:
    if summary.completed_count + len(summary.errors) != 1 or summary.reused_count or summary.skipped_count:
        logger.info("%s", summary)
    if summary.errors:
        raise Exit(1)
