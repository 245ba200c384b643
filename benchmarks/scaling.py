"""How time and memory scale with the input, and the throughput of the networks alone. Needs the `ffmpeg` program.

python benchmarks/scaling.py THREE_SECOND_CLIP [POSE_FILE_COUNT]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from timing import SLRPIPE, measure_command, measure_seconds, print_machine, print_row

# A child's peak memory starts at its parent's, so these must not load until the commands have been measured.
lazy import torch

lazy import slrpipe
lazy from slrpipe.data.sources import Source
lazy from slrpipe.models.config import NetworkConfig
lazy from slrpipe.models.dsta import DSTA
lazy from slrpipe.video.reader import read_frames

STORED = Path(__file__).parents[1] / "tests" / "stored"
MAX_HARD_LINK_COUNT = 50_000  # file systems limit the number of links to one file


def transcode_video(source: str | Path, output_path: Path, video_filter: str, loop_count: int = 0) -> Path:
    input_options = ["-stream_loop", str(loop_count), "-i", source]
    output_options = f"-an -vf {video_filter} -preset veryfast -pix_fmt yuv420p".split()
    subprocess.run(["ffmpeg", "-v", "error", *input_options, *output_options, output_path], check=True)
    return output_path


def create_copies(source: Path, directory: Path, copy_count: int) -> Path:
    directory.mkdir()
    for index in range(copy_count):
        path = directory / f"{index}{source.suffix}"
        if index % MAX_HARD_LINK_COUNT == 0:
            link_target = shutil.copy(source, path)
        else:
            os.link(link_target, path)
    return directory


def measure_video_commands(clip_480p: Path, directory: Path) -> None:
    for clip_count in (4, 40):
        clips = create_copies(clip_480p, directory / str(clip_count), clip_count)
        print_row(f"recognize, {clip_count} clips", measure_command(*SLRPIPE, "recognize", clips))
    for play_count in (2, 20):
        video = transcode_video(clip_480p, directory / f"long{play_count}.mp4", "null", play_count - 1)
        for command, *options in (["extract", "--out", directory / "poses"], ["spot"]):
            print_row(f"{command}, the clip {play_count} times", measure_command(*SLRPIPE, command, video, *options))


def measure_file_overhead(directory: Path, max_file_count: int) -> None:
    """Use a small pose file and a tiny checkpoint, so that the per-file overhead dominates."""
    command = [*SLRPIPE, "recognize", "--checkpoint", STORED / "checkpoint-1.safetensors"]
    for file_count in (max_file_count // 10, max_file_count):
        poses = create_copies(STORED / "pose-1.npz", directory / f"poses{file_count}", file_count)
        start_time = time.perf_counter()
        with subprocess.Popen([*command, poses, "--json"], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            latency = time.perf_counter() - start_time
            process.kill()
        cost = measure_command(*command, poses, "--out", directory / f"{file_count}.csv")
        print_row(f"recognize, {file_count:,} pose files", f"{cost}; first result after {latency:.1f} s")


def measure_python_api(recognizer: slrpipe.Recognizer, clip: str, clip_480p: Path, directory: Path) -> None:
    recognizer.recognize(clip_480p)  # warm-up
    seconds = measure_seconds(lambda: list(recognizer.recognize_all(directory / "40")))
    print_row("recognize_all, 40 clips, warm", f"{seconds:.2f} s")
    filters = {"4k": "scale=3840:2160", "120fps": "fps=120"}
    variants = [transcode_video(clip, directory / f"{name}.mp4", filters[name]) for name in filters]
    for path in (clip_480p, *variants):
        decoding_seconds = measure_seconds(lambda path=path: deque(read_frames(path), 0), 3)
        seconds = measure_seconds(lambda path=path: recognizer.recognize(path), 3) - decoding_seconds
        print_row(f"{path.name}, warm", f"{seconds:.2f} s excluding {decoding_seconds:.2f} s of decoding")


def measure_network_throughput(recognizer: slrpipe.Recognizer, clip: Path) -> None:
    clips = [recognizer.loader.load_joints(Source(clip))] * 256
    rate = len(clips) / measure_seconds(lambda: recognizer.predict(clips, 5), 3)
    paper_network, batch = DSTA(3, 2000, NetworkConfig()).eval(), torch.ones(4, 120, 27, 3)  # (N, T, V, C)
    with torch.no_grad():
        paper_rate = len(batch) / measure_seconds(lambda: [paper_network(batch) for _ in range(4)], 3)
    comparison = f"the paper's size: {paper_rate:.1f}; {rate / paper_rate:.0f}x"
    print_row("four streams, batched", f"{rate:.0f} clips per second; {comparison}")


def main(clip: str, pose_file_count: str = "100000") -> None:
    print_machine()
    print_row("--help", measure_command(*SLRPIPE, "--help", repeat_count=5))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        clip_480p = transcode_video(clip, directory / "480p.mp4", "scale=-2:480")
        measure_video_commands(clip_480p, directory)
        measure_file_overhead(directory, int(pose_file_count))
        recognizer = slrpipe.Recognizer(device="cpu")
        measure_python_api(recognizer, clip, clip_480p, directory)
        measure_network_throughput(recognizer, clip_480p)


if __name__ == "__main__":
    main(*sys.argv[1:])
