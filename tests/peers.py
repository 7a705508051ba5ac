import pytest
import sklearn

# Our classes follow scikit-learn 1.9. They run on older releases, whose own arguments and answers differ from it.
needs_the_scikit_learn_we_follow = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9), reason="it compares with scikit-learn 1.9"
)
