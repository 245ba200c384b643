"""Validation and fingerprints of `PoseOptions`."""

import pytest

from slrpipe import PoseOptions, SlrpipeError, __version__


@pytest.mark.parametrize(
    ("pose", "message_pattern"),
    [
        ("openpose", "unknown pose estimator 'openpose'"),
        (PoseOptions("hrnet", config="a.py"), "--pose-config.* mmpose, got hrnet"),
        (PoseOptions(flip_test=True), "--flip-test.* hrnet or mmpose"),
        (PoseOptions(device="tpu"), "unknown device 'tpu'"),
    ],
)
def test_resolve_rejects_invalid_options(pose, message_pattern):
    with pytest.raises(SlrpipeError, match=message_pattern):
        PoseOptions.resolve(pose, "blaze", "auto")


def test_resolve_applies_defaults_and_makes_only_existing_paths_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").touch()
    actual = PoseOptions.resolve(PoseOptions(weights="w32", config="a.py"), "mmpose", "cpu")
    assert actual == PoseOptions("mmpose", "w32", str(tmp_path / "a.py"), device="cpu")


def test_fingerprint_keeps_the_format_that_journals_store():
    fields = "name='blaze', weights=None, config=None, flip_test=None, full_precision=False, device=''"
    assert PoseOptions("blaze", device="cpu").compute_fingerprint() == f"('{__version__}', PoseOptions({fields}), [])"


def test_fingerprint_changes_with_weights_file(tmp_path):
    (path := tmp_path / "a.pth").write_text("1")
    options = PoseOptions("hrnet", str(path))
    original_fingerprint = options.compute_fingerprint()
    path.write_text("22")
    assert options.compute_fingerprint() != original_fingerprint
