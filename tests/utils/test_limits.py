"""Size limits."""

import zipfile

import pytest

from slrpipe import InputError
from slrpipe.utils.limits import require_zip_size


def test_zip_limit_applies_to_total_uncompressed_size(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(1 << 20))
        archive.writestr("b", bytes(1 << 20))
    require_zip_size(path, 2 << 20)
    with pytest.raises(InputError, match="2 MiB of data is past the limit of 1 MiB"):
        require_zip_size(path, 1 << 20)
