"""Match the rows in the journal of a table to the inputs of a new run, so that replacing the table loses no row."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from slrpipe.errors import SlrpipeError
from slrpipe.parallel.journal import InputIdentity, Journal, JournalEntry


@dataclass
class UnmatchedRows:
    retained_names: list[str] = field(default_factory=list)  # rows whose inputs are missing, which stay in the table
    obsolete_names: list[str] = field(default_factory=list)  # entries to delete when the table is written


def reconcile_rows(journal: Journal, paths: list[str], settings: str, output_path: Path) -> UnmatchedRows:
    """Store each entry under the name that `paths` gives its input, and return the entries that remain.

    Afterwards, an entry that is named in `paths` belongs to that file.

    Raises:
        SlrpipeError: The table exists, and has a row that can be neither updated nor retained. No entry is changed.
    """
    has_table, listed_paths = output_path.exists(), set(paths)
    names = journal.list_names()
    path_by_spelling = {os.path.normpath(path): path for path in paths} if names else {}
    path_by_real_path = {os.path.realpath(path): path for path in paths} if names else {}
    unmatched = UnmatchedRows()
    updated_entries: dict[str, JournalEntry] = {}
    vacated_names = []
    for name in names:
        entry = journal.get_entry(name)
        assert entry
        stored_identity = journal.get_identity(name)
        identity = stored_identity or _infer_identity(name, entry)
        real_path = identity.real_path if identity else os.path.realpath(name)
        namesake = name if name in listed_paths else path_by_spelling.get(os.path.normpath(name))
        path = namesake if namesake and identity and identity.matches(namesake) else None
        path = path or (path_by_real_path.get(real_path) if identity else None)
        if path and os.path.exists(path):
            if path != name or not stored_identity or real_path != os.path.realpath(path):
                row = json.dumps(json.loads(entry.result) | {"path": path})
                updated_entries[path] = entry._replace(result=row)
                vacated_names.append(name)
        elif not has_table or _has_no_input_file(entry, identity):
            (vacated_names if name in listed_paths else unmatched.obsolete_names).append(name)
        elif not identity and os.path.exists(name) and real_path in path_by_real_path:
            reason = "was modified or is a file in another directory"
            raise _build_rejection(output_path, name, f"{reason}: choose another `out`")
        elif os.path.exists(real_path):
            raise SlrpipeError(
                f"{output_path}: it holds the rows of other inputs, such as {real_path}: "
                "add them, or choose another `out`"
            )
        elif namesake and not path and os.path.exists(namesake):
            raise _build_rejection(output_path, real_path, f"is not the file {namesake}: choose another `out`")
        elif entry.fingerprint and entry.get_settings() != settings:
            reason = "is missing, so it cannot be recomputed with this version, checkpoint and settings"
            raise _build_rejection(output_path, name, f"{reason}: restore it, or choose another `out`")
        else:
            unmatched.retained_names.append(name)
    journal.delete_entries(vacated_names)
    for path, entry in updated_entries.items():
        journal.set_entry(path, *entry)
        journal.set_identity(path, path)
    journal.commit()
    return unmatched


def _infer_identity(name: str, entry: JournalEntry) -> InputIdentity | None:
    """Identify the input of an entry of slrpipe 0.4.0, whose relative name may refer to another working directory.

    A row that failed has no fingerprint to compare, and no prediction to lose.
    """
    if os.path.isabs(name) or not entry.fingerprint or entry.is_current(name, entry.get_settings()):
        return InputIdentity(os.path.realpath(name), "")
    return None


def _has_no_input_file(entry: JournalEntry, identity: InputIdentity | None) -> bool:
    """Return whether the row only reports the error of a path that had no readable file, such as a mistyped one."""
    return not entry.fingerprint and not (identity and identity.digest)


def _build_rejection(output_path: Path, input_name: str, reason: str) -> SlrpipeError:
    return SlrpipeError(f"{output_path}: it holds the row of {input_name}, which {reason}")
