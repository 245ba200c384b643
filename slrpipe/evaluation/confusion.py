"""Draw a confusion matrix as a PNG file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
lazy import cv2

from slrpipe.utils.files import create_atomically
from slrpipe.utils.logs import escape_control_characters

MAX_FULL_MATRIX_GLOSS_COUNT = 100
MOST_CONFUSED_GLOSS_COUNT = 40  # drawn for a larger vocabulary
MAX_LABEL_LENGTH = 40
MAX_PRINTED_COUNT = 999  # a larger count does not fit in a cell
CELL_PIXELS = 24
MARGIN_PIXELS = 8
LABEL_FONT_SIZE, COUNT_FONT_SIZE = 15, 11
BLACK, GRID_GREY, WHITE = 0, 225, 255


def write_confusion_matrix(pair_counts: Mapping[tuple[str, str], int], path: Path) -> None:
    """Draw a row for each true gloss and a column for each prediction. A cell darkens with its fraction of the row."""
    all_glosses = {gloss for pair in pair_counts for gloss in pair}
    glosses, caption = sorted(all_glosses), ""
    if len(glosses) > MAX_FULL_MATRIX_GLOSS_COUNT:
        glosses = select_most_confused_glosses(pair_counts)
        caption = f" (the {len(glosses)} most confused of {len(all_glosses):,})"
    labels = [_format_label(gloss) for gloss in glosses]
    row_labels, column_labels = _draw_lines(labels, align_right=True), np.rot90(_draw_lines(labels))
    corner = np.full((len(column_labels),) * 2, WHITE, np.uint8)
    image = np.block([[corner, column_labels], [row_labels, draw_cells(pair_counts, glosses)]])
    image = _add_axis_titles(image, "True gloss", f"Predicted gloss{caption}", len(corner))
    with create_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", image)[1].tobytes())


def select_most_confused_glosses(pair_counts: Mapping[tuple[str, str], int]) -> list[str]:
    """Return the glosses of the most frequent errors, with the two of each error adjacent where possible."""
    pairs = sorted(pair_counts, key=lambda pair: (pair[0] == pair[1], -pair_counts[pair], pair))
    return list(dict.fromkeys(gloss for pair in pairs for gloss in pair))[:MOST_CONFUSED_GLOSS_COUNT]


def _format_label(gloss: str) -> str:
    """Shorten a long gloss in the middle, since the variants of a sign differ at the end."""
    label = "".join(map(_escape_missing_glyph, escape_control_characters(gloss)))
    half_length = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[:half_length]}…{label[1 - half_length :]}"


def _escape_missing_glyph(character: str) -> str:
    """Return an escape such as `\\u732b` if the font lacks `character`, which OpenCV would draw as `?`."""
    is_missing = not character.isascii() and np.array_equal(_draw_lines([character]), _draw_lines(["?"]))
    return ascii(character)[1:-1] if is_missing else character


def draw_cells(pair_counts: Mapping[tuple[str, str], int], glosses: Sequence[str]) -> np.ndarray:
    row_totals: Counter[str] = Counter()
    for (true_gloss, _), count in pair_counts.items():
        row_totals[true_gloss] += count
    image = np.full((CELL_PIXELS * len(glosses),) * 2, WHITE, np.uint8)
    for row, column in np.ndindex(len(glosses), len(glosses)):
        if count := pair_counts.get((glosses[row], glosses[column]), 0):
            shade = int(WHITE * (1 - (count / row_totals[glosses[row]]) ** 0.5))
            cell = np.full((CELL_PIXELS, CELL_PIXELS), shade, np.uint8)
            if count <= MAX_PRINTED_COUNT:
                x = (CELL_PIXELS - _measure_text(str(count), COUNT_FONT_SIZE)) // 2
                _draw_text(cell, str(count), x, 0, COUNT_FONT_SIZE, WHITE if shade < WHITE // 2 else BLACK)
            top, left = CELL_PIXELS * row, CELL_PIXELS * column
            image[top : top + CELL_PIXELS, left : left + CELL_PIXELS] = cell
    image[::CELL_PIXELS] = image[:, ::CELL_PIXELS] = image[-1:] = image[:, -1:] = GRID_GREY
    return image


def _draw_lines(lines: Sequence[str], *, align_right: bool = False) -> np.ndarray:
    """Return an image with a line of text for each row of cells, as wide as the longest."""
    widths = [_measure_text(line, LABEL_FONT_SIZE) for line in lines]
    image = np.full((CELL_PIXELS * len(lines), max(widths, default=0) + 2 * MARGIN_PIXELS), WHITE, np.uint8)
    for row, (line, width) in enumerate(zip(lines, widths, strict=True)):
        x = MARGIN_PIXELS + (max(widths) - width if align_right else 0)
        _draw_text(image, line, x, CELL_PIXELS * row, LABEL_FONT_SIZE, BLACK)
    return image


def _add_axis_titles(image: np.ndarray, row_title: str, column_title: str, label_pixels: int) -> np.ndarray:
    """Add a title to the left of the rows and above the columns. Each starts at the first cell."""
    left_title, top_title = np.rot90(_draw_lines([row_title])), _draw_lines([column_title])
    start = CELL_PIXELS + label_pixels
    size = max(CELL_PIXELS + len(image), start + len(left_title), start + top_title.shape[1]) + MARGIN_PIXELS
    canvas = np.full((size, size), WHITE, np.uint8)
    for part, top, left in ((image, CELL_PIXELS, CELL_PIXELS), (left_title, start, 0), (top_title, 0, start)):
        canvas[top : top + part.shape[0], left : left + part.shape[1]] = part
    return canvas


def _measure_text(text: str, font_size: int) -> int:
    return int(cv2.getTextSize((0, 0), text, (0, 0), cv2.FontFace("sans"), font_size)[2])


def _draw_text(image: np.ndarray, text: str, x: int, top: int, font_size: int, shade: int) -> None:
    """Centre `text` vertically in the row of cells that starts at `top`."""
    baseline = top + CELL_PIXELS // 2 + font_size // 3 + 1
    cv2.putText(image, text, (x, baseline), (shade,), cv2.FontFace("sans"), font_size)
