"""CPU quotas of both cgroup versions, on a synthetic file tree."""

import math

import pytest

from slrpipe.parallel import cgroups


@pytest.mark.parametrize(
    ("membership", "files", "expected_quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "800000 100000"}, 2),
        ("1:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": "30", "cpu,cpuacct/cpu.cfs_period_us": "10"}, 3),
        ("2:cpuset:/\n1:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "10"}, math.inf),
    ],
)
def test_quota_is_lowest_of_group_and_ancestors(membership, files, expected_quota, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", tmp_path)
    assert cgroups.read_cpu_quota() == expected_quota
