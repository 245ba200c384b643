"""Recognise many files into one table, as a resumable job."""

from collections.abc import Callable
from pathlib import Path

from slrpipe.data.discovery import Paths, find_inputs
from slrpipe.inference.export import RESULT_COLUMNS, RESULT_SUFFIXES, write_table
from slrpipe.inference.jobs import TableJob
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Result, Summary
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.utils.files import require_suffix


def label(
    paths: Paths,
    out: str | Path | None,
    recognizer: Recognizer | None = None,
    *,
    topk: int = 5,
    fps: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    on_result: Callable[[Result], object] = lambda _: None,
) -> Summary:
    """Recognise many files, and write one row for each. The same call resumes an interrupted run.

    The row of an input that has since been deleted or unmounted stays in the table.

    Args:
        paths: Videos, pose files, and directories of them.
        out: The `.csv` or `.jsonl` table to write, or None to write nothing.
        recognizer: The default is `Recognizer()`.
        topk: The number of predictions in each row.
        fps: The frame rate of every pose file, in place of its own or the default of 25.
        workers: The number of worker processes. The default is one for each core, or two for each GPU.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        progress: Show a progress bar on stderr.
        on_result: Called with each `Result`, starting with those reused from an earlier run.

    Returns:
        The counts of the run, and the error of each input that failed.

    Raises:
        SlrpipeError: `paths` holds no input, or writing `out` would lose data, or another run is writing to it.
    """
    recognizer, inputs = recognizer or Recognizer(), find_inputs(paths)
    execution = ExecutionOptions(workers, scheduler, progress)
    if output_path := None if out is None else Path(out):
        require_suffix(output_path, RESULT_SUFFIXES)
    job = TableJob(
        table_name="",
        compute_settings=lambda: recognizer.hash_settings(topk, fps),
        compute_outcomes=lambda pending: recognizer.recognize_in_batches(pending, topk, fps, execution),
        parse_outcome=Result.from_json,
        write_table=lambda path, rows: write_table(path, rows, min(topk, len(recognizer.glosses)), RESULT_COLUMNS),
    )
    return job.run(inputs, output_path, on_result)
