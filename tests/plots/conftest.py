import sys

import matplotlib
import pytest


@pytest.fixture
def without_pyplot(monkeypatch):
    """Make any import of pyplot fail."""
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
