"""The libraries that take part, and the check that a process holds only one of them.

Every contestant's process imports the modules that define the rows. So those modules import a library only
inside the function that uses it.
"""

import sys
from importlib import import_module
from importlib.util import find_spec

NEARLINE = "nearline"
SCIPY = "SciPy"
SKLEARN = "scikit-learn"
INTELEX = "scikit-learn-intelex"
FAISS = "faiss"
NAPF = "napf"
PYKDTREE = "pykdtree"
FLANNRUST = "flannrust"
NUMPY = "NumPy"
INTERPRET = "interpret-core"

# Where each library keeps its nearest-neighbour search, or its models if it has no search.
SEARCH_MODULES = {
    NEARLINE: "nearline",
    SCIPY: "scipy.spatial",
    SKLEARN: "sklearn.neighbors",
    INTELEX: "sklearnex.neighbors",
    FAISS: "faiss",
    NAPF: "napf",
    PYKDTREE: "pykdtree.kdtree",
    FLANNRUST: "flannrust",
    NUMPY: "numpy",
    INTERPRET: "interpret.glassbox",
}
# NumPy, SciPy and scikit-learn are not among these, because others are built on them.
_EXCLUSIVE = (NEARLINE, INTELEX, FAISS, NAPF, PYKDTREE, FLANNRUST, INTERPRET)

HAS_INTELEX = find_spec("sklearnex") is not None  # it is built for x86 only


def search_module(library):
    """Import the module that holds a library's nearest-neighbour search."""
    return import_module(SEARCH_MODULES[library])


def check_alone(library):
    """Raise if this process, which belongs to `library`, has imported another contestant."""
    for other in _EXCLUSIVE:
        if other != library and SEARCH_MODULES[other] in sys.modules:
            raise RuntimeError(f"the process of {library} has imported {other}")
