import cv2
import numpy as np
import pytest

import slrpipe
from slrpipe.evaluation.confusion import (
    CELL_PIXELS,
    MOST_CONFUSED_GLOSS_COUNT,
    draw_cells,
    select_most_confused_glosses,
    write_confusion_matrix,
)


def draw_matrix(pair_counts, path):
    write_confusion_matrix(pair_counts, path)
    return cv2.imread(path, cv2.IMREAD_GRAYSCALE)


def test_cell_darkness_is_square_root_of_fraction_of_whole_row():
    image = draw_cells({("a", "a"): 2, ("a", "b"): 1, ("a", "omitted"): 1, ("b", "b"): 2}, ["a", "b"])
    assert image[2::CELL_PIXELS, 2::CELL_PIXELS].tolist() == [[int(255 * (1 - 0.5**0.5)), 127], [255, 0]]


@pytest.mark.parametrize("glosses", [("猫", "犬"), ("ä", "ö"), ("да", "ад"), ("x" * 200 + "1", "x" * 200 + "2")])
def test_non_ascii_and_long_labels_are_distinct(glosses, tmp_path):
    first, second = (draw_matrix({(gloss, gloss): 1}, tmp_path / f"{index}.png") for index, gloss in enumerate(glosses))
    assert not np.array_equal(first, second)
    assert len(first) < 600


def test_large_vocabulary_shows_only_most_confused_glosses(tmp_path):
    pair_counts = {(str(index), str(index)): 9 for index in range(2000)} | {("7", "1999"): 2, ("8", "5"): 3}
    assert select_most_confused_glosses(pair_counts)[:4] == ["8", "5", "7", "1999"]
    assert 0 < len(draw_matrix(pair_counts, tmp_path / "matrix.png")) - CELL_PIXELS * MOST_CONFUSED_GLOSS_COUNT < 150


def test_matrix_without_predictions_is_written(tmp_path):
    assert draw_matrix({}, tmp_path / "matrix.png").size


@pytest.mark.parametrize(("parameter", "suffix"), [("confusion", ".png"), ("out", ".csv")])
def test_evaluate_rejects_invalid_output_path_before_reading_data(parameter, suffix, tiny_recognizer, tmp_path):
    (tmp_path / f"existing{suffix}").touch()
    for name, message in (("new.jpg", f"ends in {suffix}"), (f"existing{suffix}", "already exists")):
        with pytest.raises(slrpipe.SlrpipeError, match=message):
            slrpipe.evaluate(tmp_path / "missing", tiny_recognizer, **{parameter: tmp_path / name})
