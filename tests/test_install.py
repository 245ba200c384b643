"""The installed package works outside the checkout, and contains its model and data files."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from helpers.paths import EXAMPLE_GLOSSES, EXAMPLES, ROOT

BUILD_INPUTS = [".gitignore", "README.md", "checkpoints", "pyproject.toml", "slrpipe"]
# A git hook exports variables, such as GIT_INDEX_FILE, that would redirect git to the checkout's own repository.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}


def run_pip(*arguments):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *options], env=ENVIRONMENT, check=True)


def build_wheel(directory):
    run_pip("wheel", ROOT, "--wheel-dir", directory)
    [wheel] = directory.glob("*.whl")
    return wheel


def commit_working_tree(directory):
    """Commit the working tree to a temporary repository and return its URL: pip installs only committed files."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = directory / "repository.git"
    environment = ENVIRONMENT | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "--quiet", "--bare", repository], env=environment, check=True)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "core.compression=0"]
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, *settings]
    for arguments in (["add", *BUILD_INPUTS], ["commit", "--quiet", "--message", "Snapshot"]):
        subprocess.run([*git, *arguments], cwd=ROOT, env=environment, check=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("create_requirement", [build_wheel, commit_working_tree], ids=["wheel", "git"])
def test_installed_package_recognises_example(create_requirement, tmp_path):
    site_directory = tmp_path / "site"
    run_pip("install", create_requirement(tmp_path), "--target", site_directory)

    def run_installed_cli(*arguments):
        command = [site_directory / "bin" / "slrpipe", *arguments, "--json"]
        environment = os.environ | {"PYTHONPATH": str(site_directory)}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert run_installed_cli("info")["checkpoint"].startswith(str(site_directory))
    assert run_installed_cli("recognize", EXAMPLES[0])["predictions"][0]["gloss"] == EXAMPLE_GLOSSES[0]
    assert len(list(site_directory.rglob("wlasl2000.safetensors"))) == 1
    template_sizes = [path.stat().st_size for path in site_directory.rglob("*.onnx")]
    assert len(template_sizes) == 2
    assert max(template_sizes) < 1e6  # a template holds no weights
    assert (site_directory / "slrpipe" / "training" / "hand_depth.safetensors").exists()
    assert (site_directory / "slrpipe" / "py.typed").exists()
    page_directory = "slrpipe/review/static"
    assert sorted(os.listdir(site_directory / page_directory)) == sorted(os.listdir(ROOT / page_directory))
    assert (site_directory / "slrpipe" / "training" / "recipes" / "paper.toml").exists()
