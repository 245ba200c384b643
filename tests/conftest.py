import functools
import os

import pytest
import torch

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLES, ROOT, TINY_CHECKPOINT
from helpers.seeded_weights import save_seeded_weights
from slrpipe.pose.estimators.blaze.weights import get_weights_directory
from slrpipe.pose.estimators.mmpose import CONFIGS


@pytest.fixture(scope="session")
def recognizer():
    return slrpipe.Recognizer()


@pytest.fixture(scope="session")
def tiny_recognizer():
    """A recognizer whose scores do not change when the bundled model is retrained."""
    return slrpipe.Recognizer(TINY_CHECKPOINT)


@pytest.fixture(scope="session")
def poses(tmp_path_factory):
    """A read-only directory of the examples' pose files."""
    directory = tmp_path_factory.mktemp("poses")
    run_cli("extract", ROOT / "examples", "--out", directory)
    return directory


@pytest.fixture(scope="session")
def pose(poses):
    """The pose of the first example."""
    return slrpipe.read_pose(poses / f"{EXAMPLES[0].name}.npz")


@pytest.fixture(scope="session")
def seeded_weights(tmp_path_factory):
    """A function from `w32` or `w48` to a file of seeded HRNet weights, which it writes once."""
    directory = tmp_path_factory.mktemp("weights")
    return functools.cache(lambda size: save_seeded_weights(CONFIGS[size], directory / f"{size}.pth"))


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Leave nothing in the user's cache but the one download."""
    os.environ["SLRPIPE_BLAZE_WEIGHTS"] = str(get_weights_directory())
    os.environ["SLRPIPE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)  # the tests run in parallel processes
