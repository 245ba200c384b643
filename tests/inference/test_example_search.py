"""`search`: matches, their cache, and their output."""

import csv
import itertools
import shutil
import subprocess
import sys

import numpy as np
import pympi
import pytest

import slrpipe
from helpers.cli import build_command, run_cli
from helpers.paths import TINY_CHECKPOINT
from helpers.synthetic_signs import create_pose, create_rest, create_stroke, place_side_by_side
from slrpipe.inference.window_index import WindowIndex
from slrpipe.models.classifier import normalize_vectors
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE


@pytest.fixture
def corpus(poses, tmp_path, monkeypatch):
    """A directory with one recording of the three examples, without their rests, and an empty cache."""
    monkeypatch.setenv("SLRPIPE_CACHE", str(tmp_path / "cache"))
    names = "family", "book", "forget"
    keypoints = [slrpipe.read_pose(poses / f"{name}.mp4.npz").keypoints[10:50] for name in names]
    (tmp_path / "corpus").mkdir()
    write_pose(slrpipe.Pose(np.concatenate(keypoints), np.arange(120) / 25), tmp_path / "corpus/a.npz")
    return tmp_path / "corpus"


def test_search_finds_each_example_among_unpaused_signs(corpus, poses, tiny_recognizer):
    for position, name in enumerate(["family", "book", "forget"]):
        matches = slrpipe.search(poses / f"{name}.mp4.npz", corpus, tiny_recognizer, topk=3, workers=1)
        assert (matches[0].start + matches[0].end) / 2 // 1.6 == position
        assert (matches[0].path, matches[0].predictions[0].gloss) == (str(corpus / "a.npz"), name)
        assert matches[0].similarity > matches[1].similarity >= matches[2].similarity
        by_time = sorted(matches, key=lambda match: match.start)
        assert all(first.end <= second.start for first, second in itertools.pairwise(by_time))


def test_second_search_loads_no_network_and_gives_same_rows(corpus, poses, tmp_path):
    arguments = ["search", poses / "book.mp4.npz", corpus, "--json", "--topk", 2, "--checkpoint", TINY_CHECKPOINT]
    first = run_cli(*arguments, "--out", tmp_path / "matches.csv")
    command = [sys.executable, "-X", "importtime", *build_command(*arguments, "--out", tmp_path / "matches.csv")[1:]]
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    assert second.stdout == first.stdout
    assert not {line.rpartition("|")[2].strip() for line in second.stderr.splitlines()} & {"torch", "openvino", "av"}
    assert list(first.rows[0]) == ["path", "signer", "start", "end", "predictions", "confident", "similarity"]
    with (tmp_path / "matches.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["similarity"]) for row in csv.DictReader(file)] == [row["similarity"] for row in first.rows]


def test_changed_recording_and_damaged_cache_are_embedded_again(corpus, poses, pose, tiny_recognizer, tmp_path):
    [before] = slrpipe.search(pose, corpus, tiny_recognizer, topk=1, workers=1)
    shutil.copy(poses / "forget.mp4.npz", corpus / "a.npz")
    [after] = slrpipe.search(pose, corpus, tiny_recognizer, topk=1, workers=1)
    assert after.similarity < before.similarity
    [cache_path] = (tmp_path / "cache/embeddings").glob("*/*")
    cache_path.write_bytes(cache_path.read_bytes()[:-100])
    assert slrpipe.search(pose, corpus, tiny_recognizer, topk=1, workers=1) == [after]


def test_search_names_signer_and_writes_elan_file(tiny_recognizer, tmp_path):
    example = create_pose(create_stroke((-0.6, 0.3), (0.2, -0.4)), create_rest())
    other = create_pose(create_stroke((0.4, -0.8), (-0.9, 0.6)), create_rest())
    write_pose(place_side_by_side(other, example), path := tmp_path / "a.npz")
    [match] = slrpipe.search(example, path, tiny_recognizer, topk=1, out=tmp_path / "a.eaf", workers=1)
    [annotation] = pympi.Elan.Eaf(tmp_path / "a.eaf").get_annotation_data_for_tier("similarity-signer2")
    assert annotation[2] == f"{match.similarity:.3f}"
    assert {match.signer for match in slrpipe.search(example, path, tiny_recognizer, signer=1)} == {1}


def test_search_reports_failed_recordings_and_protects_files(corpus, pose, tiny_recognizer, tmp_path):
    (corpus / "empty.mp4").touch()
    np.save(corpus / "nobody.npy", np.zeros((30, 133, 3), np.float32))
    for _ in range(2):  # the second search reads the cache
        errors = {}
        assert slrpipe.search(pose, corpus, tiny_recognizer, workers=1, on_error=errors.__setitem__)
        assert errors == {str(corpus / "empty.mp4"): "the file is empty", str(corpus / "nobody.npy"): NO_PERSON_MESSAGE}
    with pytest.raises(slrpipe.InputError, match=r"empty\.mp4: the file is empty"):
        slrpipe.search(pose, corpus / "empty.mp4", tiny_recognizer, workers=1)
    (notes := tmp_path / "notes.csv").write_text("user data")
    with pytest.raises(slrpipe.InputError, match="never overwritten"):
        slrpipe.search(pose, corpus, tiny_recognizer, out=notes)
    assert notes.read_text() == "user data"


def test_quantised_similarities_match_exact_cosines():
    generator = np.random.default_rng(0)
    embeddings = (generator.normal(size=(600, 4, 256)) * generator.uniform(0.01, 9, (600, 4, 1))).astype(np.float32)
    index, query = WindowIndex.create(np.ones(600), np.zeros((600, 2)), embeddings), normalize_vectors(embeddings[0])
    expected = np.vecdot(normalize_vectors(embeddings), query).mean(1)
    np.testing.assert_allclose(index.compute_similarities(query), expected, atol=0.002)
