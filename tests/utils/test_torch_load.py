"""Weights in both formats of `torch.save`, compared with torch's own reader."""

import argparse
import collections
import datetime
import enum
import io
import pickle
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers.cli import run_cli_expecting_error
from helpers.paths import EXAMPLES
from slrpipe import InputError
from slrpipe.utils.torch_load import read_state_dict

DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32),
    *(torch.float8_e4m3fn, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]
both_formats = pytest.mark.parametrize("is_zip", [False, True], ids=["legacy", "zip"])


def save_legacy(content, path, **options):
    torch.save(content, path, _use_new_zipfile_serialization=False, **options)
    return path


def generate_state(rng):
    """Return random views of random storages: with offsets, overlaps, zero strides, no dimensions or no elements."""
    state = collections.OrderedDict()
    for storage_index in range(rng.integers(1, 6)):
        dtype = DTYPES[rng.integers(len(DTYPES))]
        raw = rng.integers(2 if dtype == torch.bool else 256, size=200 * dtype.itemsize, dtype=np.uint8)
        base = torch.from_numpy(raw).view(dtype)
        for view_index in range(rng.integers(1, 4)):
            shape, strides = rng.integers([[5], [12]], size=(2, rng.integers(5))).tolist()
            view = base.as_strided(shape, strides, rng.integers(50))
            state[f"{storage_index}.{view_index}"] = torch.nn.Parameter(view, False) if rng.random() < 0.2 else view
    return state


def describe_tensors(state):
    """Each tensor's layout and bytes, and the first tensor that shares its storage."""
    owners = {}
    return [
        (
            *(name, tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()),
            tensor.untyped_storage().tolist(),
            owners.setdefault(tensor.untyped_storage().data_ptr(), name),
        )
        for name, tensor in state.items()
    ]


@pytest.mark.parametrize("seed", range(40))
def test_legacy_format_round_trips_dtypes_strides_and_shared_storages(seed, tmp_path):
    state = generate_state(np.random.default_rng(seed))
    content = {"optimizer": {"momentum": torch.ones(3), "unused": torch.empty(0)}, "state_dict": state}
    path = save_legacy(content, tmp_path / "a.pth", pickle_protocol=2 + seed % 4)
    assert describe_tensors(read_state_dict(path)) == describe_tensors(state)


def test_legacy_file_ending_in_zip_signature_is_read_as_legacy(tmp_path):
    state = {"x": torch.tensor([*b"PK\x05\x06", *bytes(18)], dtype=torch.uint8), "empty": torch.empty(0, 3)}
    torch.testing.assert_close(read_state_dict(save_legacy(state, tmp_path / "a.pth")), state)


class Mode(enum.Enum):
    TRAIN = 1


def test_other_objects_beside_legacy_weights_are_ignored(tmp_path):
    network = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3))
    meta = [np.ones(3), np.float64(1), argparse.Namespace(lr=1), datetime.date(2020, 9, 18), Path("a"), {1}, b"\xff"]
    meta += [collections.defaultdict(list, a=[1]), collections.deque([1, 2]), {Mode.TRAIN: torch.Size([1])}, network]
    state = network.state_dict(prefix="module.")
    path = save_legacy({"meta": meta, "state_dict": state}, tmp_path / "a.pth")
    torch.testing.assert_close(read_state_dict(path), dict(network.state_dict()))


