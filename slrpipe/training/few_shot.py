"""Build a checkpoint for new signs without training: a sign's classifier row is the mean embedding of its clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slrpipe.data.datasets import DatasetSpec, TierNames, select_examples
from slrpipe.data.discovery import Paths
from slrpipe.data.examples import respell_examples
from slrpipe.data.fingerprints import Fingerprint, compute_fingerprints
from slrpipe.data.glosses import read_class_list
from slrpipe.data.loading import load_dataset
from slrpipe.data.signers import list_signer_ids
from slrpipe.data.sources import ClipLoader
from slrpipe.errors import SlrpipeError
from slrpipe.evaluation.metrics import compute_percentage
from slrpipe.models.backends import load_ensemble
from slrpipe.models.checkpoint import Checkpoint, get_checkpoint_path, get_inherited_training_clips, read_checkpoint
from slrpipe.models.classifier import WEIGHT_KEY, normalize_vectors, sum_by_label
from slrpipe.models.fusion import fuse_streams
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.pose.options import PoseOptions
from slrpipe.preprocessing.profiles import get_profile
from slrpipe.utils.files import create_atomically
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

MIN_COLLISION_COSINE = 0.7
TRAINED_ROW_WEIGHT = 4.0  # in clips: `benchmarks/teaching.py` measures the effect of other values


@dataclass(frozen=True)
class TeachingReport:
    """What `teach` learned, and how well its signs are separated.

    Attributes:
        glosses: The glosses that were taught.
        clips: The number of usable clips.
        leave_one_out: Top-1 accuracy in percent, with each clip classified by prototypes that omit it. None if no
            sign has two clips.
        left_out: The number of clips that `leave_one_out` is measured on: those of signs with at least two.
        collisions: Pairs of glosses whose prototypes are similar, or that the leave-one-out test confused.
        failures: The error message of each unusable clip, by its name.
        signers: The number of distinct signer IDs among the usable clips.
        leave_one_signer_out: Top-1 accuracy in percent, with each clip classified by prototypes that omit every clip
            of its signer. None if no clip can be tested.
        signer_left_out: The number of clips that `leave_one_signer_out` is measured on: those with a signer ID whose
            sign has a prototype without that signer.
    """

    glosses: list[str]
    clips: int
    leave_one_out: float | None
    left_out: int
    collisions: list[tuple[str, str]]
    failures: dict[str, str]
    signers: int
    leave_one_signer_out: float | None
    signer_left_out: int


@dataclass(frozen=True)
class Prototypes:
    glosses: Sequence[str]
    sums: np.ndarray  # (glosses, streams, features): the sum of each gloss's unit-length embeddings

    @property
    def directions(self) -> np.ndarray:
        return normalize_vectors(self.sums)

    @property
    def weights(self) -> dict[str, float]:
        """The length of each sum, in clips, unless it is that of a trained row."""
        lengths = (round(length, 3) for length in np.linalg.norm(self.sums, axis=2).mean(1).tolist())
        return {
            gloss: length
            for gloss, length in zip(self.glosses, lengths, strict=True)
            if length not in (0, TRAINED_ROW_WEIGHT)
        }

    def compute_cosines(self, embeddings: np.ndarray) -> np.ndarray:
        """Map unit-length embeddings (N, streams, features) to (N, streams, glosses)."""
        return (embeddings.swapaxes(0, 1) @ self.directions.transpose(1, 2, 0)).swapaxes(0, 1)


def teach(
    data: Paths,
    out: str | Path,
    *,
    checkpoint: str | Path | None = None,
    add: bool = False,
    split: str = "train",
    glosses: str | Path | None = None,
    videos: str | Path | None = None,
    tier: TierNames = (),
    signer: int | None = None,
    pose: str | PoseOptions | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> TeachingReport:
    """Build a checkpoint for new signs from one or more clips of each, without training.

    Args:
        data: One or more data sets, in the formats that `evaluate` reads.
        out: The `.safetensors` file to create.
        checkpoint: The checkpoint whose networks compute the embeddings. The default is the bundled model.
        add: Keep the glosses of `checkpoint`. If one is taught again, its trained row counts as four clips.
        split: The split of `data` to use, or several joined by `+`, if it has more than one.
        glosses: A gloss list file that names numeric labels.
        videos: The directory of the clips that a manifest or an annotation file names, or one `.eaf` file's video.
        tier: The tier of `.eaf` files that holds the glosses, or several.
        signer: The person who signs `tier`, numbered as in `spot`. The default is whoever moves most in its spans.
        pose: The pose estimator's name or options. The default is the estimator that `checkpoint` names.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: The number of worker processes that read clips. The default is one for each core, or two for each GPU.
        progress: Show a progress bar on stderr.

    Returns:
        The taught glosses, their leave-one-out accuracy, and their collisions.

    Raises:
        SlrpipeError: `out` already exists, an input is invalid, `checkpoint` has no embedding, or the result would
            have fewer than two glosses.
    """
    base_path = get_checkpoint_path(checkpoint)
    base = read_checkpoint(base_path)
    pose_options = PoseOptions.resolve(pose, base.metadata.estimator, device)
    if not base.metadata.network.embedding:
        raise SlrpipeError(
            f"{base_path}: its network has no embedding to teach with: fine-tune it with `train` and `start` (--from)"
        )
    with create_atomically(Path(out)) as temporary_path:
        spec = DatasetSpec(data, split, videos, read_class_list(Path(glosses)) if glosses else None, tier, signer)
        loader = ClipLoader(pose_options, get_profile(base.metadata.profile))
        # Without `add`, only a spelling from an ELAN file replaces the data's.
        spellings = [gloss for gloss in base.metadata.glosses if add or gloss != gloss.lower()]
        examples = respell_examples(select_examples(spec), spellings)
        dataset = load_dataset(examples, loader, ExecutionOptions(workers, progress=progress))
        taught_glosses = sorted({example.gloss for example in dataset.examples})
        all_glosses = list(dict.fromkeys([*base.metadata.glosses, *taught_glosses])) if add else taught_glosses
        if len(all_glosses) < 2:
            raise SlrpipeError("a recogniser needs at least two signs: add signs to `data`, or set `add`")
        embeddings = normalize_vectors(load_ensemble(base, pose_options.device).compute_embeddings(dataset.clips))
        labels = dataset.get_labels(all_glosses)
        prototypes = compute_prototypes(embeddings, labels, all_glosses, base if add else None)
        origin = f"{base.metadata.origin}; then taught {len(taught_glosses)} signs from {len(labels)} clips"
        fingerprints = compute_fingerprints(dataset)
        build_checkpoint(base, prototypes, pose_options.name, origin, fingerprints, add=add).save(temporary_path)

    is_tested = np.bincount(labels)[labels] > 1
    matches = get_inherited_training_clips(base).match_fingerprints(fingerprints[: len(labels)])
    if trained_count := int(np.array(matches, bool)[is_tested].sum()):
        logger.warning(
            "%s was trained on %d of the tested clips, so their accuracy is optimistic", base_path, trained_count
        )
    tested_labels = labels[is_tested]
    predictions = predict_leave_one_out(embeddings[is_tested], tested_labels, prototypes, base)
    predicted_pairs = list(zip(tested_labels.tolist(), predictions.tolist(), strict=True))
    signer_ids = np.array([example.signer_id for example in dataset.examples])
    signer_outcomes = evaluate_leave_one_signer_out(embeddings, labels, signer_ids, all_glosses, base, add=add)
    return TeachingReport(
        glosses=taught_glosses,
        clips=len(labels),
        leave_one_out=compute_percentage((predictions == tested_labels).tolist()),
        left_out=len(tested_labels),
        collisions=find_collisions(prototypes, np.unique(labels), predicted_pairs),
        failures={example.name: str(error) for example, error in dataset.failures},
        signers=len(list_signer_ids(dataset.examples)),
        leave_one_signer_out=compute_percentage(signer_outcomes),
        signer_left_out=len(signer_outcomes),
    )


def compute_prototypes(
    embeddings: np.ndarray,
    labels: np.ndarray,
    glosses: Sequence[str],
    extended: Checkpoint | None,
    trained_row_weight: float = TRAINED_ROW_WEIGHT,
) -> Prototypes:
    """Sum `embeddings` (N, streams, features) by label, and add the rows of `extended`, whose glosses come first."""
    sums = sum_by_label(embeddings, labels, len(glosses))
    if extended:
        rows = np.stack([weights[WEIGHT_KEY] for weights in extended.streams.values()], 1)
        metadata = extended.metadata
        row_weights = [metadata.prototype_weights.get(gloss, trained_row_weight) for gloss in metadata.glosses]
        sums[: len(rows)] += normalize_vectors(rows) * np.array(row_weights, np.float32)[:, None, None]
    return Prototypes(glosses, sums)


def build_checkpoint(
    base: Checkpoint,
    prototypes: Prototypes,
    estimator: str,
    origin: str,
    fingerprints: Sequence[Fingerprint],
    *,
    add: bool,
) -> Checkpoint:
    """Return `base` with `prototypes` as its classifiers. Without `add`, relations between its glosses are dropped."""
    metadata = base.metadata.model_copy(
        update={
            "glosses": tuple(prototypes.glosses),
            "estimator": estimator,
            "origin": origin,
            "training_clips": get_inherited_training_clips(base).add_fingerprints(fingerprints),
            "prototype_weights": prototypes.weights,
            **({} if add else {"lookalikes": {}, "synonyms": ()}),
        }
    )
    streams = {
        stream: weights | {WEIGHT_KEY: rows}
        for (stream, weights), rows in zip(base.streams.items(), prototypes.directions.swapaxes(0, 1), strict=True)
    }
    return Checkpoint(metadata, streams)


def predict_leave_one_out(
    embeddings: np.ndarray, labels: np.ndarray, prototypes: Prototypes, base: Checkpoint
) -> np.ndarray:
    """Return each clip's predicted class, with its own embedding removed from its prototype."""
    cosines = prototypes.compute_cosines(embeddings)
    reduced_sums = prototypes.sums[labels] - embeddings
    cosines[np.arange(len(labels)), :, labels] = np.vecdot(embeddings, normalize_vectors(reduced_sums))
    return _classify_cosines(cosines, base)


