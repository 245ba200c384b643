"""Resource limits for the test process."""

import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(byte_count):
    """Make longer writes fail, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
