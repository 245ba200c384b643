"""The values that recognition returns, and their JSON form."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from slrpipe.errors import ErrorCode, InputError


@dataclass(frozen=True)
class Prediction:
    """One gloss of a ranking.

    Attributes:
        gloss: The name of the sign.
        score: The probability of this gloss, given that the sign is in the vocabulary.
        synonyms: The vocabulary's other names for the same sign, according to the checkpoint.
    """

    gloss: str
    score: float
    synonyms: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, by name, without `synonyms` if there are none."""
        fields: dict[str, Any] = {"gloss": self.gloss, "score": self.score}
        return fields | {"synonyms": list(self.synonyms)} if self.synonyms else fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Prediction:
        return cls(fields["gloss"], fields["score"], tuple(fields.get("synonyms", ())))


@dataclass(frozen=True, kw_only=True)
class Ranking:
    predictions: tuple[Prediction, ...] = ()
    confident: bool | None = None

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        return {"predictions": [prediction.to_dict() for prediction in self.predictions], "confident": self.confident}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        fields = fields | {"predictions": tuple(map(Prediction.from_dict, fields.get("predictions", ())))}
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class Result(Ranking):
    """The ranking of one input, or its error.

    Attributes:
        predictions: The best glosses, in descending order of score. Empty if there is an error.
        confident: Whether the top gloss meets the checkpoint's confidence conditions. None if it is uncalibrated.
        path: The input's path as it was given. Empty for an input in memory.
        error: The reason that the input has no ranking, or None.
        code: The [kind of error](commands.md#error-codes), or None.
        people: The number of people in view. Of several, the one whose hands move most was ranked.
    """

    path: str = ""
    error: str | None = None
    code: ErrorCode | None = None
    people: int = 1

    def to_dict(self) -> dict[str, Any]:
        """Return the row that `--json` prints."""
        if self.error:
            return {"path": self.path, "error": self.error, "code": self.code}
        return {"path": self.path} | super().to_dict() | ({"people": self.people} if self.people > 1 else {})

    @classmethod
    def from_error(cls, error: InputError) -> Result:
        return cls(error=str(error), code=error.code)

    @classmethod
    def from_json(cls, text: str) -> Result:
        return cls.from_dict(json.loads(text))


@dataclass(frozen=True, kw_only=True)
class Sign(Ranking):
    """One sign within a recording.

    Attributes:
        predictions: The best glosses, in descending order of score.
        confident: Whether the top gloss meets the checkpoint's confidence conditions. None if it is uncalibrated.
        start: Seconds from the start of the recording to the start of the sign.
        end: Seconds from the start of the recording to the end of the sign.
        signer: The person, counted from 1: left to right among those in view at the start, then in order of arrival.
        path: The recording's path as it was given. Empty for a recording in memory. `==` ignores it.
        annotation: With `segments`, the value of the span's annotation, and otherwise None. `predictions` is empty if
            the span shows no raised hand.
    """

    start: float
    end: float
    signer: int = 1
    path: str = field(default="", compare=False)
    annotation: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the row that `--json` prints."""
        row = {"path": self.path, "signer": self.signer, "start": self.start, "end": self.end} | super().to_dict()
        return row if self.annotation is None else row | {"annotation": self.annotation}


@dataclass(frozen=True, kw_only=True)
class Match(Sign):
    """A part of a recording that resembles the example of `search`.

    Attributes:
        predictions: The best glosses, in descending order of score.
        confident: Whether the top gloss meets the checkpoint's confidence conditions. None if it is uncalibrated.
        start: Seconds from the start of the recording to the start of the match.
        end: Seconds from the start of the recording to the end of the match.
        signer: The person, counted as in `Sign`.
        path: The recording's path as it was given.
        annotation: Always None.
        similarity: The cosine similarity to the example, from -1 to 1, averaged over the streams.
    """

    similarity: float

    def to_dict(self) -> dict[str, Any]:
        """Return the row that `--json` prints."""
        return super().to_dict() | {"similarity": self.similarity}


@dataclass(frozen=True)
class RecordingResult:
    """The signs of one recording, or its error.

    Attributes:
        path: The recording's path as it was given.
        signs: Its signs, in order of `start`. Empty if there is an error.
        error: The reason that the recording could not be read, or None.
        code: The [kind of error](commands.md#error-codes), or None.
    """

    path: str
    signs: tuple[Sign, ...] = ()
    error: str | None = None
    code: ErrorCode | None = None

    @classmethod
    def from_outcome(cls, path: str, outcome: Sequence[Sign] | InputError) -> RecordingResult:
        if isinstance(outcome, InputError):
            return cls(path, error=str(outcome), code=outcome.code)
        return cls(path, tuple(replace(sign, path=path) for sign in outcome))

    def to_error(self) -> InputError | None:
        return InputError(self.error, self.code or "unreadable") if self.error else None

    def list_rows(self) -> Sequence[Sign | Result]:
        """Return the rows of a table: one for each sign, or one for the error."""
        return [Result(path=self.path, error=self.error, code=self.code)] if self.error else self.signs

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"signs": [sign.to_dict() for sign in self.signs]})

    @classmethod
    def from_json(cls, text: str) -> RecordingResult:
        fields = json.loads(text)
        signs = tuple(Sign.from_dict(row | {"path": fields["path"]}) for row in fields.get("signs", ()))
        return cls(**fields | {"signs": signs})


@dataclass(frozen=True)
class Verification:
    """Whether a clip shows a given sign.

    Attributes:
        gloss: The sign that was tested.
        accepted: Whether `score` reaches the threshold.
        score: The cosine similarity of the clip to the sign, from -1 to 1, averaged over the streams.
    """

    gloss: str
    accepted: bool
    score: float

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, by name."""
        return asdict(self)


@dataclass
class Summary:
    """The outcome of a job over many files. `str()` gives it as one line.

    Attributes:
        completed_count: Inputs that this run processed successfully.
        reused_count: Inputs whose output an earlier run had completed.
        skipped_count: Files of other types in the input directories.
        errors: The error message of each input that failed, by path.
    """

    completed_count: int = 0
    reused_count: int = 0
    skipped_count: int = 0
    errors: dict[str, str] = field(default_factory=dict)

    def add_outcome(self, path: str, error: str | None) -> None:
        if error:
            self.errors[path] = error
        else:
            self.completed_count += 1

    def __str__(self) -> str:
        counts = {
            "already done": self.reused_count,
            "failed": len(self.errors),
            "other files skipped": self.skipped_count,
        }
        parts = (f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        return ", ".join([f"{self.completed_count:,} done", *parts])
