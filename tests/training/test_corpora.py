"""`teach`, `evaluate` and `train` on ELAN files, and on the corrections that `review` writes."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import slrpipe
from helpers.cli import run_cli, run_cli_expecting_error
from helpers.elan_files import format_media_link, write_tiers
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from helpers.synthetic_signs import create_hold, create_pose, create_rest, create_stroke
from helpers.videos import write_recording
from slrpipe.data import sources
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.recordings import load_sources
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.wholebody import merge_people

HIGH_PATH, LOW_PATH = create_stroke((-0.6, -0.7), (0, -0.6), 0.8), create_stroke((0.4, 0.2), (0.3, 0.7), 0.8)
# No pause separates the signs. The last is static, and is shorter than a sampling interval.
SIGNER_POSE = create_pose(
    create_rest(1.6), HIGH_PATH, LOW_PATH, HIGH_PATH, LOW_PATH, create_hold((-1.2, 0.2), 1.6, jitter=0), create_rest(8)
)
SPANS = [(1.8, 2.1, "HAUS1A*"), (2.6, 2.9, "$INDEX1"), (3.4, 3.7, "haus1a*"), (4.2, 4.5, "$INDEX1"), (5.61, 5.65, "Ä")]
GLOSSES = ["$INDEX1", "HAUS1A*", "Ä"]
CORRECTIONS_HEADER = "path,gloss,start,end,signer,fps,predicted,row,status\n"


def write_corpus_file(directory, pose=SIGNER_POSE, tier="gloss", participant="P1"):
    """The video starts one second before the annotations' time 0."""
    spans = [(start - 1, end - 1, gloss) for start, end, gloss in [*SPANS, (7, 8, " ")]]
    path = write_tiers(directory / "a.eaf", format_media_link("b.mp4", 1000), {tier: spans, "notes": []}, participant)
    write_pose(pose, directory / "b.mp4.npz")
    return path


def create_conversation():
    """Signer 1 moves more in total, but mostly after signer 2's spans."""
    keypoints = create_pose(create_hold((-0.3, 0), 6.4), *[HIGH_PATH, LOW_PATH] * 5).keypoints
    shifted = SIGNER_POSE.keypoints + SIGNER_POSE.keypoints[..., 2:] * np.float32([600, 0, 0])
    return merge_people([replace(SIGNER_POSE, keypoints=points, size=(1200, 600)) for points in (keypoints, shifted)])


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    """The recognizer that the command line teaches from one file."""
    directory = tmp_path_factory.mktemp("lexicon")
    path, output_path = write_corpus_file(directory), directory / "lexicon.safetensors"
    result = run_cli("teach", path, "--tier", "gloss", "--checkpoint", TINY_CHECKPOINT, "--out", output_path, "--json")
    [report] = result.rows
    assert (report["glosses"], report["clips"], report["leave_one_out"]) == (GLOSSES, len(SPANS), 100)
    assert "1 annotations of 'gloss' are empty" in result.stderr
    return slrpipe.Recognizer(output_path)


