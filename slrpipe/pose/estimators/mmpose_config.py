"""Read an MMPose config. MMEngine executes configs as Python, so a user's may contain only assignments of data."""

import ast
import builtins
from pathlib import Path
from typing import Any

from slrpipe.errors import InputError
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file

ALLOWED_CALLS = {"dict", "list", "tuple", "range", "len", "int", "float", "zip", "enumerate"}
BUILTIN_CONFIG_PREFIX = "mmpose::"


def read_config(path_or_name: str, builtin_directory: Path) -> Any:
    """Return the `mmengine.Config` of a file, or of the config of that name under MMPose's `builtin_directory`."""
    from mmengine import Config  # an optional dependency

    path = Path(path_or_name)
    if not path.is_file():
        stem = path.name.removesuffix(".py")
        path = next((candidate for candidate in builtin_directory.rglob("*.py") if candidate.stem == stem), path)
    _require_data_only(path, builtin_directory)
    config = Config.fromfile(path, import_custom_modules=False)
    _require_registered_types([config.model, config.test_dataloader.dataset.pipeline])
    return config


def _require_data_only(path: Path, builtin_directory: Path) -> None:
    """Reject any statement but an assignment of data, in `path` and its bases. MMPose's own configs are trusted."""
    require_file(path, MAX_TEXT_BYTES)
    if path.resolve().is_relative_to(builtin_directory.resolve()):
        return
    if path.suffix != ".py":
        raise InputError("expected a .py file")
    for statement in ast.parse(path.read_bytes()).body:
        if not isinstance(statement, ast.Assign) or not all(map(_is_allowed_node, ast.walk(statement))):
            raise InputError(f"line {statement.lineno} is code, not a setting, and slrpipe runs no code from a file")
        if ast.unparse(statement.targets[0]) == "_base_":
            bases = ast.literal_eval(statement.value)
            for base in [bases] if isinstance(bases, str) else bases:
                directory = builtin_directory if base.startswith(BUILTIN_CONFIG_PREFIX) else path.parent
                _require_data_only(directory / base.removeprefix(BUILTIN_CONFIG_PREFIX), builtin_directory)


def _is_allowed_node(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in ALLOWED_CALLS
    if isinstance(node, ast.Name):
        if node.id in ALLOWED_CALLS:
            return isinstance(node.ctx, ast.Load)
        return not node.id.startswith("__") and not hasattr(builtins, node.id)
    return not isinstance(node, ast.Attribute | ast.Lambda)


def _require_registered_types(setting: object) -> None:
    """Reject a `type` that is a dotted name, which MMEngine would import and call."""
    if isinstance(setting, dict):
        if "." in str(setting.get("type", "")).removeprefix("mmpose."):
            raise InputError(f"type {setting['type']} is not registered in MMPose")
        setting = list(setting.values())
    if isinstance(setting, list | tuple):
        for element in setting:
            _require_registered_types(element)
