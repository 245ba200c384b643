"""Write signs as ELAN tiers: in a new document, or in a copy of an existing one."""

import heapq
import itertools
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from slrpipe.data.readers.elan import ElanDocument
from slrpipe.data.readers.elan_media import get_time_origin
from slrpipe.errors import prefix_errors_with_source
from slrpipe.inference.results import Match, Sign
from slrpipe.pose.io.files import is_pose_file
from slrpipe.utils.logs import escape_control_characters, get_logger

logger = get_logger(__name__)

SCHEMA_LOCATION = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv2.8.xsd"
}
# The children of the root, in the order that the schema requires. Controlled vocabularies and references follow.
SECTION_TAGS = ("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT")
ASSOCIATION = "Symbolic_Association"
GLOSS_TYPE = {"TIME_ALIGNABLE": "true", "GRAPHIC_REFERENCES": "false"}
DETAIL_TYPE = {"TIME_ALIGNABLE": "false", "GRAPHIC_REFERENCES": "false", "CONSTRAINTS": ASSOCIATION}
LAST_ID_PROPERTY = "lastUsedAnnotationId"  # ELAN numbers the annotations that it creates from this value
# XML 1.0 has no representation for these. The surrogates stand for the bytes of a file name that are not UTF-8.
NON_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_elan_file(path: Path, signs: Sequence[Sign], video: Path | None, template: Path | None) -> None:
    """Write a copy of the ELAN file `template`, or else a new document that links to `video`, with tiers of `signs`."""
    if template:
        with prefix_errors_with_source(template):
            original = ElanDocument.read(template)
            document, time_origin = original.root, get_time_origin(original, video or Path())
        _relocate_links(document, template.parent, path.parent)
    else:
        document, time_origin = _create_document(video, path.parent), 0.0
    _add_sign_tiers(document, signs, time_origin)
    ElementTree.indent(document, "    ")  # it changes no element's own text
    content = ElementTree.tostring(document, "UTF-8", xml_declaration=True)
    path.write_bytes(content.replace(b"\r", b"&#13;") + b"\n")  # a parser would read a literal one as a line feed


def _create_document(video: Path | None, directory: Path) -> Element:
    """Return a document without tiers that links to `video`, for a file in `directory`."""
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    document = Element("ANNOTATION_DOCUMENT", SCHEMA_LOCATION, AUTHOR="slrpipe", DATE=date, FORMAT="2.8", VERSION="2.8")
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video and not is_pose_file(video):
        guessed_type = mimetypes.guess_file_type(video)[0] or ""
        mime_type = guessed_type if guessed_type.startswith("video/") else "video/*"
        absolute_url, relative_url = format_media_urls(video, directory)
        descriptor = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=absolute_url, MIME_TYPE=mime_type)
        if relative_url:
            descriptor.set("RELATIVE_MEDIA_URL", relative_url)
    SubElement(header, "PROPERTY", NAME=LAST_ID_PROPERTY).text = "0"
    return document


def _relocate_links(document: Element, source_directory: Path, directory: Path) -> None:
    """Rewrite each relative link that names a file from `source_directory`, so that it does from `directory`."""
    if os.path.realpath(source_directory) == os.path.realpath(directory):
        return
    for descriptor in document.iterfind("HEADER/*"):
        for attribute in ("RELATIVE_MEDIA_URL", "RELATIVE_LINK_URL"):
            target = source_directory / re.sub("^file:/?", "", descriptor.get(attribute, ""))
            if os.path.isfile(target) and (relative_url := format_media_urls(target, directory)[1]):
                descriptor.set(attribute, relative_url)


def _add_sign_tiers(document: Element, signs: Sequence[Sign], time_origin: float) -> None:
    """Add a tier of glosses and its dependent tiers for each signer, with names and IDs that `document` does not use.

    `time_origin` is the time in the recording, in seconds, of the document's time 0.
    """
    annotation_numbers, slot_numbers = (_count_unused_numbers(document, prefix) for prefix in ("a", "ts"))
    gloss_type, detail_type = (
        _ensure_type(document, "default-lt", GLOSS_TYPE),
        _ensure_type(document, "detail", DETAIL_TYPE),
    )
    if document.find(f"CONSTRAINT[@STEREOTYPE='{ASSOCIATION}']") is None:
        _insert_section(document, "CONSTRAINT", STEREOTYPE=ASSOCIATION, DESCRIPTION="One annotation for each parent")
    detail_names = ["alternatives", "score", *["similarity"] * any(isinstance(sign, Match) for sign in signs)]
    slots: list[Element] = []

    def add_slot(seconds: float) -> str:
        milliseconds = max(round(1000 * (seconds - time_origin)), 0)
        slots.append(Element("TIME_SLOT", TIME_SLOT_ID=f"ts{next(slot_numbers)}", TIME_VALUE=str(milliseconds)))
        return slots[-1].attrib["TIME_SLOT_ID"]

    def add_annotation(tier: Element, tag: str, value: str, **attributes: str) -> str:
        annotation_id = f"a{next(annotation_numbers)}"
        annotation = SubElement(SubElement(tier, "ANNOTATION"), tag, {"ANNOTATION_ID": annotation_id} | attributes)
        SubElement(annotation, "ANNOTATION_VALUE").text = escape_control_characters(value)
        return annotation_id

    for signer in sorted({sign.signer for sign in signs}) or [1]:
        gloss_name, *tier_names = _choose_tier_names(document, ["gloss", *detail_names], signer)
        gloss_tier = _insert_section(document, "TIER", TIER_ID=gloss_name, LINGUISTIC_TYPE_REF=gloss_type)
        detail_tiers = [
            _insert_section(document, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=detail_type, PARENT_REF=gloss_name)
            for name in tier_names
        ]
        for sign in (sign for sign in signs if sign.signer == signer):
            slot_references = {"TIME_SLOT_REF1": add_slot(sign.start), "TIME_SLOT_REF2": add_slot(sign.end)}
            gloss, *details = _format_values(sign)
            parent_id = add_annotation(gloss_tier, "ALIGNABLE_ANNOTATION", gloss, **slot_references)
            for tier, value in zip(detail_tiers, details, strict=False):
                add_annotation(tier, "REF_ANNOTATION", value, ANNOTATION_REF=parent_id)
    _merge_slots(document, slots)
    last_number = next(annotation_numbers) - 1
    for last_id in document.iterfind(f"HEADER/PROPERTY[@NAME='{LAST_ID_PROPERTY}']"):
        last_id.text = str(last_number)


