"""Parse the values of annotation files, in which a number may be written as `1`, `1.0` or `"1"`."""

import json
import math
import re
import reprlib
import unicodedata
from collections import Counter
from contextlib import suppress
from typing import Any

from slrpipe.errors import InputError

INTEGER_PATTERN = re.compile(r"\d{1,15}(?:[.,]0{1,2})?|\d(?:[.,]\d{1,15})?[eE]\+0\d")  # not `1,000`
_SECONDS_UNIT = r"(?: ?(?:s|secs?|seconds?)\.?)?"
CLOCK_PATTERN = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
DECIMAL_PATTERN = re.compile(rf"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{{1,2}})?){_SECONDS_UNIT}")
GROUPED_PATTERN = re.compile(
    rf"([1-9]\d?)(?:,(\d{{3}}\.\d+)|\.(\d{{3}},\d+)|[ '\u2019](\d{{3}}(?:[.,]\d+)?)){_SECONDS_UNIT}"
)


def parse_json(data: str | bytes) -> Any:
    """Like `json.loads`, but raise `InputError` for a duplicate key, whose first value would be lost."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            [(key, count)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"the key {reprlib.repr(key)} occurs {count} times in one object")
        return mapping

    return json.loads(data, object_pairs_hook=build_object)


def parse_number(value: object, name: str) -> float:
    """Return a finite number, or raise an `InputError` that names the field `name`."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    raise _build_type_error(value, name, "a number")


def parse_integer(value: object, name: str) -> int:
    if not (number := parse_number(value, name)).is_integer():
        raise _build_type_error(value, name, "an integer")
    return int(number)


def parse_text(value: object, name: str) -> str:
    """Return a non-empty string. An integer is converted, since glosses and IDs such as `30` are saved as numbers."""
    if isinstance(value, str) and value.strip():
        return value.strip()
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return str(value).removesuffix(".0")
    raise _build_type_error(value, name, "text")


def match_integer(cell: str) -> int | None:
    """Return the non-negative integer in a table's cell, or None."""
    is_integer = INTEGER_PATTERN.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer()
    return int(number) if is_integer else None


def parse_seconds(cell: str, name: str) -> float:
    """Parse `90.5`, `90,5`, `90.5 s`, `1:30.5`, `00:01:30,500` or `1,090.5`."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split())
    if clock := CLOCK_PATTERN.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if number := DECIMAL_PATTERN.fullmatch(text) or GROUPED_PATTERN.fullmatch(text):
        return parse_number("".join(number.groups("")).replace(",", "."), name)
    raise _build_type_error(cell, name, "seconds, such as 90.5 or 1:30.5,")


def _build_type_error(value: object, name: str, expected: str) -> InputError:
    return InputError(f"expected {expected} for `{name}`, got {reprlib.Repr(maxlevel=2).repr(value)}")
