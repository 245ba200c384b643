"""The paper's Table 1 at a small scale: the joint stream, trained on WLASL100's train split and evaluated on val.

python benchmarks/ablation.py WLASL100_DIRECTORY [EPOCHS [SEED_COUNT]]
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from timing import print_row

import slrpipe

# The paper's head and no bypass, so that only the DSTA blocks are measured. Mixing helps only in a longer run.
BASE_RECIPE = """
streams = ["joint"]
batch_size = 32
learning_rate = 1.2e-2
mixing = 0
[network]
widths = [16, 32, 64]
embedding = 0
"""
# Each row's network settings, and the paper's top-1 on WLASL2000.
ABLATIONS = {
    "full model": ("", 51.44),
    "without graph correlation": ('correlation = "none"', 49.25),
    "without super nodes": ("super_nodes = 0", 50.82),
    "without dynamic aggregation": ("aggregation = false", 50.23),
    "without PTCN": ("kernels = [9]\nptcns = 1", 49.69),
}


def main(data_directory: str, epochs: str = "20", seed_count: str = "2") -> None:
    def measure_top1(settings: str, seed: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            recipe, checkpoint = Path(directory, "recipe.toml"), Path(directory, "model.safetensors")
            recipe.write_text(BASE_RECIPE + settings)
            train_directory, val_directory = Path(data_directory, "train"), Path(data_directory, "val")
            slrpipe.train(train_directory, checkpoint, recipe=recipe, epochs=int(epochs), seed=seed, workers=1)
            return slrpipe.evaluate(val_directory, slrpipe.Recognizer(checkpoint), workers=1).top1

    print_row("network", "slrpipe, WLASL100 val", "per seed", "the paper, WLASL2000")
    seeds = range(int(seed_count))
    cores = os.sched_getaffinity(0)  # each run is pinned to one, or it would start a thread per core
    with ThreadPoolExecutor(len(cores), initializer=lambda: os.sched_setaffinity(0, {cores.pop()})) as executor:
        runs = [executor.map(measure_top1, [settings] * len(seeds), seeds) for settings, _ in ABLATIONS.values()]
        for (name, (_, paper_top1)), accuracies in zip(ABLATIONS.items(), map(list, runs), strict=True):
            print_row(name, f"{mean(accuracies):.1f}", ", ".join(f"{top1:.1f}" for top1 in accuracies), paper_top1)


if __name__ == "__main__":
    main(*sys.argv[1:])
