"""From labelled data to a calibrated checkpoint, with the streams trained in parallel."""

import filecmp
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

lazy import torch

from slrpipe.data.datasets import DatasetSpec, TierNames, report_split_overlap, select_examples
from slrpipe.data.discovery import Paths, convert_to_paths
from slrpipe.data.examples import respell_examples
from slrpipe.data.fingerprints import compute_fingerprints
from slrpipe.data.glosses import read_class_list, respell_glosses
from slrpipe.data.loading import LabelledDataset, load_dataset
from slrpipe.data.signers import SignerIds, get_numeric_sort_key, hold_out_signers
from slrpipe.data.sources import ClipLoader
from slrpipe.errors import InputError, SlrpipeError, wrap_os_errors
from slrpipe.models.checkpoint import Checkpoint, CheckpointMetadata, get_inherited_training_clips, read_checkpoint
from slrpipe.parallel.factory import open_pool
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import count_usable_cores
from slrpipe.pose.options import PoseOptions
from slrpipe.preprocessing.normalization import PHALANX_CHANNELS
from slrpipe.preprocessing.profiles import get_profile
from slrpipe.training.calibration import Calibration, fit_calibration
from slrpipe.training.recipe import Recipe, read_recipe
from slrpipe.utils.accelerators import require_torch
from slrpipe.utils.files import create_atomically, require_new_path, write_atomically
from slrpipe.utils.logs import get_logger
from slrpipe.utils.progress import open_progress_bar
from slrpipe.utils.tables import open_csv_writer
lazy from slrpipe.models.ensemble import build_network, export_weights
lazy from slrpipe.training.run import EpochMetrics, TrainingRun
lazy from slrpipe.training.trainer import train_stream

logger = get_logger(__name__)

MIN_CLIPS_BETWEEN_SAVES = 4000


@dataclass(frozen=True)
class Splits:
    train: LabelledDataset
    val: LabelledDataset | None  # without the clips that `train` has
    glosses: tuple[str, ...]  # in the order of the network's classes
    has_val_examples: bool  # even if `train` has all of them


