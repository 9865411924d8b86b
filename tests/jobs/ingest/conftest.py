import textwrap

import pytest

import airweft


@pytest.fixture
def write(tmp_path):
    """Save indented text as a file, and return its path."""

    def write(text, name="site.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode(encoding))
        return path

    return write


@pytest.fixture
def read(write):
    return lambda text, name="site.csv", **options: airweft.ingest(write(text, name), **options)
