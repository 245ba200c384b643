"""Gloss lists as people and spreadsheets save them."""

import pytest

from slrpipe import InputError
from slrpipe.data.glosses import get_class_names, read_class_list, read_glosses

GLOSS_LISTS = {
    "plain": "book\nthank you\nseña\nsign\n",
    "windows": "\ufeffbook\r\nthank you\r\nseña\r\nsign",
    "old mac": "book\rthank you\rseña\rsign\r",
    "typed": "\n  BOOK \n\nThank\u00a0 You\nsen\u0303a\nsign\n\n",
    "spreadsheet column": 'Gloss,,\n"book",,\n,,\nthank you,,\nseña,,\nsign,,\n',
    "titled table": "My signs;\n;\nid;gloss\n7;book\n3;thank you\n5;seña\n9;sign\n",
    "class list": "1\tthank you\n0\tbook\n2\tseña\n3\tsign\n",
    "numbered": "0 book\n1 thank you\n2 seña\n3 sign\n",
    "authors' table": "ClassId,EN\n0,book\n1,thank you\n2,seña\n3,sign\n",
    "fenced": "```csv\ngloss\nbook\nthank you\nseña\nsign\n```\n",
    "commented": "# my signs\nbook\nthank you\nseña\nsign\n",
}


@pytest.mark.parametrize("variant", GLOSS_LISTS)
def test_gloss_list_variants_give_same_glosses(variant, tmp_path):
    (tmp_path / "a.txt").write_bytes(GLOSS_LISTS[variant].encode())
    assert read_glosses(tmp_path / "a.txt") == ["book", "thank you", "seña", "sign"]


@pytest.fixture
def write_list(tmp_path):
    def write_text(text):
        (tmp_path / "a.txt").write_text(text)
        return tmp_path / "a.txt"

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        '[\n "dog",\n "fish",\n "cow"\n]',
        '{"cow": 2, "dog": 0, "fish": 1}',
        '{"classes": {"2": "cow", "0": "dog", "1": "fish"}}',
        '[{"id": 2, "gloss": "cow"}, {"id": "0", "gloss": "dog"}, {"id": 1.0, "gloss": "fish"}]',
        "id,gloss\n2,cow\n0,dog\n1,fish\n",
        "Gloss;clips;Class ID\ncow;1;2.0\ndog;2;0.0\nfish;3;1.0\n",
        ",gloss,code\n0,cow,2\n1,dog,0\n2,fish,1\n",
        "My classes\nlabel,word\n2,cow\n0,dog\n1,fish\n",
        "2E+00\tcow\n0E+00\tdog\n1.00E+00\tfish\n",
        "cow,2\ndog,0\nfish,1\n",
        "2 cow\n0 dog\n1 fish\n",
        "1. dog\n2. fish\n3. cow\n",
    ],
)
def test_class_list_is_ordered_by_id(text, write_list):
    assert read_class_list(write_list(text)) == ["dog", "fish", "cow"]


@pytest.mark.parametrize(
    "template", ["{gloss}", '"{gloss}"', "{index}\t{gloss}", "{index} {gloss}", '{index},"{gloss}"']
)
def test_glosses_may_contain_dots_digits_and_commas(template, write_list):
    glosses = ["[unclear]", "st. louis", "1.5", "30", "1 dollar", "2 weeks", "yes, please", "1,000", "losear"]
    text = "\n".join(template.format(index=index, gloss=gloss) for index, gloss in enumerate(glosses))
    assert read_class_list(write_list(text)) == glosses


def test_known_glosses_resolve_leading_numbers(write_list):
    path = write_list("1 dollar\n2 weeks\n")
    assert read_glosses(path, {"1 dollar", "2 weeks", "dollar", "weeks"}) == ["1 dollar", "2 weeks"]
    assert read_glosses(path, {"dollar", "weeks"}) == ["dollar", "weeks"]


def test_misspelling_is_corrected_in_wlasl_class_list(write_list):
    glosses = [*(f"sign{index}" for index in range(162)), "list", "losear"]
    assert read_class_list(write_list("\n".join(glosses)))[163] == "lose"


def test_class_list_numbered_from_one_names_labels_from_zero_or_one(write_list):
    class_names = read_class_list(write_list("1,dog\n2,fish\n3,cow\n"))
    assert get_class_names([0, 2], class_names) == get_class_names([1, 3], class_names) == ["dog", "cow"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        get_class_names([1, 2], class_names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\nA\n", "'a' is listed 2 times"),
        ("0 a\n1 b\n3 d\n", "3 follows"),
        ("id,gloss\n0,dog\n2,cow\n", "2 follows"),
        ("id,gloss\n0,dog\n1,\n2,cow\n", "line 3 .* has no gloss"),
        ("0,dog\n1,\n2,cow\n", "line 2 .* has no gloss"),
        ("id,gloss\n0,dog\n,fish\n1,cow\n", "line 3 .* has no class number"),
        (",dog\n1,fish\n2,cow\n", "line 1 .* has no class number"),
        ("n/a,dog\n1,fish\n2,cow\n", "line 1 .* has no class number"),
        ("id,gloss\n0,yes, please\n", "more cells than the header"),
        ("1 dollar\n2 weeks\n3 months\n", "class number or part of the gloss"),
        ("dog,perro\ncow,vaca\n", "expected one gloss a line"),
        ('["dog", "cow"', "not a JSON list"),
        ('["dog", null]', "entry 2"),
    ],
)
def test_ambiguous_class_list_is_rejected(text, message, write_list):
    with pytest.raises(InputError, match=message):
        read_class_list(write_list(text))
