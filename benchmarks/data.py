"""Public data for the benchmarks. A row whose data is absent is skipped with a message."""

import gzip
import os
import re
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


_GLOSSES = 43_000
_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
_TEXTS_AT_ONCE = 64


def text_embeddings():
    """Float32 embeddings of 43,000 of WordNet's glosses (Princeton) by all-MiniLM-L6-v2, in random order.

    They have 384 columns and unit length. Making them takes some minutes, so they are kept in the user's cache folder.
    """
    kept = Path(
        os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "nearline-benchmarks", "glosses.npy"
    )
    if not kept.exists():
        folder = Path(os.environ.get("WORDNET", "/usr/share/wordnet"))
        if not folder.is_dir():
            print("Skipped: install Debian's wordnet-base, or set WORDNET to its folder.")
            return None
        lines = "".join(path.read_text() for path in sorted(folder.glob("data.*")))
        glosses = sorted(set(re.findall(r"\| (.*\S)", lines)))
        chosen = np.random.default_rng(0).choice(len(glosses), _GLOSSES, replace=False)
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, _embedded([glosses[i] for i in chosen]))
    return np.load(kept)


def _embedded(texts):
    """Each text's mean token vector, at unit length, as sentence-transformers makes it."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_EMBEDDER, "tokenizer.json"))
    tokenizer.padding = Padding()
    encoder = tokenizer.compile()
    model = InferenceSession(hf_hub_download(_EMBEDDER, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts])  # so that a batch needs little padding
    for places in np.array_split(by_length, len(texts) // _TEXTS_AT_ONCE):
        tokens = encoder.encode_batch([texts[i] for i in places])
        ids = np.array([each.ids for each in tokens])
        mask = np.array([each.attention_mask for each in tokens])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        vectors[places] = (model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
