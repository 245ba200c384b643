"""A labelled clip, as every data set reader yields it."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from slrpipe.data.glosses import respell_glosses
from slrpipe.data.sources import Source
from slrpipe.preprocessing.profiles import StoredJoints

SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Example:
    name: str  # identifies the clip in messages
    gloss: str
    source: Source | StoredJoints
    split: str = ""
    signer_id: str = ""  # the person's identity, if the data set gives it
    video_id: str = ""  # of a clip in a keypoint set


def respell_examples(examples: Sequence[Example], spellings: Iterable[str]) -> list[Example]:
    """Apply `respell_glosses` to the glosses of `examples`."""
    glosses = respell_glosses((example.gloss for example in examples), spellings)
    return [replace(example, gloss=gloss) for example, gloss in zip(examples, glosses, strict=True)]


def normalize_split(split: str) -> str:
    name = unicodedata.normalize("NFKC", split).strip().lower()
    return SPLIT_ALIASES.get(name, name)