def format_media_urls(video: str | Path, directory: str | Path) -> tuple[str, str | None]:
    """Return ELAN's absolute and relative link to `video`, for a document in `directory`.

    ELAN reads both as plain paths, and decodes no percent escapes. There is no relative link between Windows drives.
    """
    absolute_path = os.path.abspath(video).replace(os.path.sep, "/")
    is_network_share = absolute_path.startswith("//") and os.path.sep == "\\"
    absolute_url = f"file:{absolute_path}" if is_network_share else f"file:///{absolute_path.lstrip('/')}"
    relative_url = None
    with suppress(ValueError):
        relative_path = _escape_non_xml_characters(os.path.relpath(video, directory).replace(os.path.sep, "/"))
        relative_url = relative_path if relative_path.startswith("../") else f"./{relative_path}"
    if NON_XML_CHARACTERS.search(absolute_url):
        logger.warning("%s: XML cannot represent this path, so ELAN may ask for the video's location", absolute_path)
    return _escape_non_xml_characters(absolute_url), relative_url


def _escape_non_xml_characters(path: str) -> str:
    return NON_XML_CHARACTERS.sub(lambda match: quote(os.fsencode(match[0])), path)


def _format_values(sign: Sign) -> list[str]:
    """Return the values of the sign's tiers, in order. A sign without predictions has only an empty gloss."""
    if not sign.predictions:
        return [""]
    best, *others = sign.predictions
    values = [best.gloss, ", ".join(f"{other.gloss} ({other.score:.2f})" for other in others), f"{best.score:.3f}"]
    return [*values, f"{sign.similarity:.3f}"] if isinstance(sign, Match) else values


def _count_unused_numbers(document: Element, prefix: str) -> Iterator[int]:
    """Count from above every N for which `document` has, or has had, the ID `prefix` + N."""
    identifiers = [value for element in document.iter() for name, value in element.items() if name.endswith("_ID")]
    identifiers.append(f"a{document.findtext(f'HEADER/PROPERTY[@NAME={LAST_ID_PROPERTY!r}]', '').strip()}")
    matches = map(re.compile(rf"{prefix}([0-9]{{1,18}})").fullmatch, identifiers)
    return itertools.count(max((int(match[1]) for match in matches if match), default=0) + 1)


def _iterate_name_suffixes() -> Iterator[str]:
    return itertools.chain([""], (f"-{number}" for number in itertools.count(2)))


def _choose_tier_names(document: Element, base_names: Sequence[str], signer: int) -> list[str]:
    """Give all names the first suffix with which none is in use."""
    used_names = {tier.get("TIER_ID") for tier in document.iterfind("TIER")}
    signer_suffix = f"-signer{signer}" if signer > 1 else ""
    candidates = ([f"{name}{signer_suffix}{suffix}" for name in base_names] for suffix in _iterate_name_suffixes())
    return next(filter(used_names.isdisjoint, candidates))


def _ensure_type(document: Element, base_name: str, attributes: dict[str, str]) -> str:
    """Return the name of a linguistic type with exactly these attributes, and so with no controlled vocabulary."""
    types = {element.get("LINGUISTIC_TYPE_ID"): element.attrib for element in document.iterfind("LINGUISTIC_TYPE")}
    candidates = ({"LINGUISTIC_TYPE_ID": base_name + suffix} | attributes for suffix in _iterate_name_suffixes())
    chosen = next(
        candidate for candidate in candidates if types.get(candidate["LINGUISTIC_TYPE_ID"], candidate) == candidate
    )
    if chosen["LINGUISTIC_TYPE_ID"] not in types:
        _insert_section(document, "LINGUISTIC_TYPE", **chosen)
    return chosen["LINGUISTIC_TYPE_ID"]


def _insert_section(document: Element, tag: str, **attributes: str) -> Element:
    """Insert a child after the last one that the schema allows before it."""
    preceding_tags = SECTION_TAGS[: SECTION_TAGS.index(tag) + 1]
    index = max((index + 1 for index, child in enumerate(document) if child.tag in preceding_tags), default=0)
    document.insert(index, element := Element(tag, attributes))
    return element


def _merge_slots(document: Element, slots: list[Element]) -> None:
    """Insert `slots` in time order. The existing slots keep their order, and an unaligned one its predecessor."""

    def get_time(slot: Element) -> float:
        return float(slot.get("TIME_VALUE") or "-inf")

    if (time_order := document.find("TIME_ORDER")) is None:
        time_order = _insert_section(document, "TIME_ORDER")
    time_order[:] = list(heapq.merge(list(time_order), sorted(slots, key=get_time), key=get_time))
