"""Public data for the benchmarks. A row whose data is absent is skipped with a message."""

import gzip
import os
from pathlib import Path

import numpy as np


def shared(name):
    path = Path(os.environ.get("NEARLINE_DATA", "../shared/data")) / name
    if not path.exists():
        print(f"Skipped: {name} is not in NEARLINE_DATA.")
    return path if path.exists() else None


def letters():
    """Frey and Slate's letter recognition data: 20,000 × 16, and the labels."""
    if path := shared("letter-recognition.data"):
        table = np.loadtxt(path, str, delimiter=",")
        return table[:, 1:].astype(float), table[:, 0]
    return None


def bunny():
    """The 35,947 vertices of the Stanford bunny."""
    if path := shared("bun_zipper.ply"):
        lines = path.read_text().splitlines()
        return np.loadtxt(lines[lines.index("end_header") + 1 :], usecols=(0, 1, 2), max_rows=35_947)
    return None


def cities():
    """Latitude and longitude, in radians, of the cities in GeoNames with over 5,000 people."""
    from pyarrow import csv  # not at the top, or every contestant's process would load it

    if path := shared("world_cities_5000.csv"):
        table = csv.read_csv(path)
        return np.radians(np.column_stack([table["lat"], table["lng"]]))
    return None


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