def train(
    data: Paths,
    out: str | Path,
    *,
    val: Paths = (),
    val_signers: SignerIds = (),
    recipe: str | Path = "default",
    epochs: int | None = None,
    seed: int | None = None,
    start: str | Path | None = None,
    split: str = "train",
    glosses: str | Path | None = None,
    videos: str | Path | None = None,
    tier: TierNames = (),
    signer: int | None = None,
    pose: str | PoseOptions | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> None:
    """Train or fine-tune a checkpoint. After an interruption, the same call resumes from the directory `OUT.training`.

    Args:
        data: One or more data sets, in the formats that `evaluate` reads.
        out: The `.safetensors` file to create. The training curves are written beside it, as `STEM.curves.csv`.
        val: Data sets whose `val` split is used for validation and calibration.
        val_signers: Signer IDs, as a sequence or joined by commas. Their clips in `data` are excluded from training,
            and are used for validation and calibration, with any in `val`.
        recipe: `default`, `paper`, or a TOML file that overrides some of their settings.
        epochs: Overrides the recipe's number of epochs.
        seed: Overrides the recipe's seed.
        start: A checkpoint to fine-tune. Its network, profile and window replace the recipe's.
        split: The split of `data` to train on, or several joined by `+`, if it has more than one.
        glosses: A gloss list file that names numeric labels and fixes the order of the classes.
        videos: The directory of the clips that a manifest or an annotation file names, or one `.eaf` file's video.
        tier: The tier of `.eaf` files that holds the glosses, or several.
        signer: The person who signs `tier`, numbered as in `spot`. The default is whoever moves most in its spans.
        pose: The pose estimator's name or options. The default is the estimator of `start`, or else of the profile.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: The maximum number of worker processes. Training uses at most one for each stream.
        progress: Show progress bars on stderr, and log each stage.

    Raises:
        SlrpipeError: An output already exists or cannot be written, an input is invalid, fewer than two glosses have
            usable clips, `val` has only training clips, `data` lacks one of `val_signers`, a stream diverges, or
            `OUT.training` is locked or holds a run on other data or settings.
    """
    require_torch("training")
    checkpoint_path = Path(out)
    curves_path = checkpoint_path.with_name(f"{checkpoint_path.stem}.curves.csv")
    execution = ExecutionOptions(workers, progress=progress)
    requested_recipe = read_recipe(recipe, epochs=epochs, seed=seed)
    require_new_path(checkpoint_path)
    run_directory = checkpoint_path.with_name(f"{checkpoint_path.name}.training").absolute()
    if not run_directory.exists():  # or else `write_outputs` checks it, since an interrupted run may have written it
        require_new_path(curves_path)
    parent = read_checkpoint(Path(start)) if start else None
    resolved_recipe = resolve_recipe(requested_recipe, parent)
    profile = get_profile(resolved_recipe.profile)
    pose_options = PoseOptions.resolve(pose, parent.metadata.estimator if parent else profile.default_estimator, device)
    network_device = pose_options.device  # `device`, or `pose.device` if that is auto

    spec = DatasetSpec(data, split, videos, read_class_list(Path(glosses)) if glosses else None, tier, signer)
    splits = load_splits(spec, val, val_signers, ClipLoader(pose_options, profile), execution)
    resolved_recipe = drop_incomplete_phalanges(resolved_recipe, splits)
    inherited_calibration = get_inherited_calibration(parent, splits.glosses)
    is_calibrated = splits.val or (inherited_calibration and inherited_calibration.threshold is not None)
    if splits.has_val_examples and not is_calibrated:
        raise SlrpipeError("every usable clip of `val` is also in `data`: calibration needs held-out clips")
    origin = f"trained for {resolved_recipe.epochs} epochs on {len(splits.train.clips):,} clips ({split})"
    metadata = CheckpointMetadata(
        glosses=splits.glosses,
        network=resolved_recipe.network,
        profile=resolved_recipe.profile,
        window=resolved_recipe.window,
        estimator=pose_options.name,
        origin=f"{parent.metadata.origin}; then {origin}" if parent else origin,
    )
    training_clips = get_inherited_training_clips(parent).add_fingerprints(compute_fingerprints(splits.train))
    run = TrainingRun(run_directory, resolved_recipe, metadata, Path(start).absolute() if start else None)
    with run.lock():
        checkpoint = train_streams(run, splits, network_device, execution)
        if splits.val:
            if progress:
                logger.info("Calibrating")
            calibration = fit_calibration(checkpoint, network_device, splits.train, splits.val)
            checkpoint = calibration.apply_to(checkpoint)
        elif inherited_calibration:
            checkpoint = inherited_calibration.apply_to(checkpoint)
        metadata = checkpoint.metadata.model_copy(update={"training_clips": training_clips})
        write_outputs(run, replace(checkpoint, metadata=metadata), checkpoint_path, curves_path)
    with wrap_os_errors(run.directory):
        shutil.rmtree(run.directory)
    if progress:
        logger.info("Wrote %s and %s", checkpoint_path, curves_path)


def resolve_recipe(recipe: Recipe, parent: Checkpoint | None) -> Recipe:
    """To fine-tune `parent`, take its network, profile and window, and the streams in common (or else all)."""
    if parent is None:
        return recipe
    streams = tuple(stream for stream in recipe.streams if stream in parent.streams) or tuple(parent.streams)
    inherited_settings = {name: getattr(parent.metadata, name) for name in ("network", "profile", "window")}
    return recipe.model_copy(update={"streams": streams, **inherited_settings})


def drop_incomplete_phalanges(recipe: Recipe, splits: Splits) -> Recipe:
    """If a gloss has only clips of 27 joints, zero the phalanges of `splits` in place, and change the profile.

    A network would otherwise learn that a clip with phalanges, such as any video, cannot show that gloss.
    """
    if recipe.profile != "robust":
        return recipe
    labels = splits.train.get_labels(splits.glosses)
    has_phalanges = [clip[..., PHALANX_CHANNELS].any() for clip in splits.train.clips]
    if not (incomplete_labels := set(labels) - set(labels[has_phalanges])):
        return recipe
    logger.info("Using the profile robust-27, since %d glosses have only clips of 27 joints", len(incomplete_labels))
    for dataset in filter(None, (splits.train, splits.val)):
        for clip in dataset.clips:
            clip[..., PHALANX_CHANNELS] = 0
    return recipe.model_copy(update={"profile": "robust-27"})


def load_splits(
    spec: DatasetSpec, val_paths: Paths, val_signers: SignerIds, loader: ClipLoader, execution: ExecutionOptions
) -> Splits:
    """Load the training clips of `spec`, and the clips of `val_paths` and `val_signers` whose gloss is a class."""
    train_examples, val_examples = hold_out_signers(select_examples(spec), val_signers)
    val_examples += select_examples(replace(spec, paths=val_paths, split="val"))
    report_split_overlap(
        [replace(example, split="train") for example in train_examples]
        + [replace(example, split="val") for example in val_examples]
    )
    data_glosses = {example.gloss for example in train_examples}
    class_names = respell_glosses(spec.class_names or (), data_glosses)
    val_examples = respell_examples(val_examples, data_glosses)
    if class_names and (unlisted := data_glosses - set(class_names)):
        raise InputError(f"`glosses` lacks {len(unlisted)} of the data's glosses, such as {min(unlisted)!r}")
    training_set = load_dataset(train_examples, loader, execution)
    usable_glosses = {example.gloss for example in training_set.examples}
    if len(usable_glosses) < 2:
        raise SlrpipeError("training needs usable clips of at least two glosses")
    glosses = tuple(class_names or sorted(usable_glosses, key=get_numeric_sort_key))
    known_glosses, has_val_examples = set(glosses), bool(val_examples)
    val_examples = [example for example in val_examples if example.gloss in known_glosses]
    if has_val_examples and not val_examples:
        parameter = "val" if convert_to_paths(val_paths) else "val_signers"
        raise SlrpipeError(f"`{parameter}` has no clip of any gloss in the training data")
    held_out = (
        load_dataset(val_examples, loader, execution).exclude_duplicates_of(training_set) if val_examples else None
    )
    return Splits(training_set, held_out if held_out and held_out.clips else None, glosses, has_val_examples)


def train_streams(run: TrainingRun, splits: Splits, device: str, execution: ExecutionOptions) -> Checkpoint:
    """Start or resume `run`, whose lock the caller holds, and return the uncalibrated checkpoint."""
    recipe = run.recipe
    run.record_fingerprint(splits.train, splits.val)
    run.write_split("train", splits.train)
    if splits.val:
        run.write_split("val", splits.val)
    completed_epochs = min(len(run.read_state(stream).curve) for stream in recipe.streams)
    if completed_epochs and execution.progress:
        logger.info("Resuming after epoch %d of %d", completed_epochs, recipe.epochs)
    # One core for each stream is faster than all cores on each stream in turn, and keeps a GPU busy.
    worker_count = min(execution.workers or count_usable_cores(), len(recipe.streams))
    # A task is a group of epochs, not a whole stream: its result advances the bar, and a failure stops the run early.
    epochs_per_task = math.ceil(MIN_CLIPS_BETWEEN_SAVES / len(splits.train.clips))
    with (
        open_pool(replace(execution, workers=worker_count)) as pool,
        open_progress_bar("Epochs", recipe.epochs - completed_epochs, show=execution.progress) as advance,
    ):
        for start_epoch in range(completed_epochs, recipe.epochs, epochs_per_task):
            last_epoch = min(start_epoch + epochs_per_task, recipe.epochs)
            for results in pool.map_ordered(partial(train_stream, run, device, last_epoch), recipe.streams):
                if error := next(filter(None, results), None):
                    raise SlrpipeError(f"training stopped, and the same command resumes it: {error}")
                advance((last_epoch - start_epoch) * len(results) / len(recipe.streams))
    return _export_checkpoint(run)


def _export_checkpoint(run: TrainingRun) -> Checkpoint:
    streams = {}
    for stream in run.recipe.streams:
        network = build_network(run.metadata, stream)
        network.load_state_dict(run.read_state(stream).network)
        streams[stream] = export_weights(network, torch.float16)
    return Checkpoint(run.metadata, streams)


def get_inherited_calibration(parent: Checkpoint | None, glosses: Sequence[str]) -> Calibration | None:
    """Return the calibration of a parent with the same glosses, which applies if there are no held-out clips."""
    if parent and set(parent.metadata.glosses) == set(glosses):
        return Calibration.from_metadata(parent.metadata)
    return None


def write_outputs(run: TrainingRun, checkpoint: Checkpoint, checkpoint_path: Path, curves_path: Path) -> None:
    """Write the checkpoint last, since it marks the run as complete. A resumed run may find its own curves file."""
    with write_atomically(curves_path) as temporary_path:
        with open_csv_writer(temporary_path) as write_row:
            write_row(EpochMetrics._fields)
            for stream in run.recipe.streams:
                for metrics in run.read_state(stream).curve:
                    write_row(metrics)
        if not (curves_path.is_file() and filecmp.cmp(temporary_path, curves_path, shallow=False)):
            require_new_path(curves_path)
    with create_atomically(checkpoint_path) as temporary_path:
        checkpoint.save(temporary_path)
