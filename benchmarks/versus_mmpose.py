"""HRNet-W48 against stock MMPose, from video file to keypoints, on the same seeded weights.

python benchmarks/versus_mmpose.py [DEVICE [VIDEO_OR_DIRECTORY]]
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import cv2
import torch
from timing import SLRPIPE, measure_command, measure_seconds, print_machine, print_row

from slrpipe import PoseOptions, estimate_pose
from slrpipe.data.discovery import find_inputs
from slrpipe.pose.estimators.base import CONCURRENT_CLIPS_PER_GPU_WORKER
from slrpipe.pose.estimators.mmpose import CONFIGS, MMPoseModel
from slrpipe.pose.estimators.mmpose_compat import import_mmpose
from slrpipe.video.container import probe_video

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from helpers.seeded_weights import save_seeded_weights  # noqa: E402

MMPOSE_VIDEO_STRIDE = 5  # MMPose reads every fifth video, to limit the run time
COPY_COUNT = 30  # of each video, in the large job and in the long video


def count_frames(paths: list[Path]) -> int:
    return sum(probe_video(path)[0] for path in paths)


def measure_mmpose(paths: list[Path], options: PoseOptions) -> float:
    """Return frames per second, warm. MMPose uses the whole frame as its box, while `hrnet` detects the signer."""
    model = MMPoseModel(PoseOptions(weights=options.weights, device=options.device)).model
    infer = partial(import_mmpose().inference_topdown, model)

    def process_videos() -> None:
        for path in paths:
            capture = cv2.VideoCapture(path)
            while (image := capture.read()[1]) is not None:
                infer(image)

    infer(cv2.VideoCapture(paths[0]).read()[1])
    return count_frames(paths) / measure_seconds(process_videos)


def measure_hrnet(paths: list[Path], options: PoseOptions) -> float:
    """Return frames per second in this process, warm, with as many threads as a GPU worker has."""
    with ThreadPoolExecutor(CONCURRENT_CLIPS_PER_GPU_WORKER) as threads:

        def process_videos() -> None:
            list(threads.map(partial(estimate_pose, pose=options), paths))

        process_videos()
        return count_frames(paths) / measure_seconds(process_videos, 1 if options.device == "cpu" else 3)


def link_copies(paths: list[Path], directory: Path, copy_count: int) -> Path:
    directory.mkdir()
    for index, path in enumerate(paths * copy_count):
        (directory / f"{index:05}{path.suffix}").symlink_to(path.resolve())
    return directory


def write_looped_video(path: Path, output_path: Path) -> Path:
    """The same packets `COPY_COUNT` times, so that decoding costs what the original's does."""
    with av.open(path) as source, av.open(output_path, "w") as output:
        stream = source.streams.video[0]
        output_stream, duration = output.add_stream_from_template(stream), stream.duration
        for copy_index in range(COPY_COUNT):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.size:
                    packet.pts, packet.dts = packet.pts + copy_index * duration, packet.dts + copy_index * duration
                    packet.stream = output_stream
                    output.mux(packet)
    return output_path


def main(directory: Path, device: str = "cpu", source: str | Path = ROOT / "examples" / "book.mp4") -> None:
    print_machine()
    print(f"torch {torch.__version__}, {'CPU' if device == 'cpu' else torch.cuda.get_device_name(device)}")
    paths = [Path(path) for path in find_inputs(source, include_pose_files=False).paths]
    weights = str(save_seeded_weights(CONFIGS["w48"], directory / "w48.pth"))
    options = PoseOptions("hrnet", weights, device=device)
    baseline = measure_mmpose(paths[::MMPOSE_VIDEO_STRIDE], options)

    def print_rate(job: str, rate: float) -> None:
        print_row(job, f"{rate:.2f}", f"{rate / baseline:.1f}x")

    print_row("job", "frames per second", "ratio")
    print_rate("MMPose: flip test, float32", baseline)
    print_rate(f"hrnet, warm, {count_frames(paths)} frames", measure_hrnet(paths, options))
    exact_options = PoseOptions("hrnet", weights, flip_test=True, full_precision=True, device=device)
    print_rate("hrnet, warm: flip test, float32", measure_hrnet(paths, exact_options))
    if device == "cpu":
        return
    for height, path in sorted({av.open(path).streams.video[0].cctx.height: path for path in paths}.items()):
        if height >= 480:
            long_video = write_looped_video(path, directory / f"long-{height}.mp4")
            print_rate(f"hrnet, warm, one long video at {height}p", measure_hrnet([long_video], options))
    for copy_count in (1, COPY_COUNT):
        videos = link_copies(paths, directory / f"videos-{copy_count}", copy_count)
        arguments = ["--pose", "hrnet", "--pose-weights", weights, "--device", device]
        cost = measure_command(*SLRPIPE, "extract", videos, "--out", directory / f"poses-{copy_count}", *arguments)
        frame_count = copy_count * count_frames(paths)
        print_rate(f"extract, cold, {frame_count} frames: {cost}", frame_count / cost.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), *sys.argv[1:])