def evaluate_leave_one_signer_out(
    embeddings: np.ndarray,
    labels: np.ndarray,
    signer_ids: np.ndarray,
    glosses: Sequence[str],
    base: Checkpoint,
    *,
    add: bool,
) -> list[bool]:
    """Return whether each testable clip is classified correctly by prototypes that omit every clip of its signer."""
    outcomes: list[bool] = []
    for signer_id in sorted(set(signer_ids.tolist()) - {""}):
        is_held_out = signer_ids == signer_id
        prototypes = compute_prototypes(embeddings[~is_held_out], labels[~is_held_out], glosses, base if add else None)
        has_prototype = prototypes.sums.any((1, 2))
        if (is_tested := is_held_out & has_prototype[labels]).any():
            cosines = prototypes.compute_cosines(embeddings[is_tested])[..., has_prototype]
            predictions = np.flatnonzero(has_prototype)[_classify_cosines(cosines, base)]
            outcomes += (predictions == labels[is_tested]).tolist()
    return outcomes


def _classify_cosines(cosines: np.ndarray, base: Checkpoint) -> np.ndarray:
    """Map cosines (N, streams, glosses) to the top class of each clip."""
    logits = base.metadata.network.cosine_scale * cosines
    return fuse_streams(logits, base.metadata.temperature, base.stream_weights, base.metadata.fusion).argmax(1)


def find_collisions(
    prototypes: Prototypes, taught_labels: np.ndarray, predicted_pairs: Sequence[tuple[int, int]]
) -> list[tuple[str, str]]:
    """Return the taught glosses' similar prototypes, and the errors among `predicted_pairs` (label, prediction)."""
    directions, glosses = prototypes.directions, prototypes.glosses
    mean_cosines = np.tensordot(directions[taught_labels], directions, ((1, 2), (1, 2))) / directions.shape[1]
    similar_indices = np.argwhere(mean_cosines > MIN_COLLISION_COSINE).tolist()
    pairs = [*((int(taught_labels[row]), column) for row, column in similar_indices), *predicted_pairs]
    return sorted({(glosses[min(pair)], glosses[max(pair)]) for pair in pairs if pair[0] != pair[1]})
