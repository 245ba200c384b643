"""Resumable jobs over many files: those that write one table, and those that write one file for each input."""

import errno
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slrpipe.data.discovery import Inputs
from slrpipe.errors import InputError, SlrpipeError, StorageError
from slrpipe.inference.reconciliation import reconcile_rows
from slrpipe.inference.results import RecordingResult, Result, Summary
from slrpipe.parallel.journal import Journal, compute_file_fingerprint, open_journal
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

FAILURE_FINGERPRINT = ""  # matches no file, so every run retries a failed input
INVALID_PATH_ERRNOS = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EINVAL, errno.EILSEQ)


def open_table_journal(output_path: Path) -> AbstractContextManager[Journal]:
    return open_journal(output_path.with_name(f".{output_path.name}.slrpipe"), output_path)


@dataclass(frozen=True)
class TableJob[Outcome: (Result, RecordingResult)]:
    """Computes an outcome for each input, and writes all of them as one table."""

    table_name: str  # under which the journal records the table's checksum, so no other command replaces the table
    compute_settings: Callable[[], str]  # returns a string that changes whenever the outcomes might
    compute_outcomes: Callable[[list[str]], Iterable[list[Outcome]]]  # in batches, in the order of the paths
    parse_outcome: Callable[[str], Outcome]
    write_table: Callable[[Path, Iterator[Outcome]], None]

    def run(self, inputs: Inputs, output_path: Path | None, on_outcome: Callable[[Outcome], object]) -> Summary:
        """Process the inputs that the journal of `output_path` lacks. With None, process all and write nothing."""
        summary = Summary(skipped_count=inputs.skipped_count)

        def report_outcomes(outcomes: list[Outcome]) -> None:
            for outcome in outcomes:
                summary.add_outcome(outcome.path, outcome.error)
                on_outcome(outcome)

        if output_path is None:
            for outcomes in self.compute_outcomes(inputs.paths):
                report_outcomes(outcomes)
            return summary

        settings = self.compute_settings()
        with open_table_journal(output_path) as journal:
            journal.require_writable(output_path, self.table_name)
            unmatched = reconcile_rows(journal, inputs.paths, settings, output_path)
            retained_names = set(unmatched.retained_names)
            pending: dict[str, str] = {}
            for path in inputs.paths:
                fingerprint = compute_file_fingerprint(path, settings)  # before the read: the file may still be growing
                if (entry := journal.get_entry(path)) and entry.fingerprint == fingerprint:
                    summary.reused_count += 1
                    on_outcome(self.parse_outcome(entry.result))
                else:
                    pending[path] = fingerprint
            for outcomes in self.compute_outcomes(list(pending)):
                for outcome in outcomes:
                    fingerprint = FAILURE_FINGERPRINT if outcome.error else pending[outcome.path]
                    if not (outcome.error and outcome.path in retained_names):
                        journal.set_entry(outcome.path, fingerprint, outcome.to_json())
                        journal.set_identity(outcome.path, outcome.path)
                journal.commit()
                report_outcomes(outcomes)
            if output_path.exists() and not summary.completed_count + summary.reused_count:  # as with an unmounted disk
                raise SlrpipeError(f"{output_path}: left unchanged, since every input failed")
            entries = map(journal.get_entry, dict.fromkeys(inputs.paths + unmatched.retained_names))
            with journal.write_output(output_path, self.table_name) as temporary_path:
                self.write_table(temporary_path, (self.parse_outcome(entry.result) for entry in entries if entry))
                journal.delete_entries(unmatched.obsolete_names)
        if retained_names:
            message = "%s: kept the rows of inputs that are missing, such as %s (%d in total)"
            logger.warning(message, output_path, unmatched.retained_names[0], len(retained_names))
        return summary


class FileTask(NamedTuple):
    input_path: str
    output_name: str  # relative to the output directory
    fingerprint: str


