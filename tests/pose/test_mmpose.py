"""The `mmpose` estimator: its installation, its configs, and the scale of its scores."""

import os
import pkgutil
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import slrpipe
from helpers.cli import run_cli, run_cli_expecting_error
from helpers.paths import EXAMPLES, ROOT
from helpers.seeded_weights import find_mmpose_config, save_seeded_weights
from helpers.videos import decode_images, write_video
from slrpipe import PoseOptions, SlrpipeError
from slrpipe.pose.estimators.mmpose import CONFIGS, MMPoseModel
from slrpipe.pose.estimators.mmpose_compat import INSTALL_COMMAND, UNUSED_MODULES, import_mmpose


@pytest.mark.parametrize(
    "config_name",
    ["rtmpose-m_8xb64-270e_coco-wholebody-256x192", "cspnext-m_udp_8xb64-210e_coco-wholebody-256x192"],
)
def test_extract_runs_other_model_families_without_log_output(config_name, tmp_path):
    write_video(tmp_path / "clip.mp4", decode_images(EXAMPLES[0])[24:25])
    weights_path = save_seeded_weights(config_name, tmp_path / "a.pth")
    options = ["--pose", "mmpose", "--pose-config", config_name, "--pose-weights", weights_path]
    result = run_cli("extract", "clip.mp4", "--out", ".", *options, cwd=tmp_path)
    assert result.stdout + result.stderr == ""
    keypoints = slrpipe.read_pose(tmp_path / "clip.mp4.npz").keypoints
    assert keypoints.shape == (1, 133, 3)
    assert len(np.unique(keypoints[..., 0])) > 5


def test_rtmw_scores_are_rescaled_to_unit_range(tmp_path):
    config_name, image = "rtmw-m_8xb1024-270e_cocktail14-256x192", decode_images(EXAMPLES[0])[24]
    model = MMPoseModel(
        PoseOptions("mmpose", str(save_seeded_weights(config_name, tmp_path / "rtmw.pth")), config_name)
    )
    [keypoints] = model(image, [np.array([0, 0, 640, 480], np.float32)])
    assert len(np.unique(keypoints[:, 0])) > 20
    assert 0 <= keypoints[:, 2].min() <= keypoints[:, 2].max() <= 1

    def make_logits(bin_count):
        """A peak of height 6 for each point but the first three: a low peak, noise, and negative logits."""
        logits = (6 * torch.exp(-(((torch.arange(bin_count) - 200) / 7) ** 2))).repeat(1, 133, 1)
        logits[0, 0] /= 4
        logits[0, 1] = 0.1 * torch.randn(bin_count, generator=torch.manual_seed(0))
        logits[0, 2] -= 7
        return logits

    model.model.test_cfg.flip_test = False
    model.model.head.forward = lambda _: (make_logits(384), make_logits(512))
    [keypoints] = model(image, [np.array([0, 0, 640, 480], np.float32)])
    np.testing.assert_allclose(keypoints[:, 2], [0.25, 0.05, 0] + [1] * 130, atol=0.02)


def write_derived_config(path, statement):
    path.write_text(f"_base_ = [{str(find_mmpose_config(CONFIGS['w32']))!r}]\n{statement}\n")
    return str(path)


def test_config_overrides_settings_of_its_base(seeded_weights, tmp_path):
    config = write_derived_config(tmp_path / "custom.py", "model = dict(test_cfg=dict(flip_test=False))")
    model = MMPoseModel(PoseOptions(weights=str(seeded_weights("w32")), config=config, device="cpu"))
    assert model.model.test_cfg.flip_test is False


@pytest.mark.parametrize(
    ("statement", "message_pattern"),
    [
        ("x = open({marker!r}, 'w')", "line 2 is code"),
        ("import os", "line 2 is code"),
        ("model = dict(neck=dict(type='io.FileIO', file={marker!r}, mode='w'))", r"type io\.FileIO"),
    ],
)
def test_config_with_code_is_rejected_without_execution(statement, message_pattern, tmp_path):
    config = write_derived_config(tmp_path / "custom.py", statement.format(marker=str(tmp_path / "marker")))
    with pytest.raises(SlrpipeError, match=rf"custom\.py: {message_pattern}"):
        MMPoseModel(PoseOptions(weights="unused.pth", config=config, device="cpu"))
    assert not (tmp_path / "marker").exists()


def test_config_extends_builtin_config_by_prefix(seeded_weights, tmp_path):
    base = f"mmpose::wholebody_2d_keypoint/topdown_heatmap/coco-wholebody/{CONFIGS['w32']}.py"
    (tmp_path / "custom.py").write_text(f"_base_ = [{base!r}]\n")
    model = MMPoseModel(
        PoseOptions(weights=str(seeded_weights("w32")), config=str(tmp_path / "custom.py"), device="cpu")
    )
    assert model.model.head.in_channels == 32


def test_weights_of_another_config_are_rejected(seeded_weights):
    with pytest.raises(SlrpipeError, match=r"w32\.pth: damaged, or not weights for td-hm_hrnet-w48"):
        MMPoseModel(PoseOptions(weights=str(seeded_weights("w32")), config=CONFIGS["w48"], device="cpu"))


def test_import_mmpose_leaves_no_mocks_or_standard_library_patches():
    import_mmpose()
    assert not any(isinstance(sys.modules.get(name), MagicMock) for name in UNUSED_MODULES)
    assert not hasattr(pkgutil, "find_loader")


def test_missing_mmpose_error_contains_documented_install_command(tmp_path):
    (tmp_path / "mmengine.py").write_text("raise ImportError('not installed')")
    line = run_cli_expecting_error(
        "recognize", EXAMPLES[0], "--pose", "mmpose", env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    )
    assert line.endswith(INSTALL_COMMAND)
    for path in (ROOT / "docs" / "estimators.md", ROOT / "tests" / "run"):
        assert INSTALL_COMMAND in path.read_text().splitlines()
