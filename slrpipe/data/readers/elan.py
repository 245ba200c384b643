"""Parse an ELAN annotation file (.eaf), and resolve the times of a tier's annotations."""

import itertools
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from slrpipe.data.values import parse_number
from slrpipe.errors import InputError, wrap_parse_errors
from slrpipe.utils.limits import require_file
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

ELAN_SUFFIX = ".eaf"
MAX_ELAN_BYTES = 64 << 20
MAX_LISTED_TIER_COUNT = 100
MAX_TIER_DEPTH = 32
MILLISECONDS_PER_SECOND = 1000

type Bounds = tuple[float, float]  # start and end, in milliseconds


class ElanAnnotation(NamedTuple):
    id: str  # its ANNOTATION_ID
    start: float  # seconds
    end: float
    value: str  # stripped, and possibly empty


class ElanTier(NamedTuple):
    name: str  # as the file spells it
    participant: str  # its own or its nearest ancestor's, or ""
    annotations: list[ElanAnnotation]  # in order of `start`


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        """Entities can be declared only in a DOCTYPE, so this excludes their expansion and external references."""
        raise InputError("it has a DOCTYPE declaration, which is not part of the ELAN format")


@dataclass(frozen=True)
class ElanDocument:
    """A parsed file. Its errors do not name `path`."""

    path: Path
    root: Element

    @classmethod
    def read(cls, path: Path) -> ElanDocument:
        require_file(path, MAX_ELAN_BYTES)
        parser = ElementTree.XMLParser(target=_TreeBuilder(insert_comments=True, insert_pis=True))
        with wrap_parse_errors("an ELAN file"):
            root = ElementTree.parse(path, parser).getroot()
        if root.tag != "ANNOTATION_DOCUMENT":
            raise InputError(f"not an ELAN file: its root element is {reprlib.repr(root.tag)}")
        for header in root.iterfind("HEADER"):
            if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
                raise InputError(f"expected TIME_UNITS of milliseconds, got {reprlib.repr(units)}")
        return cls(path, root)

    @property
    def tier_names(self) -> list[str]:
        return [tier.get("TIER_ID", "") for tier in self._tiers.values()]

    def has_tier(self, name: str) -> bool:
        return _normalize_tier_name(name) in self._tiers

    def read_tier(self, name: str | None, time_origin: float = 0.0) -> ElanTier:
        """Return the tier `name`, with `time_origin` seconds added to its times, or raise `InputError`.

        A reference annotation has its parent's times. Symbolic subdivisions and unaligned time slots divide the
        enclosing interval equally, as ELAN displays them. An annotation without a duration is skipped with a warning.
        """
        if name is None or not self.has_tier(name):
            raise build_tier_error(name, self.tier_names)
        lineage = self._list_lineage(name)
        slot_times = self._read_aligned_slots()
        bounds: dict[str, Bounds] = {}
        for tier in lineage:
            bounds |= self._resolve_alignable_annotations(tier, slot_times)
            bounds |= _resolve_reference_annotations(tier, bounds)
        name, annotations = lineage[-1].get("TIER_ID", ""), []
        elements = lineage[-1].findall("ANNOTATION/*[@ANNOTATION_ID]")
        for element in elements:
            start, end = (
                round(time / MILLISECONDS_PER_SECOND + time_origin, 6)
                for time in bounds.get(element.attrib["ANNOTATION_ID"], (0, 0))
            )
            if max(start, 0) < end:
                value = element.findtext("ANNOTATION_VALUE", "").strip()
                annotations.append(ElanAnnotation(element.attrib["ANNOTATION_ID"], max(start, 0.0), end, value))
        if skipped_count := len(elements) - len(annotations):
            logger.warning("%s: %d annotations of %r have no duration, and are skipped", self.path, skipped_count, name)
        participant = next(filter(None, (tier.get("PARTICIPANT", "").strip() for tier in reversed(lineage))), "")
        return ElanTier(name, participant, sorted(annotations, key=lambda item: (item.start, item.end)))

    @cached_property
    def _tiers(self) -> dict[str, Element]:
        return {_normalize_tier_name(tier.get("TIER_ID", "")): tier for tier in self.root.iterfind("TIER")}

    def _list_lineage(self, name: str) -> list[Element]:
        """Return the tier `name` after its ancestors, from the top."""
        lineage = [self._tiers[_normalize_tier_name(name)]]
        while parent_name := lineage[0].get("PARENT_REF"):
            if not self.has_tier(parent_name):
                raise InputError(f"the tier {name!r} depends on {reprlib.repr(parent_name)}, which the file lacks")
            if len(lineage) > MAX_TIER_DEPTH:
                raise InputError(f"the tier {name!r} depends on itself, or on more than {MAX_TIER_DEPTH} tiers")
            lineage.insert(0, self._tiers[_normalize_tier_name(parent_name)])
        return lineage

    def _read_aligned_slots(self) -> dict[str, float]:
        return {
            slot.get("TIME_SLOT_ID", ""): parse_number(slot.get("TIME_VALUE"), "TIME_VALUE")
            for slot in self.root.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
        }

    def _resolve_alignable_annotations(self, tier: Element, slot_times: dict[str, float]) -> dict[str, Bounds]:
        """Return the bounds by annotation ID, and add the tier's unaligned slots to `slot_times`."""
        slot_pairs = {
            element.get("ANNOTATION_ID", ""): (element.get("TIME_SLOT_REF1", ""), element.get("TIME_SLOT_REF2", ""))
            for element in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")
        }
        next_slots = dict(slot_pairs.values())
        for first_slot in [slot for slot in next_slots if slot in slot_times]:
            chain = [first_slot, next_slots.pop(first_slot)]
            while chain[-1] not in slot_times and chain[-1] in next_slots:
                chain.append(next_slots.pop(chain[-1]))
            if len(chain) > 2:
                slot_times |= _interpolate_slots(chain, slot_times)
        # A slot that no chain of annotations connects to aligned slots has only its position in the time order.
        if unaligned_slots := set(itertools.chain(*slot_pairs.values())) - slot_times.keys():
            ordered_slots = (slot.get("TIME_SLOT_ID", "") for slot in self.root.iterfind("TIME_ORDER/TIME_SLOT"))
            slots = [slot for slot in ordered_slots if slot in slot_times or slot in unaligned_slots]
            slot_times |= _interpolate_slots(slots, slot_times)
        return {
            annotation_id: (slot_times[first], slot_times[last])
            for annotation_id, (first, last) in slot_pairs.items()
            if first in slot_times and last in slot_times
        }


