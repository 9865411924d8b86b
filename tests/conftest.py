import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real measurements; tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("AIRWEFT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set AIRWEFT_DATA")
    return folder
