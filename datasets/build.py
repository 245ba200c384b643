"""Build a data set of the benchmarks from a clone of the public repository that holds it. See README.md."""

import argparse
import csv
import io
import json
import re
import runpy
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from landmarks import estimate_aspect_ratio
from repositories import Repository, Snapshot, open_snapshot

from slrpipe import Pose
from slrpipe.models.checkpoint import BUNDLED_CHECKPOINT, read_metadata
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.io.holistic import convert_holistic_landmarks
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES

GLOSSES = read_metadata(BUNDLED_CHECKPOINT).glosses  # WLASL's classes, in order
PREPARATION_SCRIPT = Path(__file__).parents[1] / "checkpoints" / "prepare.py"
SPLITS = ("train", "val", "test")
CROPPED_SAMPLE_STEP = 48
ASL_CITIZEN_SIZE, ASL_CITIZEN_FPS = (640, 480), 30  # assumed, since the copy records neither
UNCROPPED_CLIPS = """
accident/00627 bird/06330 change/09955 change/09957 computer/12312 cook/13155 cool/13203 cow/13698 doctor/17016
dog/17083 eat/18323 fine/21872 finish/21942 fish/22113 give/24639 how/28203 language/32156 later/32320 later/32323
later/32325 like/33268 like/33270 need/37882 now/38994 paint/40840 paper/41027 play/43166 purple/45435 right/48108
same/49182 short/51227 tall/56840 tell/57282 thanksgiving/57628 time/58497 what/62965 who/63237 work/63788 work/63795
"""


class Job(NamedTuple):
    snapshot: Snapshot
    output_directory: Path
    splits: Sequence[str]

    def prepare_path(self, name: str) -> Path:
        path = self.output_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def copy_file(self, source: str | PurePosixPath, name: str) -> None:
        self.prepare_path(name).write_bytes(self.snapshot.read_file(source))


def list_wlasl_videos(job: Job, video_directory: str, annotation_path: str) -> Iterator[tuple[PurePosixPath, str]]:
    """Yield each video of `job.splits` that the nslt_N.json at `annotation_path` lists, and its SPLIT/GLOSS/ID.mp4."""
    annotations = json.loads(job.snapshot.read_file(annotation_path))
    for path in job.snapshot.list_files(f"{video_directory}/*.mp4"):
        if (entry := annotations.get(path.stem)) and entry["subset"] in job.splits:
            yield path, f"{entry['subset']}/{GLOSSES[entry['action'][0]]}/{path.name}"


def build_wlasl_videos(job: Job) -> None:
    for path, name in list_wlasl_videos(job, "data/WLASL2000", "code/I3D/preprocess/nslt_2000.json"):
        content = job.snapshot.read_optional_file(path)
        if content and not content.lstrip().startswith(b"<"):  # a failed download is a web page
            job.prepare_path(name).write_bytes(content)


