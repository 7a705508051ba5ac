"""A mark for tests that compare with another library."""

import pytest
import sklearn

_VERSION = tuple(int(number) for number in sklearn.__version__.split(".")[:2])

# Our classes follow scikit-learn 1.9. They run on older releases, whose own arguments and answers differ from it.
needs_the_scikit_learn_we_follow = pytest.mark.skipif(
    _VERSION < (1, 9), reason="it compares with scikit-learn 1.9"
)