@dataclass(frozen=True)
class DirectoryJob[Output]:
    """Writes the output of `ROOT/a/b.mp4` to `output_directory/a/b.mp4.SUFFIX`."""

    output_directory: Path
    suffix: str
    content_name: str  # what an output holds, for error messages
    settings: str  # changes whenever the outputs might
    compute_outputs: Callable[[list[str]], Iterable[Output | InputError]]  # in the order of the paths
    write_output: Callable[[Path, Output, str], None]  # takes the path to write, the output, and its input's path
    allows_edits: bool = False  # an output that the user has edited stays complete while its input is unchanged

    def run(self, roots: Sequence[Path], inputs: Inputs, on_error: Callable[[str, InputError], object]) -> Summary:
        """Process the inputs, which were found under `roots`, that have no current output."""
        summary = Summary(skipped_count=inputs.skipped_count)

        def report_error(input_path: str, error: InputError) -> None:
            summary.add_outcome(input_path, str(error))
            on_error(input_path, error)

        with open_journal(self.output_directory / ".slrpipe", self.output_directory) as journal:
            pending, input_by_name = [], dict[str, str]()
            directories = [root for root in roots if root.is_dir()]
            for path in inputs.paths:
                name = f"{_get_relative_path(Path(path), directories)}{self.suffix}"
                task = FileTask(path, name, compute_file_fingerprint(path, self.settings))
                try:
                    if (first_path := input_by_name.setdefault(name, path)) != path:
                        raise self._build_conflict_error(name, first_path)
                    if self._is_complete(journal, task):
                        summary.reused_count += 1
                    else:
                        pending.append(task)
                except InputError as error:
                    report_error(path, error)
            for task, output in zip(pending, self.compute_outputs([task.input_path for task in pending]), strict=True):
                if failure := self._store_output(journal, task, output):
                    report_error(task.input_path, failure)
                else:
                    summary.completed_count += 1
        return summary

    def _is_complete(self, journal: Journal, task: FileTask) -> bool:
        """Return whether the task's output is current. Raise `InputError` if the existing file must not be replaced."""
        output_path = self.output_directory / task.output_name
        if not os.path.lexists(output_path):
            return False
        entry = journal.get_entry(task.output_name)
        is_current = entry is not None and entry.fingerprint == task.fingerprint
        if not (is_current and self.allows_edits):
            journal.require_writable(output_path, task.output_name)
        if entry is None:
            return False
        recorded_path, identity = json.loads(entry.result), journal.get_identity(task.output_name)
        # Without an identity, as in a journal of slrpipe 0.4.0, only the fingerprint recognises a video that was moved.
        is_same_path = recorded_path == os.path.realpath(task.input_path)
        if not (identity.matches(task.input_path) if identity else is_current or is_same_path):
            raise self._build_conflict_error(task.output_name, recorded_path)
        return is_current

    def _store_output(self, journal: Journal, task: FileTask, output: Output | InputError) -> InputError | None:
        """Write and record an output, or return this input's error. An error such as a full disk stops the job."""
        output_path = self.output_directory / task.output_name
        try:
            if isinstance(output, InputError):
                raise output
            with journal.write_output(output_path, task.output_name) as temporary_path:
                self.write_output(temporary_path, output, task.input_path)
        except InputError as error:
            failure = error
        except StorageError as error:
            if error.errno not in INVALID_PATH_ERRNOS:
                raise
            failure = InputError(str(error), "output_conflict")
        else:
            journal.set_entry(task.output_name, task.fingerprint, json.dumps(os.path.realpath(task.input_path)))
            journal.set_identity(task.output_name, task.input_path)
            journal.commit()
            return None
        if os.path.isfile(output_path):
            return InputError(f"{failure}; {output_path} is left over from an earlier run", failure.code)
        return failure

    def _build_conflict_error(self, output_name: str, other_input_path: str) -> InputError:
        return InputError(
            f"{self.output_directory / output_name} holds the {self.content_name} of another video, "
            f"{other_input_path}: choose another `out`",
            "output_conflict",
        )


def _get_relative_path(path: Path, directories: Iterable[Path]) -> Path:
    """Return `path` relative to the first of `directories` that contains it, or else its name."""
    root = next((directory for directory in directories if directory in path.parents), path.parent)
    return path.relative_to(root)
