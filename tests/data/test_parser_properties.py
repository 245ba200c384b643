"""Seeded random inputs for the text parsers."""

import csv
import json
import random
import re

import pytest

from slrpipe import InputError
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.glosses import read_class_list

MUTATION_COUNT = 150
TOKENS = [*'",;\t\n\r #.-:[]{}019²', "null", "1e999", "NaN", "gloss", "id", "\\ud800", "9" * 30, "sep=", "# "]
MSASL_ENTRY = {"text": "a", "url": "?v=v", "file": "v", "start_time": 1, "end_time": 2, "box": [0, 0, 1, 1]}
WLASL_CLIP = {"video_id": "v", "frame_start": 1, "frame_end": 9, "split": "test", "bbox": [0, 0, 9, 9]}
SAMPLES = {
    "list.txt": "0 dog\n1 fish\n2 cow\n",
    "list.csv": "id,gloss\n2,cow\n0,dog\n1,fish\n",
    "list.tsv": "2\tcow\n0\tdog\n1\tfish\n",
    "list.json": '{"cow": 1, "dog": 0}',
    "manifest.csv": "path,label,split,start,end\nv.mp4,0,train,0:01.5,2\nv.mp4,1,test,3,4.5\n",
    "nslt.json": json.dumps({"v": {"subset": "test", "action": [0, 1, 9]}}),
    "wlasl.json": json.dumps([{"gloss": "a", "instances": [WLASL_CLIP]}]),
    "msasl.json": json.dumps([MSASL_ENTRY]),
}


def read_file_glosses(path):
    if path.name.startswith("list"):
        return read_class_list(path)
    return [example.gloss for example in select_examples(DatasetSpec(path, "test", path.parent, ["dog", "cow"]))]


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_gives_glosses_or_one_line_that_names_it(name, tmp_path):
    generator, path = random.Random(0), tmp_path / name
    (tmp_path / "v.mp4").touch()
    for _ in range(MUTATION_COUNT):
        text = SAMPLES[name]
        for _ in range(generator.randint(1, 4)):
            index = generator.randrange(len(text) + 1)
            text = text[:index] + generator.choice(["", *TOKENS]) + text[index + generator.choice([0, 1, 1, 5]) :]
        path.write_text(text)
        try:
            glosses = read_file_glosses(path)
        except InputError as error:
            glosses = []
            if not re.fullmatch(f"{re.escape(str(path))}: .+", str(error)):
                pytest.fail(f"{text!r}: {error}")
        assert all(gloss.encode() for gloss in glosses), text


def test_shuffled_class_table_round_trips(tmp_path):
    generator, path = random.Random(0), tmp_path / "a.csv"
    for _ in range(100):
        glosses = [f"{''.join(generator.choices('a1.,;|"', k=4))}g{index}" for index in range(5)]
        rows = generator.sample(list(enumerate(glosses)), len(glosses))
        step = generator.choice([1, -1])
        with path.open("w", newline="") as file:
            writer = csv.writer(file, delimiter=generator.choice(",;\t"))
            writer.writerows(row[::step] for row in [("id", "gloss"), *rows])
        assert read_class_list(path) == glosses