def build_wlasl100(job: Job) -> None:
    for path, name in list_wlasl_videos(job, "WLASL100_videos", "nslt_100.json"):
        job.copy_file(path, name)
    job.copy_file("WLASL100_videos/WLASL100.json", "WLASL100.json")
    rows = [
        (f"{clip['split']}/{entry['gloss']}/{clip['video_id']}.mp4", entry["gloss"], clip["split"], clip["signer_id"])
        for entry in json.loads(job.prepare_path("WLASL100.json").read_bytes())
        for clip in entry["instances"]
        if clip["split"] in job.splits
    ]
    with job.prepare_path("manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "gloss", "split", "signer_id"), *rows])


def build_wlasl_cropped(job: Job) -> None:
    videos = list(list_wlasl_videos(job._replace(splits=["train"]), "WLASL100_videos", "nslt_100.json"))
    for path, _ in sorted(videos, key=lambda video: video[1].split("/"))[::CROPPED_SAMPLE_STEP]:
        job.copy_file(path, path.name)


def build_wlasl_uncropped(job: Job) -> None:
    for name in UNCROPPED_CLIPS.split():
        job.copy_file(f"wlasl_videos/{PurePosixPath(name).name}.mp4", f"{name}.mp4")


def read_landmark_sets(job: Job) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield each split's name and arrays, with equal units on every axis of `landmarks`."""
    manifest = list(csv.DictReader(job.snapshot.read_file("preprocessed_nslt2000/manifest.csv").decode().splitlines()))
    for split in job.splits:
        rows = [row for row in manifest if row["subset"] == split]
        clips, masks = [], []
        for row in rows:
            features, mask = (
                np.load(io.BytesIO(job.snapshot.read_file(row[column]))) for column in ("feature_path", "mask_path")
            )
            landmarks = np.moveaxis(features.squeeze(-1), 0, -1)  # (3, T, 120, 1) to (T, 120, 3)
            masks.append(mask.astype(bool))
            aspect_ratio = estimate_aspect_ratio(landmarks, masks[-1])
            clips.append((landmarks * (aspect_ratio, 1, aspect_ratio)).astype(np.float16))
        labels = {"gloss": [GLOSSES[int(row["label"])] for row in rows], "video_id": [row["video_id"] for row in rows]}
        yield split, {"landmarks": np.array(clips), "detected": np.array(masks), **labels}


def build_wlasl_landmarks(job: Job) -> None:
    for split, arrays in read_landmark_sets(job):
        np.savez(job.prepare_path(f"{split}.npz"), **arrays)


def build_wlasl2000_keypoints(job: Job) -> None:
    convert_landmarks = runpy.run_path(str(PREPARATION_SCRIPT))["convert_landmarks"]
    for split, arrays in read_landmark_sets(job):
        clips = map(convert_landmarks, arrays.pop("landmarks"), arrays.pop("detected"), strict=True)
        keypoints = np.array([clip[:, WHOLEBODY_INDICES, :3] for clip in clips], np.float16)
        np.savez_compressed(job.prepare_path(f"{split}.npz"), keypoints=keypoints, **arrays)
    job.prepare_path("glosses.txt").write_text("".join(f"{gloss}\n" for gloss in GLOSSES))


def build_asl_citizen(job: Job) -> None:
    """Write the half of the clips whose name has an even CRC-32. Nothing in the project was tuned on the rest."""

    def get_key(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    gloss_by_key = {get_key(gloss): gloss for gloss in GLOSSES}
    for path in job.snapshot.list_files("webapp/public/landmarks/*.json"):
        if zlib.crc32(path.stem.encode()) & 1:
            continue
        key = get_key(path.stem)
        numbered_variant = re.fullmatch(r"(.*\D)\d", key)
        gloss = gloss_by_key.get(key) or (numbered_variant and gloss_by_key.get(numbered_variant[1]))
        keypoints = convert_holistic_landmarks(np.array(json.loads(job.snapshot.read_file(path)), np.float32))
        keypoints[..., :2] *= ASL_CITIZEN_SIZE
        pose = Pose(keypoints, np.arange(len(keypoints)) / ASL_CITIZEN_FPS, ASL_CITIZEN_SIZE)
        directory = f"known/{gloss}" if gloss else f"unknown/{path.stem}"
        write_pose(pose, job.prepare_path(f"{directory}/{path.stem}.npz"))


def build_dgs_sample(job: Job) -> None:
    for name in ("dgs_sample.mp4", "gold_label.eaf", "output.eaf"):
        job.copy_file(name, name)


WLASL100 = Repository("JakobGr/ADA", "4702c6679c58f76abe972faee8549fc5081026c3")
LANDMARKS = Repository("MedMdhaffar/Gemma-4", "33f8d1b76c286a38407699ad037519c4f2bafb0b")
DATASETS: dict[str, tuple[Callable[[Job], None], Repository]] = {
    "wlasl-videos": (build_wlasl_videos, Repository("Josephus-git/WLASL", "c31ea12bf80af514bb8af255f20088da0f4daa13")),
    "wlasl-landmarks": (build_wlasl_landmarks, LANDMARKS),
    "wlasl2000-keypoints": (build_wlasl2000_keypoints, LANDMARKS),
    "wlasl100": (build_wlasl100, WLASL100),
    "wlasl-cropped": (build_wlasl_cropped, WLASL100),
    "wlasl-uncropped": (
        build_wlasl_uncropped,
        Repository("Haruta0722/GestureModel", "643355b25f827deff550ba6dab20d78b9a5b0266"),
    ),
    "asl-citizen": (build_asl_citizen, Repository("AntonioWalter/Signify", "c977960f032328378ce888f6d37215abf6686190")),
    "dgs-sample": (
        build_dgs_sample,
        Repository("kathinemt/sign-language-segmentation-task", "f8bd150845261c12967b23264ff3df5f9768f6a5"),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DATASETS)
    parser.add_argument("clone", type=Path)
    parser.add_argument("output_directory", type=Path, help="It must not exist.")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=SPLITS, help="Of WLASL. The default is all.")
    arguments = parser.parse_args()
    build, repository = DATASETS[arguments.name]
    if (output_directory := arguments.output_directory).exists():
        raise SystemExit(f"{output_directory}: already exists, and is never overwritten")
    # An interrupted run leaves no directory that could be taken for a complete data set.
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with (
        open_snapshot(arguments.clone, repository) as snapshot,
        tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory,
    ):
        job = Job(snapshot, Path(temporary_directory, "output"), arguments.splits)
        build(job)
        job.output_directory.rename(output_directory)


if __name__ == "__main__":
    main()
