"""Import MMPose 1.3.2, its last release, on a Python and a setuptools that it does not support."""

import functools
import importlib
import importlib.util
import sys
import warnings
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

from slrpipe.errors import SlrpipeError

# This cannot be an extra: MMPose requires chumpy and xtcocotools, which do not build, and a second OpenCV.
INSTALL_COMMAND = (
    "pip install --no-deps mmpose==1.3.2 mmcv-lite==2.2.0 mmengine==0.10.7 "
    "addict packaging pillow pyyaml regex six termcolor yapf"
)
# MMPose imports these for data sets, drawing and other models. Top-down inference calls none of them.
UNUSED_MODULES = (
    *("xtcocotools", "xtcocotools.coco", "xtcocotools.cocoeval", "xtcocotools.mask"),
    *("torchvision", "torchvision.transforms", "mmdet", "mmdet.utils", "mmcv.ops"),
    *("matplotlib", "matplotlib.pyplot", "json_tricks", "munkres", "scipy.io", "scipy.stats"),
)


@functools.cache
def import_mmpose() -> ModuleType:
    """Return `mmpose.apis`. Missing `UNUSED_MODULES` are mocked, for the duration of the import only."""
    mocked_names = []
    try:
        with warnings.catch_warnings(action="ignore"):
            _patch_mmengine()  # first, so that MMEngine detects only the packages that are installed
            for name in UNUSED_MODULES:
                try:
                    importlib.import_module(name)
                except Exception:  # absent, or built for another NumPy or torch
                    sys.modules[name] = MagicMock()
                    mocked_names.append(name)
            apis = importlib.import_module("mmpose.apis")
    except ImportError as error:
        raise SlrpipeError(f"MMPose cannot be imported ({error}). Install it with: {INSTALL_COMMAND}") from error
    finally:
        for name in mocked_names:
            del sys.modules[name]
    # MMEngine logs to stdout, among the results. A user can act on neither its log nor these packages' warnings.
    sys.modules["mmengine.logging"].MMLogger.get_current_instance().setLevel("ERROR")
    warnings.filterwarnings("ignore", module=r"mm(pose|cv|engine)\.")
    return apis


def get_config_directory() -> Path:
    """Return the directory of the configs that MMPose ships."""
    return Path(str(import_mmpose().__file__)).parents[1] / ".mim" / "configs"


def _patch_mmengine() -> None:
    """Replace the helpers that need `pkg_resources` (not in setuptools 82) or `pkgutil.find_loader` (not in 3.14)."""
    importlib.import_module("mmengine.runner")
    for name in ("mmengine.utils", "mmengine.config.config"):
        vars(sys.modules[name]).update(get_installed_path=_get_package_directory, is_installed=_is_installed)
    # Its only caller converts the SyncBatchNorm of `mmcv.ops`, which mmcv-lite lacks.
    vars(sys.modules["mmengine.model.utils"]).update(mmcv_full_available=lambda: False)


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _get_package_directory(package: str) -> str:
    return str(Path(str(importlib.import_module(package).__file__)).parent)
