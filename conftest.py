import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not ours to ship."""
    folder = (ROOT / os.environ.get("NEARLINE_DATA", "../shared/data")).resolve()
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set NEARLINE_DATA to the public data sets")
    return folder


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
