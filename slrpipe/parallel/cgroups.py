"""Read this process's CPU quota from Linux control groups, of version 1 or 2."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP_PATH = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")


def read_cpu_quota() -> float:
    """Return the lowest quota, in cores, of this process's cgroup and its ancestors. It is infinite if none is set."""
    quotas = [math.inf]
    with suppress(OSError):  # not Linux
        for line in MEMBERSHIP_PATH.read_bytes().splitlines():
            _, controllers, group_name = os.fsdecode(line).split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # version 2 lists no controller
                # A container can have its own cgroup mounted as the root, and then only the last ancestor exists.
                group = PurePosixPath(group_name.lstrip("/"))
                quotas += (_read_group_quota(MOUNT_DIRECTORY / controllers / path) for path in (group, *group.parents))
    return min(quotas)


def _read_group_quota(directory: Path) -> float:
    for file_names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(field) for name in file_names for field in (directory / name).read_bytes().split())
            if quota > 0:  # no quota is "max" in version 2, and -1 in version 1
                return quota / period
    return math.inf
