"""A key stands for the types of a kernel's arguments."""

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.runtime.kernels import compile


def test_a_key_that_does_not_settle_the_types_is_caught_when_calls_are_checked(monkeypatch):
    monkeypatch.setattr(compile, "_CHECKS_KEYS", True)
    first = compile.KeyedCalls(compile.kernel(lambda values: values[0]))
    assert first("doubles", np.full(1, 0.1)) == first("doubles", frozen([0.1])) == 0.1
    assert first("integers", np.full(1, 7)) == 7
    with pytest.raises(TypeError, match="does not settle the types"):
        first("doubles", np.full(1, 7))
