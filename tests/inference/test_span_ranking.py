"""`spot --segments`: the spans of an ELAN tier, and the copy of its file."""

from xml.etree import ElementTree

import pympi
import pytest

import slrpipe
from helpers.cli import run_cli, run_cli_expecting_error
from helpers.elan_files import format_media_link, write_tiers
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from helpers.synthetic_signs import create_hold, create_pose, create_rest, create_stroke, place_side_by_side

STROKE = create_stroke((-0.6, 0.3), (0.2, -0.4))
CORPUS_DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="A" DATE="2020-01-01T00:00:00Z" VERSION="3.0"
 xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="EAFv3.0.xsd">
<HEADER TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///E:/other.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="9000"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///E:/a.mp4" MIME_TYPE="video/mp4" RELATIVE_MEDIA_URL="./a.mp4" TIME_ORIGIN="400"/>
<PROPERTY NAME="lastUsedAnnotationId">50</PROPERTY>
</HEADER>
<TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="100"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="1500"/>
<TIME_SLOT TIME_SLOT_ID="ts3" TIME_VALUE="1510"/>
</TIME_ORDER>
<!-- a comment -->
<TIER LINGUISTIC_TYPE_REF="default-lt" TIER_ID="gloss">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" CVE_REF="c1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
<ANNOTATION_VALUE>BÜCH1*&#13;
x</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a2" TIME_SLOT_REF1="ts2" TIME_SLOT_REF2="ts3">
<ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<LINGUISTIC_TYPE CONTROLLED_VOCABULARY_REF="lexicon" LINGUISTIC_TYPE_ID="default-lt" TIME_ALIGNABLE="true"/>
<LANGUAGE LANG_ID="und"/>
<CONTROLLED_VOCABULARY CV_ID="lexicon">
<CV_ENTRY_ML CVE_ID="c1"><CVE_VALUE LANG_REF="und">BÜCH1*</CVE_VALUE></CV_ENTRY_ML>
</CONTROLLED_VOCABULARY>
</ANNOTATION_DOCUMENT>
"""


def list_elements(path):
    return [(item.tag, item.attrib, (item.text or "").strip()) for item in ElementTree.parse(path).iter()]


def test_spot_adds_tiers_to_copy_that_keeps_everything(tmp_path):
    (video := tmp_path / "a.mp4").write_bytes(EXAMPLES[0].read_bytes())
    (original := tmp_path / "corpus.eaf").write_text(CORPUS_DOCUMENT)
    arguments = "spot", video, "--segments", original, "--checkpoint", TINY_CHECKPOINT
    result = run_cli(*arguments, "--tier", "gloss", "--out", copy := tmp_path / "out/new.eaf", "--json")
    spans = [(row["start"], row["end"], row["annotation"]) for row in result.rows]
    assert spans == [(0.5, 1.9, "BÜCH1*\r\nx"), (1.9, 1.91, "")]
    assert result.glosses[0] == "book"
    assert original.read_text() == CORPUS_DOCUMENT

    document = pympi.Elan.Eaf(copy)
    assert list(document.get_tier_names()) == ["gloss", "gloss-2", "alternatives-2", "score-2"]
    assert document.get_annotation_data_for_tier("gloss-2") == [(100, 1500, "book"), (1500, 1510, result.glosses[1])]
    assert document.get_parameters_for_tier("gloss-2")["LINGUISTIC_TYPE_REF"] == "default-lt-2"
    assert sorted(document.annotations) == ["a1", "a2", *(f"a{number}" for number in range(51, 57))]
    assert document.properties == [("lastUsedAnnotationId", "56")]
    assert document.media_descriptors[1]["RELATIVE_MEDIA_URL"] == "../a.mp4"
    changed_tags = [element[0] for element in list_elements(original) if element not in list_elements(copy)]
    assert changed_tags == ["MEDIA_DESCRIPTOR", "PROPERTY"]
    assert "<!-- a comment -->" in copy.read_text()
    sections = "HEADER TIME_ORDER TIER LINGUISTIC_TYPE LANGUAGE CONSTRAINT CONTROLLED_VOCABULARY"
    assert " ".join(dict.fromkeys(child.tag for child in ElementTree.parse(copy).getroot())) == sections

    assert "already exists" in run_cli_expecting_error(*arguments, "--tier", "gloss", "--out", original)
    assert "corpus.eaf: no tier is named 'Gloss': the tiers are 'gloss'" in run_cli_expecting_error(
        *arguments, "--tier", "Gloss"
    )


def test_span_without_signing_gets_row_without_predictions(tiny_recognizer, tmp_path, caplog):
    spans = [(0.1, 0.9, "a"), (2.2, 2.4, "rest"), (60, 61, "past the end")]
    path = write_tiers(tmp_path / "a.eaf", format_media_link("a.mp4"), {"signs": spans})
    signs = list(slrpipe.spot(create_pose(STROKE, create_rest(2)), tiny_recognizer, segments=path, tier="signs"))
    assert [(sign.start, sign.end, sign.annotation) for sign in signs] == spans
    assert [bool(sign.predictions) for sign in signs] == [True, False, False]
    assert "2 spans have no predictions" in caplog.text
    for suffix in ("eaf", "csv", "vtt"):
        slrpipe.write_signs(signs, tmp_path / f"out.{suffix}", segments=path)
    assert len(ElementTree.parse(tmp_path / "out.eaf").findall("TIER[@TIER_ID='gloss']/ANNOTATION")) == 3


@pytest.mark.parametrize(
    ("tier", "signer", "expected_signers"),
    [("left", None, [1]), ("right", None, [2]), ("both", None, [1, 2]), ("right", 1, [1])],
)
def test_span_is_ranked_for_person_who_signs_it(tier, signer, expected_signers, tiny_recognizer, tmp_path):
    left = create_pose(STROKE, create_hold(STROKE[-1], 3))
    right = create_pose(create_hold(STROKE[0], 2.4), STROKE, create_rest())
    spans = {"left": [(0, 1.2, "a")], "right": [(2.4, 3.6, "b")], "both": [(0, 1.2, "a"), (2.4, 3.6, "b")]}
    path = write_tiers(tmp_path / "a.eaf", "", spans)
    signs = slrpipe.spot(place_side_by_side(left, right), tiny_recognizer, segments=path, tier=tier, signer=signer)
    assert [sign.signer for sign in signs] == expected_signers


@pytest.mark.parametrize("options", [{"tier": "a"}, {"segments": "a.eaf", "tier": "a"}])
def test_tier_requires_segments_and_one_recording(options, poses, tiny_recognizer):
    with pytest.raises(slrpipe.SlrpipeError, match="--segments"):
        list(slrpipe.spot(poses, tiny_recognizer, **options))
