"""Write results as tables, and the signs of a recording as ELAN annotations or subtitles."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from slrpipe.errors import SlrpipeError
from slrpipe.inference.results import Match, Ranking, Result, Sign
from slrpipe.utils.files import create_atomically, require_new_path, require_suffix
from slrpipe.utils.logs import escape_control_characters
from slrpipe.utils.tables import escape_formula, open_csv_writer
lazy from slrpipe.inference.elan_export import write_elan_file

RESULT_SUFFIXES = (".csv", ".jsonl")
SIGN_SUFFIXES = (".eaf", ".vtt", ".srt", *RESULT_SUFFIXES)
# The columns of a table that follow its ranking.
RESULT_COLUMNS = ("error", "code", "people", "synonyms")
SIGN_COLUMNS = ("path", "signer", "annotation", "error", "code", "synonyms")
MATCH_COLUMNS = ("path", "signer", "similarity", "synonyms")
# SubRip has no escapes, so the characters of its tags are replaced by their full-width forms.
SUBRIP_REPLACEMENTS = {ord(character): ord(character) + 0xFEE0 for character in "<>{}\\"}
CONFIDENT_CELLS = {True: "yes", False: "no", None: ""}


def write_signs(
    signs: Iterable[Sign], out: str | Path, video: str | Path | None = None, *, segments: str | Path | None = None
) -> None:
    """Write signs to a new file.

    Args:
        signs: The signs of `spot`, or the matches of `search`. They are not consumed until `out` has been checked.
        out: A new `.csv` or `.jsonl` file or, for one recording, `.eaf`, `.vtt` or `.srt`.
        video: The recording, which a new `.eaf` document links to. The default is the signs' `path`.
        segments: An `.eaf` file of the recording. If `out` is one too, it is a copy of this file with added tiers.

    Raises:
        SlrpipeError: `out` exists, has another suffix, cannot be written, or cannot hold several recordings.
    """
    output_path = Path(out)
    suffix = require_suffix(output_path, SIGN_SUFFIXES)
    require_new_path(output_path)
    signs = list(signs)  # outside the block, so that an I/O error of the iterator is not attributed to `out`
    recordings = {sign.path for sign in signs if sign.path}
    if suffix not in RESULT_SUFFIXES:
        require_one_recording(output_path, len(recordings))
    with create_atomically(output_path) as temporary_path:
        write_sign_file(temporary_path, signs, video or min(recordings, default=None), segments)


def require_one_recording(output_path: Path, recording_count: int) -> None:
    if recording_count > 1:
        raise SlrpipeError(
            f"{output_path}: this format holds one recording, got {recording_count:,}: name a .csv or .jsonl table"
        )


def write_sign_file(
    path: Path, signs: Sequence[Sign], video: str | Path | None, segments: str | Path | None = None
) -> None:
    """Write `signs` in the format of the suffix of `path`. Only a table keeps their order."""
    if (suffix := path.suffix.lower()) in RESULT_SUFFIXES:
        columns = MATCH_COLUMNS if any(isinstance(sign, Match) for sign in signs) else SIGN_COLUMNS
        write_table(path, signs, max([1, *(len(sign.predictions) for sign in signs)]), columns)
        return
    signs = sorted(signs, key=lambda sign: sign.start)
    if suffix == ".eaf":
        write_elan_file(path, signs, Path(video) if video else None, Path(segments) if segments else None)
    else:
        path.write_text(_format_subtitles(signs, is_webvtt=suffix == ".vtt"), "utf-8")


def write_table(path: Path, rows: Iterable[Ranking], topk: int, last_columns: Sequence[str]) -> None:
    """Write JSON lines or CSV, by the suffix of `path`. A row's cell is empty if it has no field of that name."""
    if path.suffix.lower() == ".jsonl":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"{row.to_json()}\n" for row in rows)
        return
    first_columns = ("start", "end") if "path" in last_columns else ("path",)
    with open_csv_writer(path) as write_row:
        write_row([*first_columns, *format_ranking_header(topk), *last_columns])
        for row in rows:
            cells = format_ranking_cells(row, topk)
            write_row([*_format_cells(row, first_columns), *cells, *_format_cells(row, last_columns)])


def _format_cells(row: Ranking, columns: Sequence[str]) -> list[object]:
    fields = row.to_dict()
    if row.predictions:
        fields["synonyms"] = "; ".join(row.predictions[0].synonyms)
        fields["people"] = row.people if isinstance(row, Result) else None
    return [escape_formula(value) if isinstance(value, str) else value for value in map(fields.get, columns)]


def format_ranking_header(topk: int) -> list[str]:
    alternatives = (f"{name}_{rank}" for rank in range(2, topk + 1) for name in ("gloss", "score"))
    return ["gloss", "score", "confident", *alternatives]


def format_ranking_cells(ranking: Ranking, topk: int) -> list[str]:
    cells = []
    for prediction in ranking.predictions:
        cells += [escape_formula(prediction.gloss), f"{prediction.score:.4f}"]
    cells += [""] * (2 * topk - len(cells))
    return [*cells[:2], CONFIDENT_CELLS[ranking.confident], *cells[2:]]


def _format_subtitles(signs: Sequence[Sign], *, is_webvtt: bool) -> str:
    cues = ["WEBVTT"] if is_webvtt else []
    has_several_signers = len({sign.signer for sign in signs}) > 1
    for cue_id, sign in enumerate((sign for sign in signs if sign.predictions), 1):
        gloss = escape_control_characters(sign.predictions[0].gloss)
        text = html.escape(gloss, quote=False) if is_webvtt else gloss.translate(SUBRIP_REPLACEMENTS)
        prefix = f"Signer {sign.signer}: " if has_several_signers else ""
        timing = f"{_format_timestamp(sign.start)} --> {_format_timestamp(sign.end)}"
        cues.append(f"{cue_id}\n{timing if is_webvtt else timing.replace('.', ',')}\n{prefix}{text}")
    return "".join(f"{cue}\n\n" for cue in cues)


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
