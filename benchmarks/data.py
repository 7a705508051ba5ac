"""Public data for the benchmarks. A row whose data is absent is skipped with a message."""

import gzip
import os
from pathlib import Path

import numpy as np


def fashion_mnist():
    """Training images as float32, their labels, and the test images (Xiao, Rasul and Vollgraf)."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir():
        print("Skipped: install Debian's dataset-fashion-mnist, or set FASHION_MNIST to its folder.")
        return None

    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    train, test = (
        read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784).astype(np.float32)
        for part in ("train", "t10k")
    )
    return train, read("train-labels-idx1-ubyte.gz", 8), test
