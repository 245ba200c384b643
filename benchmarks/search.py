"""Measure how often `search` finds a sign from another signer's example, and time a query over an hour.

python benchmarks/search.py accuracy FIRST_DIRECTORY SECOND_DIRECTORY [RECORDING_COUNT [CHECKPOINT]]
python benchmarks/search.py latency [FILE_COUNT]

Each directory holds pose files `GLOSS/NAME.npz`, and no signer is in both. A recording joins 40 signs of one
directory, and the other directory gives the example of each.
"""

import itertools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from joined_signs import JOIN_METHODS, LabelledSign, join_signs, list_shuffled_files, load_sign

import slrpipe
from slrpipe.inference.example_search import open_window_cache
from slrpipe.inference.window_index import WindowIndex, read_signature
from slrpipe.pose.estimators.blaze.weights import get_weights_directory
from slrpipe.pose.io.files import write_pose
from slrpipe.preprocessing.windows import STRIDE_BY_DURATION

SIGNS_PER_RECORDING = 40
METHOD_NAMES = ("cut", "trimmed, blended, 1.7x tempo")
EXAMPLES = Path(__file__).parents[1] / "examples"
HOUR_SECONDS = 3600
RUN_COUNT = 5


class SignFile(NamedTuple):
    path: Path
    sign: LabelledSign


def load_pairs(directories: list[Path], recognizer: slrpipe.Recognizer) -> Iterator[list[SignFile]]:
    """Yield one usable clip from each directory for each shared gloss, whether or not the model recognises it."""
    first, second = ({path.parent.name: path for path in list_shuffled_files(directory)} for directory in directories)
    for gloss in filter(second.__contains__, first):
        with suppress(slrpipe.InputError):
            yield [SignFile(path, load_sign(path, recognizer.loader.profile)) for path in (first[gloss], second[gloss])]


def measure_accuracy(first: str, second: str, recording_count: str = "3", checkpoint: str | None = None) -> None:
    """A match is right if its midpoint is within the sign."""
    recognizer, directories = slrpipe.Recognizer(checkpoint), [Path(first), Path(second)]
    pairs = list(itertools.islice(load_pairs(directories, recognizer), SIGNS_PER_RECORDING * int(recording_count)))
    for side, name in itertools.product((0, 1), METHOD_NAMES):
        is_right = []
        for group in itertools.batched(pairs, SIGNS_PER_RECORDING, strict=True):
            pose, spans = join_signs([pair[side].sign for pair in group], JOIN_METHODS[name])
            write_pose(pose, recording := Path(os.environ["SLRPIPE_CACHE"], "recording.npz"))
            for pair, (start, end, _) in zip(group, spans, strict=True):
                matches = slrpipe.search(pair[1 - side].path, recording, recognizer, topk=5, workers=1)
                is_right.append([start <= (match.start + match.end) / 2 <= end for match in matches])
        top1, top5 = (100 * np.mean([any(row[:count]) for row in is_right]) for count in (1, 5))
        print(f"{directories[side]}, {name}: first {top1:.1f}%, among five {top5:.1f}% of {len(is_right)}", flush=True)


def measure_latency(file_count: str = "1") -> None:
    """Time the command, from process start, with a cache of random embeddings for an hour of uninterrupted signing."""
    recognizer, generator, directory = slrpipe.Recognizer(), np.random.default_rng(0), Path(os.environ["SLRPIPE_CACHE"])
    seconds = HOUR_SECONDS / int(file_count)
    bounds = np.array(
        [
            (start, start + duration)
            for duration, stride in STRIDE_BY_DURATION.items()
            for start in np.arange(0, seconds, stride)
        ]
    )
    shape = len(bounds), len(recognizer.checkpoint.streams), recognizer.checkpoint.metadata.network.feature_count
    (corpus := directory / "corpus").mkdir()
    for file_index in range(int(file_count)):
        (path := corpus / f"{file_index}.mp4").touch()
        index = WindowIndex.create(np.ones(len(bounds), int), bounds, generator.standard_normal(shape, np.float32))
        open_window_cache(recognizer, None).write_entry(str(path), read_signature(str(path)), index)
    time_search(example := EXAMPLES / "book.mp4", corpus)  # compiles the networks
    new_examples = [shutil.copy(example, directory / f"{run_index}.mp4") for run_index in range(RUN_COUNT)]
    for name, examples in {"the same example": [example] * RUN_COUNT, "a new example video": new_examples}.items():
        wall_seconds, cpu_seconds = np.median([time_search(path, corpus) for path in examples], axis=0)
        print(f"{name}, {len(bounds) * int(file_count):,} windows: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU")


def time_search(example: Path, corpus: Path) -> np.ndarray:
    """Return the elapsed and the CPU seconds."""

    def read_clocks() -> np.ndarray:
        return np.array([time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    start = read_clocks()
    subprocess.run([sys.executable, "-m", "slrpipe", "search", example, corpus], check=True, capture_output=True)
    return read_clocks() - start


def main(mode: str, *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        variables = {"SLRPIPE_BLAZE_WEIGHTS": str(get_weights_directory()), "SLRPIPE_CACHE": directory}
        with mock.patch.dict(os.environ, variables):
            {"accuracy": measure_accuracy, "latency": measure_latency}[mode](*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
