"""Every data set format, and manifests as people and spreadsheets save them."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLE_GLOSSES, EXAMPLES, TINY_CHECKPOINT
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.loading import load_dataset
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.preprocessing import paper
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES

MANIFESTS = {
    "plain": "path,gloss,split\nsub/a b.mp4,seña,train\nc.mp4,book,val\n",
    "excel": "\ufeffsep=;\r\nPath;Gloss;Split\r\nsub\\a b.mp4;Seña;Train\r\n;;\r\nc.mp4;BOOK;validation\r\n",
    "titled": "Clips, spring\n\nnotes\tlabel\tFile name\tsplit\nx\tseña\tsub/a b.mp4\ttrain\n\tbook\tc.mp4\tval\n\n",
    "quoted": '"path", "gloss", "split",\n"sub/a b.mp4", " seña ", "train",\n"c.mp4", "book", "dev",\n',
}


def list_examples(paths, split="train+val", **options):
    return select_examples(DatasetSpec(paths, split, **options))


def load_clips(paths, recognizer, **options):
    return load_dataset(list_examples(paths, **options), recognizer.loader, ExecutionOptions(workers=1))


@pytest.mark.parametrize("variant", MANIFESTS)
def test_manifest_variants_give_same_examples(variant, tmp_path):
    (tmp_path / "a.CSV").write_bytes(MANIFESTS[variant].encode())
    actual = [(example.source.path, example.gloss, example.split) for example in list_examples(tmp_path / "a.CSV")]
    assert actual == [(tmp_path / "sub" / "a b.mp4", "seña", "train"), (tmp_path / "c.mp4", "book", "val")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "path,gloss\na.mp4,seña\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "path,gloss\n".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", b"a.mp4,book\n", "expected a header row"),
        ("a.csv", b"path,gloss\na.mp4,\n", r"line 2 \(`a.mp4,`\) lacks its gloss"),
        ("a.csv", b'path,gloss,note\na.mp4,dog,"best take\nb.mp4,fish,\n', "line 2 has a quote that is not closed"),
        ("a.csv", b'path,gloss,note\na.mp4,dog,"best\nb.mp4,fish,"ok"\n', "line 2 has a quote that is not closed"),
        ("a.csv", b"a.mp4,book\npath,gloss\nz.mp4,dog\n", "line 1 .* is above the header"),
        ("a.csv", b"path,gloss,start,end\na.mp4,book,2,1\n", "line 2 .*start < end"),
        ("a.csv", b"path,gloss,start,end\na.mp4,book,soon,1\n", "line 2 .*`start`, got 'soon'"),
        ("a.csv", b"path;gloss;start;end\na.mp4;book;1,500;2,500\n", "'1,500', which is ambiguous"),
        ("a.json", b'{"v": {"subset": null, "action": [0, 1, 9]}}', "entry 'v': .*`subset`, got None"),
        ("a.json", b'{"v": {"subset": "test", "action": [0.5, 1, 9]}}', "an integer for `action`, got 0.5"),
        ("a.json", b'{"v": {}, "v": {}}', "'v' occurs 2 times"),
        ("a.csv", b"path,gloss\na.mp4,thank,you\n", "more cells than the header"),
        ("a.csv", b"path,gloss\n", "no clips"),
        ("a.json", b"[{", "not WLASL's or MS-ASL's"),
        ("a.npz", b"PK", "not a keypoint set"),
        ("a.xlsx", b"PK", "expected a directory"),
    ],
)
def test_ambiguous_or_corrupt_data_set_is_rejected(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(slrpipe.InputError, match=f"{name}: .*{message}"):
        list_examples(tmp_path / name)


@pytest.mark.parametrize("names", [["."], ["train.csv", "test.csv"]], ids=["directories", "manifests"])
def test_train_split_excludes_test_clips(names, tmp_path):
    for name in ("train/a/1.mp4", "test/a/2.mp4", "train/stray.mp4", "poses/a/3.npz"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    for split, name in (("train", "1"), ("test", "2")):
        (tmp_path / f"{split}.csv").write_text(f"path,gloss,split\n{split}/a/{name}.mp4,a,{split}\n")
    [example] = list_examples([tmp_path / name for name in names], "train")
    assert (example.source.path.name, example.gloss) == ("1.mp4", "a")


def create_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))


def list_glosses(paths, split="train", **options):
    return [example.gloss for example in list_examples(paths, split, **options)]


@pytest.mark.parametrize(
    ("text", "expected_glosses", "message"),
    [
        ("path,gloss,split\na.mp4,dog,train\nb.mp4,cow,trian\n", ["dog"], "'trian' is not train, val or test: 1 of"),
        ("path,gloss\n# a note, ignored\n# 1.mp4,dog\n# 2.mp4,cow\n", ["dog", "cow"], ""),
        ("path,gloss\n# a.mp4,dog\nb.mp4,cow\n", ["cow"], "commented out"),
        ("path,gloss\na.mp4,dog\n./a.mp4,dog\n", ["dog", "dog"], "1 of the clips are listed more than once"),
        ("path,gloss,start\na.mp4,dog,0\na.mp4,dog,1\n", ["dog", "dog"], ""),
        ("path,gloss,start_frame\na.mp4,dog,30\n", ["dog"], "`start_frame` is ignored"),
        ('path,gloss,note\na.mp4,dog,"x\nb.mp4,cow,5"\n', ["dog"], "join 2 lines"),
        ("path,label\na.mp4,1\nb.mp4,0.0\n", ["cow", "dog"], ""),
        ("path,label,word\na.mp4,1,fish\n", ["fish"], ""),
        ("path,gloss\na.mp4,30\n", ["30"], ""),
    ],
)
def test_manifest_row_is_read_or_reported(text, expected_glosses, message, tmp_path, caplog):
    create_files(tmp_path, ["a.mp4", "b.mp4", "# 1.mp4"])
    (tmp_path / "a.csv").write_text(text)
    assert list_glosses(tmp_path / "a.csv", class_names=["dog", "cow", "30"]) == expected_glosses
    assert message in caplog.text if message else not caplog.text


def test_file_name_keeps_its_dots_in_the_gloss(tmp_path):
    create_files(tmp_path, ["1.5.npz", "IX.1.MP4", "losear.mp4", "st. louis.mp4.npz", "st. paul.pose"])
    assert list_glosses(tmp_path) == ["1.5", "ix.1", "losear", "st. louis", "st. paul"]


def test_files_of_unknown_types_are_counted(tmp_path, caplog):
    create_files(tmp_path, ["README.md", "cow/1.xyz", "dog/1.mp4", "dog/2.braw"])
    assert list_glosses(tmp_path) == ["dog"]
    assert caplog.messages == [
        f"{tmp_path / 'cow'}: no videos or pose files, 1 other files skipped",
        f"{tmp_path}: 1 other files skipped ('.braw')",
    ]


def test_gloss_that_is_not_utf8_is_rejected(tmp_path):
    create_files(tmp_path, [os.fsdecode(b"caf\xe9/1.mp4")])
    with pytest.raises(slrpipe.InputError, match=r"'caf\\udce9' is not valid UTF-8"):
        list_glosses(tmp_path)


def test_clip_that_is_linked_under_two_glosses_keeps_both(tmp_path, caplog):
    create_files(tmp_path, ["cow/1.mp4", "dog/2.mp4"])
    links = {"puppy": "dog", "cow/2.mp4": "dog/2.mp4", "cow/other": "dog", "dog/other": "cow", "dog/up": "."}
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    actual = [(example.gloss, example.source.path.name) for example in list_examples(tmp_path)]
    assert actual == [("cow", "1.mp4"), ("cow", "2.mp4"), ("dog", "2.mp4"), ("puppy", "2.mp4")]
    assert "links to directories of other glosses" in caplog.text
    assert "listed more than once" in caplog.text


def test_numeric_classes_keep_their_numbers_through_teach_and_evaluate(poses, tmp_path):
    clips = {example.stem: {"subset": "test", "action": [index, 1, -1]} for index, example in enumerate(EXAMPLES, 1)}
    (annotations := tmp_path / "nslt.json").write_text(json.dumps(clips))
    slrpipe.teach(annotations, checkpoint := tmp_path / "a.safetensors", checkpoint=TINY_CHECKPOINT, videos=poses)
    recognizer = slrpipe.Recognizer(checkpoint)
    assert recognizer.glosses == ["1", "2", "3"]
    assert slrpipe.evaluate(annotations, recognizer, videos=poses).top1 == 100


def test_poses_of_videos_are_cached(tiny_recognizer, tmp_path, monkeypatch):
    shutil.copy(EXAMPLES[0], tmp_path)
    expected = load_clips(tmp_path, tiny_recognizer).clips
    monkeypatch.setenv("SLRPIPE_BLAZE_WEIGHTS", str(tmp_path / "absent"))
    np.testing.assert_array_equal(load_clips(tmp_path, tiny_recognizer).clips, expected)


def test_keypoint_set_may_hold_a_static_letter(pose, tiny_recognizer, tmp_path):
    static_joints = np.repeat(pose.keypoints[30:31, WHOLEBODY_INDICES], 32, 0)
    np.savez(tmp_path / "set.npz", keypoints=[static_joints / [175, 175, 1]], gloss=["b"])
    dataset = load_clips(tmp_path / "set.npz", tiny_recognizer)
    assert (len(dataset.clips), dataset.failures) == (1, [])


@pytest.fixture
def authors_array(pose, tmp_path):
    joints = paper.loop_to_stored_length(pose.keypoints[:, WHOLEBODY_INDICES])
    np.save(path := tmp_path / "val_data_joint.npy", joints.transpose(2, 0, 1)[None, ..., None])
    return path


def test_stored_joints_give_same_clip_as_pose_file(authors_array, pose, tiny_recognizer, tmp_path):
    joints = pose.keypoints[::2, WHOLEBODY_INDICES] / [175, 175, 1]
    np.savez(tmp_path / "set.npz", keypoints=[joints], gloss=["Book"], video_id=["1"])
    (tmp_path / "val_label.pkl").write_bytes(pickle.dumps((["a"], [0])))
    dataset = load_clips([tmp_path / "set.npz", authors_array], tiny_recognizer, class_names=EXAMPLE_GLOSSES)
    expected = tiny_recognizer.loader.profile.preprocess_pose(pose).joints
    assert [example.gloss for example in dataset.examples] == ["book", "book"]
    np.testing.assert_allclose(dataset.clips, [expected, expected], atol=1e-4)


def test_label_pickle_runs_no_code(authors_array, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    (tmp_path / "val_label.pkl").write_bytes(pickle.dumps((["a"], [Payload()])))
    with pytest.raises(slrpipe.InputError, match=r"val_label\.pkl: it references"):
        list_examples(authors_array)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    "data",
    [
        *(pickle.dumps((["a"], [1]), protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)),
        b"((lp0\nS'caf\\xe9'\np1\na(lp2\nI1\natp3\n.",  # Python 2's default protocol
        b"\x80\x02]q\x00U\x04caf\xe9q\x01a]q\x02K\x01a\x86q\x03.",
    ],
)
def test_label_pickle_of_python_2_or_3_is_read(data, authors_array, tmp_path):
    (tmp_path / "val_label.pkl").write_bytes(data)
    assert list_glosses(authors_array, class_names=["dog", "cow"]) == ["cow"]


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02})" + b"q\x00h\x00\x86" * 80 + b"K\x01s.",
        b"\x80\x02])" + b"q\x00h\x00\x86" * 80 + b"a]K\x01a\x86.",
        b"\x80\x02]r\xff\xff\xff\x7f.",
    ],
    ids=["nested key", "nested name", "memo index"],
)
def test_label_pickle_that_takes_unbounded_resources_is_rejected(data, authors_array, tmp_path):
    (tmp_path / "val_label.pkl").write_bytes(data)
    with pytest.raises(slrpipe.InputError, match=r"val_label\.pkl: "):
        list_examples(authors_array)
