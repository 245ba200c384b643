"""The times of an ELAN file's annotations, and the recordings that it links."""

import itertools
import unicodedata
from urllib.parse import quote

import numpy as np
import pytest

from helpers.elan_files import format_annotation, format_media_link, write_document, write_tiers
from slrpipe import InputError
from slrpipe.data.readers.elan import MAX_ELAN_BYTES, ElanDocument
from slrpipe.data.readers.elan_media import MediaFinder, get_time_origin


def format_aligned(annotation_id, first_slot, last_slot):
    return format_annotation(annotation_id, annotation_id, TIME_SLOT_REF1=first_slot, TIME_SLOT_REF2=last_slot)


def format_tier(name, parent, *annotations):
    attribute = f'PARENT_REF="{parent}"' if parent else 'PARTICIPANT="P1"'
    return f'<TIER TIER_ID="{name}" {attribute}>{"".join(annotations)}</TIER>'


@pytest.fixture
def document(tmp_path):
    slot_times = {"a": 1000, "u1": None, "u2": None, "u3": None, "b": 4000, "u4": None, "c": 6000, "u5": None}
    tiers = [  # a dependent tier precedes its parent
        format_tier("english", "morphemes", format_annotation("e", " R&D <1> ", ANNOTATION_REF="m2")),
        format_tier(
            "morphemes",
            "words",
            format_annotation("m2", "m2", ANNOTATION_REF="w2", PREVIOUS_ANNOTATION="m1"),
            format_annotation("m1", "", ANNOTATION_REF="w2"),
            format_annotation("m3", "dangling", ANNOTATION_REF="absent"),
        ),
        format_tier("phones", "words", format_aligned("p1", "u1", "u2"), format_aligned("p2", "u2", "u3")),
        format_tier(
            "words",
            "Sätze",
            format_aligned("w3", "u3", "b"),
            format_aligned("w1", "a", "u1"),
            format_aligned("w2", "u1", "u3"),
        ),
        format_tier(
            "Sätze",
            "",
            format_aligned("s1", "a", "b"),
            format_aligned("s2", "u4", "c"),
            format_aligned("s3", "c", "u5"),
        ),
        format_tier("cycle", "cycle"),
    ]
    return ElanDocument.read(write_document(tmp_path / "a.eaf", "", slot_times, "".join(tiers)))


@pytest.mark.parametrize(
    ("name", "expected_annotations"),
    [
        (unicodedata.normalize("NFD", "Sätze"), [(1, 4, "s1"), (5, 6, "s2")]),
        ("words", [(1, 2, "w1"), (2, 3, "w2"), (3, 4, "w3")]),
        ("phones", [(2, 2.5, "p1"), (2.5, 3, "p2")]),
        ("morphemes", [(2, 2.5, ""), (2.5, 3, "m2")]),
        ("english", [(2.5, 3, "R&D <1>")]),
    ],
)
def test_times_of_dependent_tiers_and_unaligned_slots(name, expected_annotations, document):
    tier = document.read_tier(name)
    assert [annotation[1:] for annotation in tier.annotations] == expected_annotations
    assert tier.participant == "P1"


def test_annotation_without_times_is_reported(document, caplog):
    document.read_tier("Sätze")
    assert "1 annotations of 'Sätze' have no duration" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_subdivisions_tile_their_parent_in_any_file_order(seed, tmp_path):
    generator = np.random.default_rng(seed)
    count = int(generator.integers(1, 30))
    slots = ["first", *map(str, range(count - 1)), "last"]
    aligned = [format_aligned(f"t{index}", *pair) for index, pair in enumerate(itertools.pairwise(slots))]
    symbolic = [
        format_annotation(f"s{index}", f"t{index}", ANNOTATION_REF="p", PREVIOUS_ANNOTATION=f"s{index - 1}")
        for index in range(count)
    ]
    tiers = format_tier("parent", "", format_aligned("p", "first", "last"))
    for name, annotations in (("aligned", aligned), ("symbolic", symbolic)):
        tiers += format_tier(name, "parent", *generator.permutation(annotations))
    slot_times = dict.fromkeys(generator.permutation(slots)) | {"first": 0, "last": 1000 * count}
    document = ElanDocument.read(write_document(tmp_path / "a.eaf", "", slot_times, tiers))
    for name in ("aligned", "symbolic"):
        annotations = document.read_tier(name, time_origin=0.5).annotations
        assert [item[1:] for item in annotations] == [(index + 0.5, index + 1.5, f"t{index}") for index in range(count)]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("word", "no tier is named 'word'.*'words', 'Sätze'"), (None, "required.*'english'"), ("cycle", "on itself")],
)
def test_unusable_tier_is_rejected(name, expected_message, document):
    with pytest.raises(InputError, match=expected_message):
        document.read_tier(name)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><ANNOTATION_DOCUMENT>&d;</ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "a.eaf">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ("<ANNOTATION_DOCUMENT><TIER>", "damaged, or not an ELAN file"),
        ("<html/>", "root element is 'html'"),
        ('<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="PAL-frames"/></ANNOTATION_DOCUMENT>', "PAL-frames"),
        ("", "empty"),
    ],
)
def test_malformed_file_is_rejected(content, expected_message, tmp_path):
    (tmp_path / "a.eaf").write_text(content)
    with pytest.raises(InputError, match=expected_message):
        ElanDocument.read(tmp_path / "a.eaf")


