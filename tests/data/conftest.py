import warnings

import pytest

import fitsmith as fs


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file, and leaves the warnings in `read.notes`."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frame = fs.read_table(path, **options)
        read.notes = " ".join(str(warning.message) for warning in caught)
        return frame

    return read
