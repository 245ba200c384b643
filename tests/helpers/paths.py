"""Locations of the test inputs."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored"
TINY_CHECKPOINT = STORED / "checkpoint-4.safetensors"  # 3 glosses, uncalibrated, and never retrained
SHARED = ROOT.parent / "shared"
EXAMPLES = sorted((ROOT / "examples").glob("*.mp4"))

EXAMPLE_GLOSSES = [path.stem for path in EXAMPLES]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared is not here")