def test_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "a.eaf").open("wb") as file:
        file.truncate(MAX_ELAN_BYTES + 1)
    with pytest.raises(InputError, match="past the limit"):
        ElanDocument.read(tmp_path / "a.eaf")


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"video")
    return path


@pytest.mark.parametrize(
    ("url", "relative_url", "video_name", "videos_name"),
    [
        ("file://{root}/media/" + quote("Gespräch 1.mp4"), "", "media/Gespräch 1.mp4", None),
        ("file:{root}/media/100%25.mp4", "", "media/100%25.mp4", None),
        ("file:///D:/old/a b.mp4", "../media/a b.mp4", "media/a b.mp4", None),
        ("file:///D:/old/b.mp4", "file:../media/b.mp4", "media/b.mp4", None),
        ("file:///D:\\old\\B.MP4", "", "annotations/b.mp4", None),
        ("https://example.invalid/b.mp4", "", "media/2020/b.mp4", "media"),
        ("file:///old/b.mpg", "", "media/b.mp4", "media"),
        ("file:///old/b.mp4", "", "poses/b.mp4.npz", "poses"),
        ("file:///old/b.mp4", "", "annotations/session.mov", None),
        ("file:///old/b.mp4", "", "media/renamed.mp4", "media/renamed.mp4"),
    ],
)
def test_linked_media_is_found_with_its_offset(url, relative_url, video_name, videos_name, tmp_path):
    video = create_file(tmp_path / video_name)
    audio_link = format_media_link(create_file(tmp_path / "a.wav"), 70, mime_type="audio/x-wav")
    links = audio_link + format_media_link(url.format(root=tmp_path), 1500, relative_url)
    document = ElanDocument.read(write_tiers(tmp_path / "annotations" / "session.eaf", links, {}))
    media = MediaFinder(videos_name and tmp_path / videos_name).find_media(document)
    assert (media.path.resolve(), media.time_origin) == (video, 1.5)


def test_each_camera_has_its_own_offset(tmp_path, caplog):
    links = "".join(format_media_link(f"{name}.mp4", 1000 * index) for index, name in enumerate("abc"))
    document = ElanDocument.read(write_tiers(tmp_path / "session.eaf", links, {}))
    with pytest.raises(InputError, match=r"a\.mp4 was not found"):
        MediaFinder().find_media(document)
    videos = [create_file(tmp_path / name) for name in ("b.mp4", "c.mp4")]
    assert MediaFinder().find_media(document) == (videos[0], 1)
    assert "2 linked recordings exist" in caplog.text
    assert get_time_origin(document, tmp_path / "poses" / "c.mp4.npz") == 2


def test_name_in_several_directories_is_resolved_only_by_link(tmp_path):
    videos = [create_file(tmp_path / name / "front.mp4") for name in "ab"]
    linked = ElanDocument.read(write_tiers(tmp_path / "1.eaf", format_media_link("a/front.mp4"), {}))
    assert MediaFinder(tmp_path).find_media(linked).path == videos[0]
    unlinked = ElanDocument.read(write_tiers(tmp_path / "2.eaf", format_media_link("c/front.mp4"), {}))
    with pytest.raises(InputError, match="may be"):
        MediaFinder(tmp_path).find_media(unlinked)
