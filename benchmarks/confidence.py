"""Measure how often signs outside the vocabulary are `confident`, and how often those inside it are.

python benchmarks/confidence.py UNKNOWN_DATA LABELLED_DATA... [--checkpoint FILE]

UNKNOWN_DATA has signs that the checkpoint lacks. Each LABELLED_DATA has signs of its glosses, and the first also
provides the clips to teach. Their `val` split is used, if they have several. Small vocabularies come from WLASL100.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import slrpipe
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.loading import load_dataset
from slrpipe.inference.vocabulary import select_class_indices
from slrpipe.models.checkpoint import Checkpoint
from slrpipe.models.classifier import Classifier, normalize_vectors
from slrpipe.models.scoring import VocabularyScorer
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.training.few_shot import build_checkpoint, compute_prototypes

DRAW_COUNT = 100
DRAWN_VOCABULARY_SIZES = (1, 2, 5)
TAUGHT_SIGN_COUNTS = (2, 5, 20, 100)


class EmbeddedClips(NamedTuple):
    glosses: np.ndarray  # (N,)
    embeddings: np.ndarray  # (N, streams, features)

    def select(self, mask: np.ndarray) -> EmbeddedClips:
        return EmbeddedClips(self.glosses[mask], self.embeddings[mask])


def embed_clips(path: Path, recognizer: slrpipe.Recognizer) -> EmbeddedClips:
    """Return the usable clips of a data set."""
    dataset = load_dataset(select_examples(DatasetSpec(path, "val", None, None)), recognizer.loader, ExecutionOptions())
    glosses = np.array([example.gloss for example in dataset.examples])
    return EmbeddedClips(glosses, recognizer.ensemble.compute_embeddings(dataset.clips))


def format_confident_rate(flag_batches: Sequence[np.ndarray]) -> str:
    flags = np.concatenate(flag_batches)
    return f"{flags.mean():.1%} of {len(flags):,}" if len(flags) else "no clips"


def measure_vocabularies(
    checkpoint: Checkpoint, unknown: EmbeddedClips, labelled_sets: Sequence[EmbeddedClips]
) -> None:
    glosses, generator = np.array(checkpoint.metadata.glosses), np.random.default_rng(0)
    wlasl100 = select_class_indices(checkpoint.metadata.glosses, "wlasl100")
    vocabularies = {
        size: [sorted(generator.choice(wlasl100, size, replace=False).tolist()) for _ in range(DRAW_COUNT)]
        for size in DRAWN_VOCABULARY_SIZES
    } | {100: [wlasl100], len(glosses): [list(range(len(glosses)))]}
    unknown_logits = Classifier(checkpoint)(unknown.embeddings)
    labelled_logits = [Classifier(checkpoint)(clips.embeddings) for clips in labelled_sets]
    for size, draws in vocabularies.items():
        rows = []
        for class_indices in draws:
            scorer = VocabularyScorer(checkpoint, class_indices)
            in_vocabulary = [
                logits[np.isin(clips.glosses, glosses[class_indices])]
                for clips, logits in zip(labelled_sets, labelled_logits, strict=True)
            ]
            rows.append([scorer(logits).is_confident for logits in (unknown_logits, *in_vocabulary)])
        print(f"vocabulary of {size}", *map(format_confident_rate, zip(*rows, strict=True)), sep="\t")


def measure_taught_checkpoints(
    base: Checkpoint, unknown: EmbeddedClips, labelled_sets: Sequence[EmbeddedClips]
) -> None:
    """Teach each sign from one clip, and measure the coverage on its other clips."""
    source, generator = labelled_sets[0], np.random.default_rng(0)
    for sign_count in TAUGHT_SIGN_COUNTS:
        rows = []
        for _ in range(DRAW_COUNT):
            glosses = generator.permutation(np.unique(source.glosses))[:sign_count].tolist()
            indices = [int(generator.choice(np.flatnonzero(source.glosses == gloss))) for gloss in glosses]
            embeddings = normalize_vectors(source.embeddings[indices])
            prototypes = compute_prototypes(embeddings, np.arange(len(glosses)), glosses, None)
            taught = build_checkpoint(base, prototypes, base.metadata.estimator, "", [], add=False)
            scorer = VocabularyScorer(taught, range(len(glosses)))
            other_sets = source.select(~np.isin(np.arange(len(source.glosses)), indices)), *labelled_sets[1:]
            clip_sets = unknown, *(clips.select(np.isin(clips.glosses, glosses)) for clips in other_sets)
            rows.append([scorer(Classifier(taught)(clips.embeddings)).is_confident for clips in clip_sets])
        print(f"{len(glosses)} taught signs", *map(format_confident_rate, zip(*rows, strict=True)), sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unknown_data", type=Path)
    parser.add_argument("labelled_data", type=Path, nargs="+")
    parser.add_argument("--checkpoint", type=Path)
    arguments = parser.parse_args()
    recognizer, paths = slrpipe.Recognizer(arguments.checkpoint), [arguments.unknown_data, *arguments.labelled_data]
    unknown, *labelled_sets = (embed_clips(path, recognizer) for path in paths)
    print("confident", *paths, sep="\t")
    measure_vocabularies(recognizer.checkpoint, unknown, labelled_sets)
    measure_taught_checkpoints(recognizer.checkpoint, unknown, labelled_sets)


if __name__ == "__main__":
    main()
