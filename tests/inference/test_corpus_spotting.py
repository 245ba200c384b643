"""`spot` with several signers, and over directories."""

import csv
import json
import shutil

import numpy as np
import pympi
import pytest

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from helpers.synthetic_signs import create_pose, create_rest, create_stroke, place_side_by_side
from helpers.videos import decode_images, write_video
from slrpipe.pose.io.files import write_pose


@pytest.fixture(scope="module")
def dialogue(tmp_path_factory):
    """A pose file in which the right person starts signing first, and stops last."""
    left = create_pose(create_rest(1.2), create_stroke((-0.6, 0.3), (0.2, -0.4), 0.8), create_rest(2))
    right = create_pose(create_rest(0.4), create_stroke((-0.9, -0.6), (0.9, 0.2), 2.4), create_rest(1))
    write_pose(place_side_by_side(left, right), path := tmp_path_factory.mktemp("dialogue") / "dialogue.npz")
    return path


@pytest.fixture
def corpus(poses, dialogue, tmp_path):
    (directory := tmp_path / "corpus/day 2").mkdir(parents=True)
    shutil.copy(poses / "book.mp4.npz", directory.parent)
    shutil.copy(dialogue, directory)
    return directory.parent


def test_signs_of_every_person_are_in_order_of_start(dialogue, tiny_recognizer):
    signs = list(slrpipe.spot(dialogue, tiny_recognizer))
    assert (signs[0].signer, {sign.signer for sign in signs}) == (2, {1, 2})
    assert [sign.start for sign in signs] == sorted(sign.start for sign in signs)
    assert {sign.path for sign in signs} == {str(dialogue)}
    assert list(slrpipe.spot(dialogue, tiny_recognizer, signer=1)) == [sign for sign in signs if sign.signer == 1]


def test_elan_file_has_tiers_for_each_signer_and_subtitles_name_them(dialogue, tiny_recognizer, tmp_path):
    signs = list(slrpipe.spot(dialogue, tiny_recognizer))
    for name in ("a.eaf", "a.srt"):
        slrpipe.write_signs(signs, tmp_path / name)
    document = pympi.Elan.Eaf(tmp_path / "a.eaf")
    names = ["gloss", "alternatives", "score"]
    assert list(document.get_tier_names()) == [*names, *(f"{name}-signer2" for name in names)]
    for signer, tier in enumerate(["gloss", "gloss-signer2"], 1):
        starts = [start for start, _, _ in document.get_annotation_data_for_tier(tier)]
        assert starts == [round(1000 * sign.start) for sign in signs if sign.signer == signer]
    assert (tmp_path / "a.srt").read_text().splitlines()[2] == f"Signer 2: {signs[0].predictions[0].gloss}"


def test_extract_keeps_everyone_and_recognize_reports_its_choice(tiny_recognizer, tmp_path, caplog):
    images = decode_images(EXAMPLES[0])[8:48]
    video = write_video(tmp_path / "two.mp4", [np.hstack([images[20], image])[:, 120:-120] for image in images])
    slrpipe.extract(video, tmp_path, workers=1)
    assert "two.mp4: 2 people are in view. Its pose file holds everyone" in caplog.text
    pose = slrpipe.read_pose(tmp_path / "two.mp4.npz")
    assert pose.other_keypoints[20, 0, 0, 0] < pose.size[0] / 2 < pose.keypoints[20, 0, 0]
    assert [(sign.signer, sign.predictions[0].gloss) for sign in slrpipe.spot(pose, tiny_recognizer)] == [(2, "book")]
    assert tiny_recognizer.recognize(pose).to_dict()["people"] == 2
    assert "the clip: 2 people are in view: chose" in caplog.text


def test_spot_writes_directory_as_one_table_with_error_rows(corpus, tiny_recognizer, tmp_path):
    (corpus / "empty.mp4").touch()
    arguments = "--json", "--topk", 2, "--checkpoint", TINY_CHECKPOINT, "--workers", 1
    result = run_cli("spot", corpus, "--out", tmp_path / "signs.csv", *arguments, exit_code=1)
    paths = corpus / "book.mp4.npz", corpus / "day 2/dialogue.npz"
    expected = [sign.to_dict() for path in paths for sign in slrpipe.spot(path, tiny_recognizer, topk=2)]
    error_row = {"path": str(corpus / "empty.mp4"), "error": "the file is empty", "code": "unreadable"}
    assert result.rows == [*expected, error_row]
    with (tmp_path / "signs.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    header = "start,end,gloss,score,confident,gloss_2,score_2,path,signer,annotation,error,code,synonyms"
    assert ",".join(rows[0]) == header
    assert [(row["path"], row["signer"], row["code"]) for row in rows] == [
        (row["path"], str(row.get("signer", "")), row.get("code", "")) for row in result.rows
    ]


def test_spot_all_resumes_and_filters_without_reading_again(corpus, poses, tiny_recognizer, tmp_path):
    output_path = tmp_path / "signs.jsonl"
    assert slrpipe.spot_all(corpus, output_path, tiny_recognizer, workers=1).completed_count == 2
    shutil.copy(poses / "forget.mp4.npz", corpus)
    summary = slrpipe.spot_all(corpus, output_path, tiny_recognizer, signer=2, workers=1)
    assert (summary.completed_count, summary.reused_count) == (1, 2)
    expected = [sign.to_dict() for sign in slrpipe.spot([corpus], tiny_recognizer, signer=2, workers=1)]
    assert list(map(json.loads, output_path.read_text().splitlines())) == expected != []
    with pytest.raises(slrpipe.InputError, match="never overwritten"):
        slrpipe.label(corpus, output_path, tiny_recognizer)


def test_spot_all_writes_one_file_per_recording_and_keeps_edits(corpus, tiny_recognizer, tmp_path):
    def run_job(*paths, **options):
        return slrpipe.spot_all(paths, tmp_path / "elan", tiny_recognizer, workers=1, **options)

    assert run_job(corpus).completed_count == 2
    assert "gloss-signer2" in pympi.Elan.Eaf(tmp_path / "elan/day 2/dialogue.npz.eaf").get_tier_names()
    (edited_path := tmp_path / "elan/book.mp4.npz.eaf").write_text("corrected")
    assert run_job(corpus).reused_count == 2
    shutil.copy(corpus / "day 2/dialogue.npz", namesake := tmp_path / "book.mp4.npz")
    errors = run_job(corpus, namesake, topk=1).errors
    assert "was edited" in errors[str(corpus / "book.mp4.npz")]
    assert "another video" in errors[str(namesake)]
    assert edited_path.read_text() == "corrected"


def test_spot_raises_for_failed_recording_after_yielding_the_rest(corpus, tiny_recognizer):
    signs = []
    with pytest.raises(slrpipe.InputError, match=r"missing\.mp4: no such file"):
        for sign in slrpipe.spot(["missing.mp4", corpus], tiny_recognizer, workers=1):
            signs.append(sign)
    assert len({sign.path for sign in signs}) == 2


def test_format_of_one_recording_rejects_several(corpus, tiny_recognizer, tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match="for several recordings"):
        slrpipe.spot_all(corpus, tmp_path / "a.eaf", tiny_recognizer)
    with pytest.raises(slrpipe.SlrpipeError, match="holds one recording, got 2"):
        slrpipe.write_signs([slrpipe.Sign(start=0, end=1, path=path) for path in "ab"], tmp_path / "a.vtt")