def build_tier_error(name: str | None, tier_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is missing, or is not among `tier_names`."""
    listing = reprlib.Repr(maxlist=MAX_LISTED_TIER_COUNT, maxstring=200).repr(list(tier_names))[1:-1]
    problem = "`tier` (--tier) is required" if name is None else f"no tier is named {name!r}"
    return InputError(f"{problem}: the tiers are {listing}" if listing else "it has no tiers", "invalid_input")


def _normalize_tier_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _interpolate_slots(slots: Sequence[str], slot_times: dict[str, float]) -> dict[str, float]:
    """Return a time for each of `slots` from the first aligned one to the last, at equal intervals between those."""
    if not (aligned_indices := [index for index, slot in enumerate(slots) if slot in slot_times]):
        return {}
    indices = range(aligned_indices[0], aligned_indices[-1] + 1)
    times = np.interp(indices, aligned_indices, [slot_times[slots[index]] for index in aligned_indices])
    return {slots[index]: time for index, time in zip(indices, times.tolist(), strict=True)}


def _resolve_reference_annotations(tier: Element, parent_bounds: dict[str, Bounds]) -> dict[str, Bounds]:
    siblings_by_parent = defaultdict(list)
    for element in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
        siblings_by_parent[element.get("ANNOTATION_REF", "")].append(element)
    bounds: dict[str, Bounds] = {}
    for parent_id in siblings_by_parent.keys() & parent_bounds.keys():
        sibling_ids = list(_order_sibling_ids(siblings_by_parent[parent_id]))
        edges = np.linspace(*parent_bounds[parent_id], len(sibling_ids) + 1).tolist()
        bounds.update(zip(sibling_ids, itertools.pairwise(edges), strict=True))
    return bounds


def _order_sibling_ids(siblings: Sequence[Element]) -> Iterator[str]:
    """Follow the PREVIOUS_ANNOTATION links. Annotations that they do not order stay in the file's order."""
    previous_ids = {element.get("ANNOTATION_ID", ""): element.get("PREVIOUS_ANNOTATION", "") for element in siblings}
    for annotation_id in list(previous_ids):
        chain = []
        while annotation_id in previous_ids:
            chain.append(annotation_id)
            annotation_id = previous_ids.pop(annotation_id)
        yield from reversed(chain)
