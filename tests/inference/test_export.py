"""A gloss stays text in every output format, and ELAN can resolve the media links."""

import csv
import json
import ntpath
import os
from types import SimpleNamespace
from xml.etree import ElementTree

import av
import pytest

import slrpipe
from slrpipe import Prediction, Sign
from slrpipe.cli.printing import print_result, print_sign
from slrpipe.inference import elan_export

GLOSS_WITH_MARKUP = "=<i>señal</i> & {\\an8} --> x"
PREDICTIONS = Prediction(GLOSS_WITH_MARKUP, 0.75), Prediction("b", 0.2)


@pytest.fixture
def write_sign(tmp_path):
    def write(suffix):
        sign = Sign(start=3599.9996, end=3661.5, predictions=PREDICTIONS, confident=True)
        slrpipe.write_signs([sign], path := tmp_path / f"a.{suffix}")
        return path

    return write


def test_elan_escapes_markup(write_sign):
    values = [element.text for element in ElementTree.parse(write_sign("eaf")).iter("ANNOTATION_VALUE")]
    assert values == [GLOSS_WITH_MARKUP, "b (0.20)", "0.750"]


@pytest.mark.parametrize(
    ("video_name", "expected_url"),
    [
        ("out/take 2.mp4", "./take 2.mp4"),
        ('my videos/seña & "50%" <1>\n.mp4', '../my videos/seña & "50%" <1>\n.mp4'),
        (os.fsdecode(b"se\xf1a \x1b.mp4"), "../se%F1a %1B.mp4"),
    ],
)
def test_elan_links_escape_only_characters_that_xml_lacks(video_name, expected_url, tmp_path):
    slrpipe.write_signs([], tmp_path / "out/a.eaf", tmp_path / video_name)
    [link] = ElementTree.parse(tmp_path / "out/a.eaf").iter("MEDIA_DESCRIPTOR")
    assert link.get("RELATIVE_MEDIA_URL") == expected_url
    assert link.get("MEDIA_URL") == f"file://{os.path.normpath(tmp_path / 'out' / expected_url)}"


@pytest.mark.parametrize(
    ("video", "expected_urls"),
    [
        (r"C:\videos\a 1.mp4", ("file:///C:/videos/a 1.mp4", "../videos/a 1.mp4")),
        (r"E:\a.mp4", ("file:///E:/a.mp4", None)),
        (r"\\server\share\a.mp4", ("file://server/share/a.mp4", None)),
    ],
)
def test_elan_links_on_windows(video, expected_urls, monkeypatch):
    monkeypatch.setattr(elan_export, "os", SimpleNamespace(path=ntpath))
    assert elan_export.format_media_urls(video, r"C:\out") == expected_urls


def test_webvtt_escapes_markup(write_sign):
    cue = "01:00:00.000 --> 01:01:01.500\n=&lt;i&gt;señal&lt;/i&gt; &amp; {\\an8} --&gt; x"
    assert write_sign("vtt").read_text() == f"WEBVTT\n\n1\n{cue}\n\n"


def test_subrip_has_no_tags(write_sign):
    with av.open(write_sign("srt")) as subtitles:
        packet = next(subtitles.demux())
        assert (packet.pts, packet.duration) == (3_600_000, 61_500)
        assert not set(bytes(packet)) & set(b"<>{}")


def test_csv_escapes_formulas(write_sign):
    with write_sign("csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (row["gloss"], row["gloss_2"], row["end"]) == (f"'{GLOSS_WITH_MARKUP}", "b", "3661.5")


def test_jsonl_has_every_field(write_sign):
    predictions = [{"gloss": GLOSS_WITH_MARKUP, "score": 0.75}, {"gloss": "b", "score": 0.2}]
    expected = {
        "path": "",
        "signer": 1,
        "start": 3599.9996,
        "end": 3661.5,
        "predictions": predictions,
        "confident": True,
    }
    assert json.loads(write_sign("JSONL").read_text()) == expected


def test_synonyms_are_printed_and_are_last_csv_column(tmp_path, capsys):
    sign = Sign(start=0, end=1, predictions=(Prediction("father", 0.5, ("dad", "papa")),))
    slrpipe.write_signs([sign], tmp_path / "a.csv")
    header, row = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (header[-1], row[-1]) == ("synonyms", "dad; papa")
    print_sign(sign, json=False)
    print_result(slrpipe.Result(predictions=sign.predictions), json=False)
    assert capsys.readouterr().out.count("% (also: dad, papa)") == 2
