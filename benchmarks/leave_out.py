"""Cross-source generalisation and one-shot learning, which both need a model with held-out training data.

python benchmarks/leave_out.py WLASL100_DIRECTORY WLASL100_JSON KEYPOINT_DIRECTORY WORK_DIRECTORY [EPOCHS]

KEYPOINT_DIRECTORY holds the keypoint sets train.npz and val.npz, of 27 or 133 points.

Every second WLASL100 gloss is trained from the keypoint set alone, to measure its accuracy on video. Every fourth is
held out entirely, to measure `teach` from one video.
"""

import json
import random
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from timing import print_row

import slrpipe

EPISODE_COUNT = 10
GLOSSES_PER_EPISODE = 20
# One stream per core, on two cores, with the bundled model's augmentation.
RECIPE = 'streams = ["bone", "joint_motion"]\nblock_batch_size = 48\nhand_rotation = 0.35'

type KeypointSet = dict[str, np.ndarray]


class Video(NamedTuple):
    path: Path
    gloss: str
    split: str
    signer_id: int
    variant_id: int  # one gloss may have several signs


def read_videos(video_directory: Path, annotation_path: Path) -> list[Video]:
    """Return WLASL100's train and val videos."""
    return [
        Video(
            Path(video_directory, instance["split"], entry["gloss"], f"{instance['video_id']}.mp4").absolute(),
            entry["gloss"],
            instance["split"],
            instance["signer_id"],
            instance["variation_id"],
        )
        for entry in json.loads(annotation_path.read_text())
        for instance in entry["instances"]
        if instance["split"] != "test"
    ]


def write_subset(keypoint_set: KeypointSet, mask: np.ndarray, path: Path) -> Path:
    np.savez(path, **{name: values[mask] for name, values in keypoint_set.items()})
    return path


def write_manifest(videos: Iterable[Video], path: Path) -> Path:
    path.write_text("path,gloss\n" + "".join(f"{video.path},{video.gloss}\n" for video in videos))
    return path


def compare_sources(checkpoint: Path, videos: list[Video], val_set: KeypointSet, groups: dict[str, list[str]]) -> None:
    """Print each gloss group's top-1 on the val recordings that exist both as video and in `val_set`."""
    recognizer, directory = slrpipe.Recognizer(checkpoint), checkpoint.parent
    print_row("val clips in both sources", "clips", "from video", "from the keypoint set")
    for name, glosses in groups.items():
        common = [video for video in videos if video.gloss in glosses and video.path.stem in val_set["video_id"]]
        mask = np.isin(val_set["video_id"], [video.path.stem for video in common])
        sources = write_manifest(common, directory / "val.csv"), write_subset(val_set, mask, directory / "val.npz")
        print_row(name, len(common), *(slrpipe.evaluate(source, recognizer).top1 for source in sources))


def run_episode(checkpoint: Path, videos: list[Video], held_out: list[str], seed: int) -> dict[str, slrpipe.Evaluation]:
    """Teach glosses of `held_out` from one support video each, and evaluate on their videos by other signers."""
    generator = random.Random(seed)
    support = {
        gloss: generator.choice([video for video in videos if video.gloss == gloss])
        for gloss in generator.sample(held_out, GLOSSES_PER_EPISODE)
    }
    queries = [
        video for video in videos if video.gloss in support and video.signer_id != support[video.gloss].signer_id
    ]
    same_variant_queries = [video for video in queries if video.variant_id == support[video.gloss].variant_id]
    with tempfile.TemporaryDirectory() as directory:

        def teach_support(*, add: bool) -> slrpipe.Recognizer:
            output_path = Path(directory, f"{add}.safetensors")
            manifest = write_manifest(support.values(), Path(directory, "support.csv"))
            slrpipe.teach(manifest, output_path, checkpoint=checkpoint, add=add)
            return slrpipe.Recognizer(output_path)

        def evaluate_queries(recognizer: slrpipe.Recognizer, clips: list[Video]) -> slrpipe.Evaluation:
            return slrpipe.evaluate(write_manifest(clips, Path(directory, "queries.csv")), recognizer)

        recognizer = teach_support(add=False)
        return {
            "teach, the same variant": evaluate_queries(recognizer, same_variant_queries),
            "teach, any variant": evaluate_queries(recognizer, queries),
            "teach --add, the same variant": evaluate_queries(teach_support(add=True), same_variant_queries),
        }


def measure_one_shot_accuracy(checkpoint: Path, videos: list[Video], held_out: list[str]) -> None:
    print_row(f"{GLOSSES_PER_EPISODE} held-out glosses, one shot", "query clips", "top-1", "worst episode", "top-5")
    episodes = [run_episode(checkpoint, videos, held_out, seed) for seed in range(EPISODE_COUNT)]
    for name in episodes[0]:
        evaluations = [episode[name] for episode in episodes]
        clip_count = sum(evaluation.clips for evaluation in evaluations)
        top1 = [evaluation.top1 for evaluation in evaluations]
        top5 = [evaluation.top5 for evaluation in evaluations]
        print_row(name, clip_count, f"{mean(top1):.1f}", min(top1), f"{mean(top5):.1f}")


def main(
    video_directory: str, annotation_path: str, keypoint_directory: str, work_directory: str, epochs: str = "20"
) -> None:
    videos = read_videos(Path(video_directory), Path(annotation_path))
    train_set, val_set = (dict(np.load(Path(keypoint_directory, f"{split}.npz"))) for split in ("train", "val"))
    glosses = list(dict.fromkeys(video.gloss for video in videos))
    held_out, keypoint_glosses, video_glosses = glosses[::4], glosses[1::2], glosses[2::4]
    directory = Path(work_directory)
    directory.mkdir(exist_ok=True)
    checkpoint = directory / "model.safetensors"
    if not checkpoint.exists():
        train_videos = [video for video in videos if video.split == "train" and video.gloss in video_glosses]
        data = [
            write_manifest(train_videos, directory / "train.csv"),
            write_subset(train_set, ~np.isin(train_set["gloss"], held_out), directory / "train.npz"),
        ]
        (recipe := directory / "recipe.toml").write_text(RECIPE)
        slrpipe.train(data, checkpoint, recipe=recipe, epochs=int(epochs), progress=True)

    groups = {"without training videos": keypoint_glosses, "with training videos": video_glosses}
    compare_sources(checkpoint, videos, val_set, groups)
    measure_one_shot_accuracy(checkpoint, videos, held_out)


if __name__ == "__main__":
    main(*sys.argv[1:])
