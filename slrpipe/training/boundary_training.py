"""Train the boundary network of `preprocessing/boundaries.py` on synthetic phrases.

python -m slrpipe.training.boundary_training TRAIN_POSE_DIRECTORY [OUTPUT.safetensors [STEP_COUNT]]
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

from slrpipe.pose.io.files import read_pose_file
from slrpipe.preprocessing.boundaries import CONTEXT_FRAME_COUNT, DILATIONS, WEIGHTS_PATH, compute_logits
from slrpipe.preprocessing.conventions import standardize_pose
from slrpipe.preprocessing.hand_tracks import FEATURES_PER_SECOND, compute_features
from slrpipe.training.boundary_synthesis import STYLES, Phrase, SourceClip, create_source_clip, synthesize_phrase
from slrpipe.video.sampling import SAMPLES_PER_SECOND

CHANNEL_COUNT = 64
STEP_COUNT = 3000
PHRASES_PER_STEP, NEW_PHRASES_PER_STEP = 24, 4  # synthesis costs more than a step, so phrases are reused
MAX_STORED_PHRASE_COUNT = 6000
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.1
BOUNDARY_SIGMA_SECONDS = 0.05
BOUNDARY_LOSS_WEIGHT = 4.0


def load_source_clips(directory: Path) -> list[SourceClip]:
    """Read the pose files under `directory`, each of which shows one sign."""
    poses = (read_pose_file(path).select_sampled_frames() for path in sorted(directory.rglob("*.npz")))
    return [clip for pose in poses if (clip := create_source_clip(standardize_pose(pose)))]


def train_boundary_network(
    clips: Sequence[SourceClip], step_count: int = STEP_COUNT, sample_rate: float = SAMPLES_PER_SECOND
) -> dict[str, np.ndarray]:
    """Return the trained weights, in float16. The result is seeded."""
    generator = np.random.default_rng(0)

    def create_examples(count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        styles = generator.choice(list(STYLES), count, p=list(STYLES.values()))
        return [_create_example(synthesize_phrase(clips, style, generator, sample_rate), generator) for style in styles]

    examples = create_examples(PHRASES_PER_STEP)
    weights = _initialize_weights(examples[0][0].shape[2])
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.15)
    for _ in range(step_count):
        examples = examples[-MAX_STORED_PHRASE_COUNT:] + create_examples(NEW_PHRASES_PER_STEP)
        batch = (examples[index] for index in generator.integers(len(examples), size=PHRASES_PER_STEP))
        features, targets = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*batch, strict=True))
        logits = compute_logits(torch.nn.functional.pad(features, (0, 0, 0, 0, *[CONTEXT_FRAME_COUNT] * 2)), weights)
        losses = binary_cross_entropy_with_logits(logits, targets, reduction="none")[features[:, 0, -1] > 0].mean(0)
        optimizer.zero_grad()
        (losses[0] + BOUNDARY_LOSS_WEIGHT * losses[1]).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        schedule.step()
    return {name: tensor.detach().half().numpy() for name, tensor in weights.items()}


def _create_example(phrase: Phrase, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return features and targets, followed by frames of zeros that separate the phrases of a batch."""
    times, features = compute_features(phrase.tracks)
    starts, ends = phrase.strokes.T
    is_stroke = ((times[:, None] >= starts) & (times[:, None] < ends)).any(1)
    offsets = (times[:, None] - phrase.boundary_times) / BOUNDARY_SIGMA_SECONDS
    densities = np.exp(-0.5 * offsets**2).sum(1) / (np.sqrt(2 * np.pi) * BOUNDARY_SIGMA_SECONDS * FEATURES_PER_SECOND)
    targets, padding = np.stack([is_stroke, densities], axis=1, dtype=np.float32), (0, int(generator.integers(6, 30)))
    return np.pad(features, [padding, (0, 0), (0, 0)]), np.pad(targets, [padding, (0, 0)])


def _initialize_weights(feature_count: int) -> dict[str, torch.Tensor]:
    square = CHANNEL_COUNT, CHANNEL_COUNT
    shapes = {"hand": (feature_count, CHANNEL_COUNT), "sum": square, "difference": square, "output": (CHANNEL_COUNT, 2)}
    shapes |= {f"convolution{index}.{tap_index}": square for index in range(len(DILATIONS)) for tap_index in range(3)}
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        gain = 0.3 if name.startswith(("convolution", "output")) else 1.0
        weights[f"{name}.weight"] = torch.randn(shape, generator=generator) * gain / shape[0] ** 0.5
        weights[f"{name}.bias"] = torch.zeros(shape[1])
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def main(pose_directory: str, output_path: str | Path = WEIGHTS_PATH, step_count: str | int = STEP_COUNT) -> None:
    torch.set_num_threads(1)
    save_file(train_boundary_network(load_source_clips(Path(pose_directory)), int(step_count)), output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