@both_formats
@pytest.mark.parametrize("function", [Path.touch, io.FileIO, exec, subprocess.call])
def test_read_state_dict_executes_no_code(function, is_zip, tmp_path):
    marker = tmp_path / "executed"
    arguments = {
        Path.touch: (marker,),
        io.FileIO: (str(marker), "w"),
        exec: (f"open({str(marker)!r}, 'w').close()",),
        subprocess.call: (["touch", str(marker)],),
    }

    class Payload:
        def __reduce__(self):
            return function, arguments[function]

    torch.save({"state_dict": {"x": Payload()}}, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    (tmp_path / "b.pth").write_bytes(pickle.dumps(Payload()))
    for name in ("a.pth", "b.pth"):
        with pytest.raises(InputError):
            read_state_dict(tmp_path / name)
    assert not marker.exists()
    pickle.loads((tmp_path / "b.pth").read_bytes())
    assert marker.exists(), "the payload must work in an unrestricted unpickler"


def test_read_state_dict_imports_no_module(tmp_path):
    (tmp_path / "a.pth").write_bytes(b"\x80\x02ctabnanny\ncheck\n.")
    with pytest.raises(InputError):
        read_state_dict(tmp_path / "a.pth")
    assert "tabnanny" not in sys.modules


@both_formats
def test_file_truncated_at_any_offset_is_rejected(is_zip, tmp_path):
    path = tmp_path / "a.pth"
    torch.save({"x": torch.ones(5), "y": torch.arange(3)}, path, _use_new_zipfile_serialization=is_zip)
    content = path.read_bytes()
    for length in range(0, len(content), 7 if is_zip else 1):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_state_dict(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # for invalid escapes in a corrupt string
def test_corrupt_legacy_file_loads_or_raises_single_line_error(tmp_path, capfd):
    rng, path = np.random.default_rng(0), tmp_path / "a.pth"
    content = save_legacy({"state_dict": {"x": torch.ones(2, 3).T, "y": torch.arange(3)}}, path).read_bytes()
    messages = []
    for _ in range(1500):
        corrupt = np.frombuffer(content, np.uint8).copy()
        corrupt[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        path.write_bytes(corrupt)
        try:
            for tensor in read_state_dict(path).values():
                assert tensor.untyped_storage().nbytes() <= len(content)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 1000
    assert not any("\n" in message for message in messages)
    assert capfd.readouterr().err == ""


NESTED_TUPLE = b")" + b"q\0h\0\x86" * 60  # 2^60 leaves, which a hash or a comparison would visit
EXPENSIVE_PICKLES = {
    "exponential key": b"}" + (NESTED_TUPLE + b"Ns") * 2 + b".].",
    "exponential storage keys": b"}.](" + NESTED_TUPLE * 2 + b"e.",
    "deep key": b"})" + b"\x85" * 300_000 + b"Ns.].",
    "too many opcodes": b"N0" * 1_000_001 + b"}.].",
}


@pytest.mark.parametrize("name", EXPENSIVE_PICKLES)
def test_expensive_pickle_is_rejected_within_cpu_time_limit(name, tmp_path):
    header = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    (tmp_path / "a.pth").write_bytes(header + EXPENSIVE_PICKLES[name])
    (tmp_path / "glosses.txt").write_text("one\ntwo\n")
    arguments = ["import", "--glosses", "glosses.txt", "--out", "a.safetensors", "--joint", "a.pth"]
    limit_cpu_time = partial(resource.setrlimit, resource.RLIMIT_CPU, (30, 30))
    assert "a.pth: " in run_cli_expecting_error(*arguments, cwd=tmp_path, preexec_fn=limit_cpu_time)


def test_out_of_bounds_view_is_rejected(tmp_path):
    path = save_legacy({"x": torch.ones(100)[:77]}, tmp_path / "a.pth")
    path.write_bytes(path.read_bytes().replace(b"K\x4d\x85", b"K\x65\x85"))  # the shape (77,) becomes (101,)
    with pytest.raises(InputError, match="out of bounds"):
        read_state_dict(path)


@both_formats
def test_zero_stride_tensor_exceeding_size_limit_is_rejected(is_zip, tmp_path):
    torch.save({"x": torch.ones(1).expand(1 << 40)}, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match="past the limit"):
        read_state_dict(tmp_path / "a.pth")


@pytest.mark.parametrize(
    "arguments",
    [
        ["extract", EXAMPLES[0], "--out", "poses", "--pose", "hrnet", "--pose-weights"],
        ["extract", EXAMPLES[0], "--out", "poses", "--pose", "mmpose", "--pose-weights"],
        ["import", "--glosses", "glosses.txt", "--out", "a.safetensors", "--joint"],
    ],
    ids=["hrnet", "mmpose", "import"],
)
def test_command_reports_truncated_weights_in_one_line(arguments, tmp_path):
    path = save_legacy({"x": torch.ones(1000)}, tmp_path / "a.pth")
    path.write_bytes(path.read_bytes()[:2000])
    (tmp_path / "glosses.txt").write_text("one\ntwo\n")
    line = run_cli_expecting_error(*arguments, "a.pth", cwd=tmp_path)
    assert "a.pth: damaged, or not a PyTorch checkpoint" in line
    assert "truncated at 2,000 bytes" in line
