"""The results files that `review` opens."""

import numpy as np
import pytest

from helpers.review import build_row, write_rows
from slrpipe import InputError, Match, Prediction, Result, Sign, write_signs
from slrpipe.inference.export import RESULT_COLUMNS, write_table
from slrpipe.review.rows import Candidate, ResultRow, read_result_rows

AWKWARD_TEXTS = ["=A1", "$INDEX1", "-x", "a, b", 'say "hi"', "señá", "<b>&", "30", "# c"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_written_signs_round_trip(suffix, tmp_path):
    rng, signs = np.random.default_rng(0), []
    for index in range(100):
        glosses = rng.permutation(AWKWARD_TEXTS)[: rng.integers(0, 6)].tolist()
        predictions = tuple(
            Prediction(gloss, round(rng.random(), 4), () if rank else ("=b", "c")) for rank, gloss in enumerate(glosses)
        )
        path, signer = f"{rng.choice(AWKWARD_TEXTS)}.mp4", int(rng.integers(1, 4))
        signs.append(Sign(path=path, signer=signer, start=index / 8, end=index + 1, predictions=predictions))
    write_signs(signs, tmp_path / f"signs{suffix}")
    expected = [
        ResultRow(sign.path, sign.signer, sign.start, sign.end, [Candidate(**vars(each)) for each in sign.predictions])
        for sign in signs
    ]
    assert read_result_rows(tmp_path / f"signs{suffix}") == expected


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_confidence_of_search_row_is_its_similarity(suffix, tmp_path):
    match = Match(path="a.mp4", start=0, end=1, predictions=(Prediction("book", 0.5),), similarity=-0.25)
    write_signs([match], tmp_path / f"matches{suffix}")
    assert [row.confidence for row in read_result_rows(tmp_path / f"matches{suffix}")] == [-0.25]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_recognize_rows_keep_their_errors(suffix, tmp_path):
    results = [
        Result(path="a.mp4", predictions=(Prediction("book", 0.5),), confident=True, people=2),
        Result(path="b.mp4", error="no such file", code="unreadable"),
    ]
    write_table(tmp_path / f"results{suffix}", results, 2, RESULT_COLUMNS)
    rows = read_result_rows(tmp_path / f"results{suffix}")
    assert [(row.path, row.top_gloss, row.confident, row.start, row.error) for row in rows] == [
        ("a.mp4", "book", True, None, None),
        ("b.mp4", "", None, None, "no such file"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffstart,end,gloss,score,confident,gloss_2,score_2\r\n0.5,2.0,book,0.7500,yes,bible,0.1000\r\n",
        "My signs\n\nStart;End;Gloss;Score;Confident;Gloss 2;Score 2\n0,5;2;book;0,75;TRUE;bible;0,1\n;;;;\n",
    ],
    ids=["0.4.0", "spreadsheet"],
)
def test_table_without_path_opens(text, tmp_path):
    (tmp_path / "signs.csv").write_text(text)
    predictions = [Candidate("book", 0.75), Candidate("bible", 0.1)]
    assert read_result_rows(tmp_path / "signs.csv") == [ResultRow("", None, 0.5, 2, predictions, True)]


def test_file_name_with_undecodable_bytes_is_kept(tmp_path):
    [row] = read_result_rows(write_rows(tmp_path / "rows.jsonl", [build_row("se\udcf1a.mp4", "book")]))
    assert row.path == "se\udcf1a.mp4"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rows.txt", "x", "expected a .csv or .jsonl file"),
        ("rows.csv", "", "the file is empty"),
        ("rows.csv", "path,gloss\na.mp4,book\n", "the columns `gloss` and `score`"),
        ("rows.csv", "path,gloss,score\n", "no rows"),
        ("rows.csv", "path,gloss,score\na.mp4,book,nan\n", "line 2 .*got 'nan'"),
        ("rows.csv", "path,gloss,score\na,b.mp4,book,0.5\n", "line 2 .*more cells"),
        ("rows.csv", "path,gloss,score,signer\na.mp4,book,0.5,Ann\n", "line 2 .*`signer`"),
        ("rows.csv", "start,end,gloss,score\n2,1,book,0.5\n", "line 2 .*`start` <= `end`"),
        ("rows.jsonl", '\n{"path": "a.mp4", "predi', "line 2 .*truncated"),
        ("rows.jsonl", '{"path": "a\\u0000", "predictions": []}', "line 1 .*null character"),
        ("rows.jsonl", '{"top1": 50}', "line 1 .*neither `predictions` nor `error`"),
        ("rows.jsonl", '{"start": 1, "predictions": []}', "line 1 .*`start` <= `end`"),
        ("rows.jsonl", '{"predictions": [{"gloss": "a", "score": "high"}]}', "line 1 .*score"),
    ],
)
def test_invalid_file_gives_line_and_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_result_rows(tmp_path / name)