def test_directory_is_evaluated_by_participant(lexicon, tmp_path, caplog):
    for name in ("P1", "P2", "P3"):
        write_corpus_file(tmp_path / name, participant=name)
    write_corpus_file(tmp_path / "other", tier="translation")
    (tmp_path / "P3" / "b.mp4.npz").unlink()
    evaluation = slrpipe.evaluate(tmp_path, lexicon, tier="gloss", out=tmp_path / "rows.csv", workers=1)
    assert {name: accuracy.top1 for name, accuracy in evaluation.signers.items()} == {"P1": 100, "P2": 100, "P3": 0}
    assert evaluation.trained_on == 2 * len(SPANS)
    assert "b.mp4 was not found" in caplog.text
    assert "1 files have no tier" in caplog.text
    row = next(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert (row["start"], row["end"], row["label"], row["gloss"]) == ("1.8", "2.1", "HAUS1A*", "HAUS1A*")


def test_tier_is_read_from_person_who_signs_it(lexicon, tmp_path, caplog):
    path = write_corpus_file(tmp_path, create_conversation())
    assert slrpipe.evaluate(path, lexicon, tier="gloss", workers=1).top1 == 100
    assert "signer 2 moves most" in caplog.text
    assert slrpipe.evaluate(path, lexicon, tier="gloss", signer=1, workers=1).top1 < 50
    with pytest.raises(slrpipe.SlrpipeError, match="no clip is usable"):
        slrpipe.evaluate(path, lexicon, tier="gloss", signer=3, workers=1)
    assert "no signer 3" in caplog.text


def test_tiers_that_spot_names_give_signer_numbers(tmp_path):
    tiers = dict.fromkeys(("gloss", "gloss-signer2", "other"), SPANS[:1])
    path = write_tiers(tmp_path / "a.eaf", format_media_link(EXAMPLES[0]), tiers)
    examples = select_examples(DatasetSpec(path, "train", tier=list(tiers)))
    assert [example.source.signer for example in examples] == [1, 2, None]


def test_corrections_are_a_manifest(lexicon, tmp_path, caplog):
    write_pose(create_conversation(), tmp_path / "-a.npz")
    rows = [
        "$index1,1.8,2.1,2,,x,s1,accepted",
        "haus1a*,1.8,2.1,2,,x,s1,corrected",
        "ä,5.61,5.65,2,,x,s2,accepted",
        "ä,2.6,2.9,2,,x,s3,accepted",
        ",2.6,2.9,2,,x,s3,undone",
        ",9,10,1,,x,s4,not_a_sign",
        "hau",
    ]
    path = tmp_path / "corrections.csv"
    path.write_text(CORRECTIONS_HEADER + "\n".join(f"'-a.npz,{row}" for row in rows), "utf-8-sig")
    evaluation = slrpipe.evaluate(path, lexicon, workers=1)
    assert (evaluation.clips, evaluation.top1, evaluation.signers) == (2, 100, {})
    assert "`status` is incomplete" in caplog.text
    slrpipe.teach(path, tmp_path / "new.safetensors", checkpoint=lexicon.checkpoint_path, add=True, workers=1)
    assert slrpipe.Recognizer(tmp_path / "new.safetensors").glosses == GLOSSES


def test_unknown_status_in_corrections_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text(f"{CORRECTIONS_HEADER}a.mp4,book,,,,,x,1,maybe\nb.mp4,book,,,,,x,1,accepted\n")
    with pytest.raises(slrpipe.InputError, match=r"line 2.*expected a `status`"):
        slrpipe.evaluate(tmp_path / "a.csv")


def test_glosses_are_requested_in_any_case(lexicon, tmp_path):
    (tmp_path / "vocabulary.txt").write_text("haus1a*\n$Index1\n")
    for vocabulary in (["Haus1a*", "$index1"], tmp_path / "vocabulary.txt"):
        assert slrpipe.Recognizer(lexicon.checkpoint_path, vocabulary=vocabulary).glosses == GLOSSES[:2]
    with pytest.raises(slrpipe.InputError, match=r"nearest: HAUS1A\*"):
        slrpipe.Recognizer(lexicon.checkpoint_path, vocabulary=["haus1"])


def test_train_keeps_spelling_and_holds_out_participant(tmp_path):
    write_corpus_file(tmp_path / "corpus" / "1")
    keypoints = SIGNER_POSE.keypoints * np.float32([1, 1.05, 1])
    write_corpus_file(tmp_path / "corpus" / "2", replace(SIGNER_POSE, keypoints=keypoints), participant="P2")
    output_path = tmp_path / "model.safetensors"
    slrpipe.train(
        tmp_path / "corpus", output_path, tier="gloss", val_signers="P2", start=TINY_CHECKPOINT, epochs=1, workers=1
    )
    evaluation = slrpipe.evaluate(tmp_path / "corpus", slrpipe.Recognizer(output_path), tier="gloss", workers=1)
    assert slrpipe.info(output_path)["glosses"] == GLOSSES
    assert (evaluation.clips, evaluation.trained_on) == (2 * len(SPANS), len(SPANS))


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("a.eaf", ["--tier", "Gloss"], "no tier is named 'Gloss': the tiers are 'gloss', 'notes'"),
        (".", [], "(--tier) is required: the tiers are 'gloss', 'notes'"),
        ("a.eaf", ["--tier", "gloss", "--videos", "absent"], "absent: no such file or directory"),
        ("a.eaf", ["--tier", "notes"], "it lists no clips"),
    ],
)
def test_unusable_corpus_fails_with_one_line(name, options, expected_message, tmp_path):
    write_corpus_file(tmp_path)
    line = run_cli_expecting_error("teach", tmp_path / name, *options, "--out", tmp_path / "new.safetensors")
    assert "a.eaf" in line
    assert expected_message in line


def test_spans_of_video_are_estimated_once(tiny_recognizer, tmp_path, monkeypatch):
    bounds = write_recording(tmp_path / "a.mp4", EXAMPLES[:2], pause=0)
    spans = [(start + 0.7, start + 1, "sign") for start, _ in bounds] + [(100, 101, "late")]
    path = write_tiers(tmp_path / "a.eaf", format_media_link("a.mp4"), {"gloss": spans})
    estimate_signer_pose, poses = sources.estimate_signer_pose, []

    def record_pose(*arguments):
        poses.append(estimate_signer_pose(*arguments))
        return poses[-1]

    monkeypatch.setattr(sources, "estimate_signer_pose", record_pose)
    examples = select_examples(DatasetSpec(path, "train", tier="gloss"))
    *clips, error = load_sources(tiny_recognizer.loader, [example.source for example in examples]).clips
    assert len(poses) == 1
    assert not np.allclose(*clips, atol=0.1)
    assert "outside the video" in str(error)
