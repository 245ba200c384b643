"""Compare whole commands with MediaPipe Holistic, in time, memory and hand detection rate.

python benchmarks/versus_holistic.py HOLISTIC_PYTHON THREE_SECOND_CLIP VIDEO_DIRECTORY...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import SLRPIPE, Cost, measure_command, print_machine, print_row

BASELINE_SCRIPT = Path(__file__).with_name("holistic.py")
EXIT_CODES = (0, 1)  # slrpipe exits with 1 if it rejects any clip


def compute_hand_detection_rates(videos: list[Path], video_directory: Path, output_directory: Path) -> np.ndarray:
    """Return the percentage of raised hands that slrpipe and Holistic each detect.

    A hand is raised if Holistic puts its wrist less than a shoulder width below the shoulders.
    """
    detections = []
    for video_index, video in enumerate(videos):
        with np.load(output_directory / "slrpipe" / f"{video.relative_to(video_directory)}.npz") as pose:
            baseline, keypoints = np.load(output_directory / f"{video_index}.npy"), pose["keypoints"]
        baseline, keypoints = baseline[: len(keypoints)], keypoints[: len(baseline)]
        shoulder_widths = np.linalg.norm(baseline[:, 11, :2] - baseline[:, 12, :2], axis=1)
        for side in (0, 1):
            is_raised = baseline[:, 15 + side, 1] - baseline[:, 11:13, 1].mean(1) < shoulder_widths
            confidences = keypoints[is_raised, 91 + 21 * side, 2], baseline[is_raised, 33 + 21 * side, 2]  # hand roots
            detections.append(np.column_stack(confidences) > 0)
    return 100 * np.concatenate(detections).mean(0)


def print_comparison(job: str, cost: Cost, baseline_cost: Cost) -> None:
    print_row(job, cost, baseline_cost, f"{baseline_cost.seconds / cost.seconds:.1f}x")


def compare_directory(holistic_python: str, video_directory: Path) -> None:
    videos = sorted(video_directory.rglob("*.mp4"))
    with tempfile.TemporaryDirectory() as output_directory:
        baseline_cost = measure_command(holistic_python, BASELINE_SCRIPT, output_directory, *videos)
        cost = measure_command(*SLRPIPE, "recognize", video_directory, repeat_count=3, exit_codes=EXIT_CODES)
        print_comparison(f"recognize, {video_directory.name}", cost, baseline_cost)
        pose_directory = Path(output_directory, "slrpipe")
        cost = measure_command(*SLRPIPE, "extract", video_directory, "--out", pose_directory, exit_codes=EXIT_CODES)
        print_comparison(f"extract, {video_directory.name}", cost, baseline_cost)
        rates = compute_hand_detection_rates(videos, video_directory, Path(output_directory))
        print_row("raised hands detected", *(f"{rate:.1f}%" for rate in rates), "")


def main(holistic_python: str, clip: str, *video_directories: str) -> None:
    print_machine()
    measure_command(*SLRPIPE, "recognize", clip)  # warm-up: downloads and compiles the networks
    print_row("job", "slrpipe", "Holistic", "speed-up")
    with tempfile.TemporaryDirectory() as output_directory:
        cost = measure_command(*SLRPIPE, "recognize", clip, repeat_count=5)
        baseline_cost = measure_command(holistic_python, BASELINE_SCRIPT, output_directory, clip, repeat_count=5)
        print_comparison("recognize, one clip", cost, baseline_cost)
    for video_directory in video_directories:
        compare_directory(holistic_python, Path(video_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
