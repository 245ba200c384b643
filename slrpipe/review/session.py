"""The state of a review: the rows, their decisions, and the undo history."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import msgspec

from slrpipe.data.glosses import normalize_gloss
from slrpipe.errors import InputError
from slrpipe.review.corrections import STATUSES, CorrectionsFile, Decision, Status
from slrpipe.review.identity import RowKey
from slrpipe.review.rows import ResultRow, Seconds, require_span
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

MAX_GLOSS_LENGTH = 200


class QueueOptions(msgspec.Struct, forbid_unknown_fields=True):
    """Which rows to review, and in which order."""

    order: Literal["file", "confidence"] = "file"
    gloss: str = ""  # matches the rows that have exactly this gloss, or else those whose gloss contains it
    signer: int | None = None
    status: Literal["pending", "reviewed", "accepted", "corrected", "not_a_sign"] | None = None


class DecisionRequest(msgspec.Struct, forbid_unknown_fields=True):
    gloss: str | None  # None is "not a sign"
    span: tuple[Seconds, Seconds] | None = None  # None keeps the result's own


class ReviewSession:
    """Rows are addressed by their index in the results file. It is not thread-safe."""

    def __init__(
        self, rows: Sequence[ResultRow], keys: Sequence[RowKey], corrections: CorrectionsFile, fps: float | None
    ) -> None:
        self.rows, self.keys, self.corrections, self.fps = rows, keys, corrections, fps
        indices = {key: index for index, key in enumerate(keys)} if corrections.decisions else {}
        self.decisions = {indices[key]: decision for key, decision in corrections.decisions.items() if key in indices}
        # Each entry is a row's index and its previous decision. Those of earlier sessions can be undone too.
        self._history: list[tuple[int, Decision | None]] = [(index, None) for index in self.decisions]
        self._status_counts = Counter(decision.status for decision in self.decisions.values())
        self._revision = 0
        if other_count := len(corrections.decisions) - len(self.decisions):
            logger.warning("%s: %d of its decisions match no row, and are kept", corrections.path, other_count)

    def get_progress(self) -> dict[str, Any]:
        """Return the counts, and a revision number by which a page detects another page's decisions."""
        counts = {status: self._status_counts[status] for status in STATUSES}
        return {"total": len(self.rows), "counts": counts, "revision": self._revision, "undoable": bool(self._history)}

    def list_row_glosses(self) -> list[str]:
        """Return each row's decided gloss, or else its top prediction."""
        glosses = [row.top_gloss for row in self.rows]
        for index, decision in self.decisions.items():
            glosses[index] = decision.gloss
        return glosses

    def select_rows(self, options: QueueOptions) -> list[int]:
        """Return the indices of the rows that match `options`, in its order."""
        indices = list(range(len(self.rows)))
        if query := normalize_gloss(options.gloss):
            glosses = list(map(cache(normalize_gloss), self.list_row_glosses()))
            is_exact = query in glosses
            indices = [index for index in indices if (query == glosses[index] if is_exact else query in glosses[index])]
        if options.signer:
            indices = [index for index in indices if self.rows[index].signer == options.signer]
        if options.status:
            statuses = STATUSES if options.status == "reviewed" else (options.status,)
            indices = [index for index in indices if self._get_status(index) in statuses]
        if options.order == "confidence":
            indices.sort(key=lambda index: self.rows[index].confidence)
        return indices

    def decide(self, index: int, request: DecisionRequest) -> None:
        """Store a decision on disk.

        Raises:
            InputError: The gloss or the span is invalid.
            SlrpipeError: The corrections file could not be written.
        """
        row, gloss = self.rows[index], "" if request.gloss is None else _clean_gloss(request.gloss)
        start, end = (round(time, 3) for time in request.span) if request.span else (row.start, row.end)
        require_span(start, end)
        if gloss and start is not None and start == end:
            raise InputError(f"the span at {start:g} s is empty: move its start or its end", "invalid_input")
        is_top_gloss = normalize_gloss(gloss) == normalize_gloss(row.top_gloss)
        status: Status = "not_a_sign" if not gloss else "accepted" if is_top_gloss else "corrected"
        previous_decision = self.decisions.get(index)
        self._set_decision(index, Decision(status, gloss, start, end, row.signer, self.fps, row.top_gloss))
        self._history.append((index, previous_decision))

    def undo(self) -> int:
        """Revert the last decision, and return its row's index. Raise `InputError` if there is none."""
        if not self._history:
            raise InputError("there is no decision to undo", "invalid_input")
        self._set_decision(*self._history[-1])
        return self._history.pop()[0]

    def _get_status(self, index: int) -> str:
        return decision.status if (decision := self.decisions.get(index)) else "pending"

    def _set_decision(self, index: int, decision: Decision | None) -> None:
        self.corrections.set_decision(self.keys[index], decision)
        if previous_decision := self.decisions.pop(index, None):
            self._status_counts[previous_decision.status] -= 1
        if decision:
            self.decisions[index] = decision
            self._status_counts[decision.status] += 1
        self._revision += 1


def _clean_gloss(text: str) -> str:
    """Normalise the white space. The case is kept, since ID glosses such as `HAUS1A` are upper case."""
    gloss = unicodedata.normalize("NFC", " ".join(text.split()))
    if not 0 < len(gloss) <= MAX_GLOSS_LENGTH or any(unicodedata.category(character) == "Cc" for character in gloss):
        raise InputError(
            f"expected a gloss of 1 to {MAX_GLOSS_LENGTH} characters, with no control character", "invalid_input"
        )
    return gloss
