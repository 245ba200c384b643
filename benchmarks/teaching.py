"""Measure what `teach --add` does to known glosses when it gets one clip of each.

python benchmarks/teaching.py DATA... [--checkpoint FILE] [--split NAME] [--videos DIRECTORY] [--weights N...]

Only clips that the checkpoint was not trained on are used. Two clips show the same signer if they have the same signer
ID or, without IDs, the same framing. `--weights` are the values of `TRAINED_ROW_WEIGHT` to compare.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from timing import print_row

import slrpipe
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.examples import Example
from slrpipe.data.fingerprints import compute_fingerprints
from slrpipe.data.loading import LabelledDataset, load_dataset
from slrpipe.data.sources import ClipLoader, Source
from slrpipe.models.checkpoint import Checkpoint, get_inherited_training_clips
from slrpipe.models.classifier import Classifier, normalize_vectors
from slrpipe.models.scoring import VocabularyScorer
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.pose.wholebody import NOSE, SHOULDERS
from slrpipe.training.few_shot import TRAINED_ROW_WEIGHT, build_checkpoint, compute_prototypes

EPISODE_COUNT = 5
GLOSSES_PER_EPISODE = 100
MIN_COPY_COSINE = 0.999  # WLASL lists some recordings twice
# The largest distance between two clips' noses or shoulders, in shoulder widths. Of the pairs of WLASL100 videos of one
# gloss in `wlasl-videos` train and val, one signer ID is shared by 96% below the first, and 2% above the second.
MAX_SAME_SIGNER_DISTANCE, MIN_OTHER_SIGNER_DISTANCE = 0.1, 0.5
GROUP_NAMES = ("the same signer's other clips", "other signers' clips", "the other glosses", "the taught clips")


@dataclass(frozen=True)
class Clips:
    labels: np.ndarray  # (N,)
    embeddings: np.ndarray  # (N, streams, features)
    is_copy: np.ndarray  # (N, N)
    signer_distances: np.ndarray  # (N, N): NaN for a pair of different glosses


def load_untrained_clips(spec: DatasetSpec, recognizer: slrpipe.Recognizer) -> Clips:
    if not (training_clips := get_inherited_training_clips(recognizer.checkpoint)).complete:
        print("The checkpoint's record of its training clips is incomplete: DATA must not contain them")
    listed = [example for example in select_examples(spec) if example.gloss in recognizer.glosses]
    matches = training_clips.match_fingerprints(compute_fingerprints(LabelledDataset([], listed, [])))
    if not (examples := [example for example, match in zip(listed, matches, strict=True) if not match]):
        raise SystemExit("the checkpoint was trained on every clip")
    dataset = load_dataset(examples, recognizer.loader, ExecutionOptions())
    embeddings, labels = recognizer.ensemble.compute_embeddings(dataset.clips), dataset.get_labels(recognizer.glosses)
    distances = np.full((len(labels), len(labels)), np.nan)
    loader = replace(recognizer.loader, use_cache=True)
    for first, second in np.argwhere((labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)):
        distances[first, second] = compute_signer_distance(dataset.examples[first], dataset.examples[second], loader)
    directions = normalize_vectors(embeddings[:, 0])
    return Clips(labels, embeddings, directions @ directions.T > MIN_COPY_COSINE, distances)


def compute_signer_distance(first: Example, second: Example, loader: ClipLoader) -> float:
    if first.signer_id and second.signer_id:
        return 0 if first.signer_id == second.signer_id else np.inf
    if not isinstance(first.source, Source) or not isinstance(second.source, Source):
        return np.nan
    (size, points), (other_size, other_points) = (measure_framing(clip.source, loader) for clip in (first, second))
    return abs(points - other_points).max() / max(abs(points[1] - points[2]), 1) if size == other_size else np.inf


@cache
def measure_framing(source: Source, loader: ClipLoader) -> tuple[tuple[int, int], np.ndarray]:
    """Return the frame's size, and the median positions of the nose and the shoulders as complex numbers."""
    pose = loader.load_source_pose(source)
    return pose.size, np.median(pose.keypoints[:, [NOSE, *SHOULDERS], :2], axis=0) @ [1, 1j]


def draw_episode(clips: Clips, seed: int) -> list[np.ndarray]:
    """Return a mask of the clips in each of `GROUP_NAMES`. Clips whose signer has a second clip are taught first."""
    is_same_signer = (clips.signer_distances < MAX_SAME_SIGNER_DISTANCE) & ~clips.is_copy
    order = np.random.default_rng(seed).permutation(len(clips.labels))
    order = order[np.argsort(~is_same_signer.any(1)[order], kind="stable")]
    taught_count = min(GLOSSES_PER_EPISODE, len(np.unique(clips.labels)) - 1)
    taught = order[np.sort(np.unique(clips.labels[order], return_index=True)[1])[:taught_count]]
    masks = (
        is_same_signer[taught].any(0),
        (clips.signer_distances[taught] > MIN_OTHER_SIGNER_DISTANCE).any(0),
        ~np.isin(clips.labels, clips.labels[taught]),
    )
    is_query = ~clips.is_copy[taught].any(0)
    return [*(mask & is_query for mask in masks), np.isin(np.arange(len(order)), taught)]


def find_correct_clips(checkpoint: Checkpoint, clips: Clips) -> np.ndarray:
    scorer = VocabularyScorer(checkpoint, range(len(checkpoint.metadata.glosses)))
    return scorer(Classifier(checkpoint)(clips.embeddings)).scores.argmax(1) == clips.labels


def teach_clips(base: Checkpoint, clips: Clips, is_taught: np.ndarray, row_weight: float) -> Checkpoint:
    embeddings = normalize_vectors(clips.embeddings[is_taught])
    prototypes = compute_prototypes(embeddings, clips.labels[is_taught], base.metadata.glosses, base, row_weight)
    return build_checkpoint(base, prototypes, base.metadata.estimator, "", [], add=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--split", default="train+val")
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--weights", type=float, nargs="+", default=[TRAINED_ROW_WEIGHT])
    arguments = parser.parse_args()
    recognizer = slrpipe.Recognizer(arguments.checkpoint)
    clips = load_untrained_clips(DatasetSpec(arguments.data, arguments.split, arguments.videos), recognizer)
    episodes = np.array([draw_episode(clips, seed) for seed in range(EPISODE_COUNT)])  # (episodes, groups, N)
    clip_counts = episodes.sum((0, 2))
    was_correct = find_correct_clips(recognizer.checkpoint, clips)

    def compute_accuracies(is_correct: np.ndarray) -> np.ndarray:
        """Map (episodes, N) to each group's top-1, in percent."""
        return 100 * (episodes & is_correct[:, None]).sum((0, 2)) / np.where(clip_counts, clip_counts, np.nan)

    baseline = compute_accuracies(was_correct[None])
    print_row(f"top-1 on {len(was_correct):,} clips", *GROUP_NAMES)
    print_row("clips per episode", *(f"{count / EPISODE_COUNT:,.0f}" for count in clip_counts))
    print_row("before", *(f"{accuracy:.1f}" for accuracy in baseline))
    for weight in arguments.weights:
        checkpoints = (teach_clips(recognizer.checkpoint, clips, masks[-1], weight) for masks in episodes)
        accuracies = compute_accuracies(np.array([find_correct_clips(taught, clips) for taught in checkpoints]))
        cells = (f"{after:.1f} ({after - before:+.1f})" for before, after in zip(baseline, accuracies, strict=True))
        print_row(f"after, with a row weight of {weight:g}", *cells)


if __name__ == "__main__":
    main()
