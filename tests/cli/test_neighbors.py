import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet


def test_a_table_lists_its_own_neighbours_or_a_querys(run):
    Path("t.csv").write_text("id,name,x,y\n7,a,0,0\n8,b,3,4\n9,c,3,5\n")
    out, err = run("neighbors", "t.csv", "-k", 1)
    assert out.split() == ["row,rank,neighbor,distance", "1,1,2,5.0", "2,1,3,1.0", "3,1,2,1.0"]
    assert '"id", "name"' in err
    Path("q.csv").write_text("Y;X\n1,5;0\n")
    out, _ = run("neighbors", "t.csv", "--query", "q.csv", "-k", 2, "--metric", "manhattan")
    assert out.split()[1:] == ["1,1,1,1.5", "1,2,2,5.5"]


def test_an_array_counts_rows_from_0(run):
    np.save("a.npy", np.array([[250], [20], [100]], np.uint8))
    np.save("q.npy", [[10.0]])
    assert run("neighbors", "a.npy", "--query", "q.npy", "-k", 1)[0].split()[1:] == ["0,1,1,10.0"]


def test_haversine_takes_degrees_when_told(run):
    Path("t.csv").write_text("lat,lon\n0,179\n0,-179\n50,0\n")
    assert "--degrees" in run("neighbors", "t.csv", "-k", 1, "--metric", "haversine", status=1)[1]
    out, _ = run("neighbors", "t.csv", "-k", 1, "--metric", "haversine", "--degrees")
    first = next(csv.DictReader(out.splitlines()))
    assert first["neighbor"] == "2"
    assert float(first["distance"]) == pytest.approx(np.radians(2))


def test_a_missing_cell_or_too_large_a_k_is_named(run):
    Path("t.csv").write_text("x,y\n0,1\n2,\n4,4\n")
    assert 'column "y", row 2' in run("neighbors", "t.csv", "-k", 1, status=1)[1]
    assert "only 2 rows" in run("neighbors", "t.csv", "-k", 3, "--metric", "nan_euclidean", status=1)[1]


@pytest.mark.parametrize(
    "options", [[], ["--scale"], ["--metric", "mahalanobis"], ["--query", "queries.npy", "-k", 90]]
)
def test_an_array_searched_block_by_block_gives_the_same_bits(run, options):
    points = np.random.default_rng(0).integers(0, 6, (700, 3)).astype(np.float32)
    np.save("points.npy", np.asfortranarray(points))
    np.save("queries.npy", points[:150] + 0.5)
    command = ("neighbors", "points.npy", *options)
    assert run(*command, "--memory", "10KB") == run(*command)


@pytest.mark.parametrize("names", ["lng,lat", "Longitude,Latitude", "pickupLon,pickupLat", "x,y"])
def test_haversine_goes_by_the_names_of_the_columns(run, names):
    Path("t.csv").write_text(f"{names}\n2.35,48.85\n-0.12,51.5\n")  # Paris and London
    Path("q.csv").write_text(",".join(names.split(",")[::-1]) + "\n48.85,2.35\n")
    out, _ = run("neighbors", "t.csv", "--query", "q.csv", "-k", 2, "--metric", "haversine", "--degrees")
    kilometres = [6371 * float(line.split(",")[3]) for line in out.split()[1:]]
    assert kilometres == pytest.approx([0, 343], abs=1)


def test_the_name_of_the_output_does_not_lie(run):
    np.save("points.npy", [[0], [3]])
    assert "the output is CSV" in run("neighbors", "points.npy", "-k", 1, "-o", "out.npy", status=1)[1]
    run("neighbors", "points.npy", "-k", 1, "-o", "out.tsv")
    assert Path("out.tsv").read_text().splitlines()[1] == "0\t1\t1\t3.0"


def write_vecs(name, vectors):
    lengths = np.full((len(vectors), 1), vectors.shape[1], "<i4")
    Path(name).write_bytes(np.hstack([lengths.view(np.uint8), vectors.view(np.uint8)]).tobytes())


VECTORS = np.array([[0, 0, 1], [200, 0, 0], [3, 0, 5], [190, 0, 0]], np.uint8)


@pytest.mark.parametrize(("suffix", "dtype"), [(".fvecs", "<f4"), (".BVECS", "u1")])
def test_vecs_files_give_an_ivecs_file_of_the_true_neighbours(run, suffix, dtype):
    write_vecs(f"base{suffix}", VECTORS.astype(dtype))
    write_vecs(f"query{suffix}", VECTORS[[3, 0]].astype(dtype))
    run("neighbors", f"base{suffix}", "--query", f"query{suffix}", "-k", 2, "-o", "truth.ivecs")
    assert np.fromfile("truth.ivecs", "<i4").tolist() == [2, 3, 1, 2, 0, 2]


def test_an_ivecs_file_counts_a_tables_rows_from_0(run):
    Path("t.csv").write_text("x\n0\n10\n11.5\n")
    run("neighbors", "t.csv", "-k", 1, "-o", "truth.ivecs")
    assert np.fromfile("truth.ivecs", "<i4").tolist() == [1, 1, 1, 2, 1, 1]
    assert "--keep" in run("neighbors", "t.csv", "--keep", "x", "-o", "truth.ivecs", status=1)[1]


def test_a_vecs_file_that_is_cut_or_ragged_is_refused(run):
    write_vecs("base.bvecs", VECTORS)
    whole = Path("base.bvecs").read_bytes()
    for content, message in [
        (whole[:-1], "cut short"),
        (b"", "cut short"),
        (whole[:7] + b"\2" + whole[8:], "vector 1 has a length of 2"),
    ]:
        Path("base.bvecs").write_bytes(content)
        assert message in run("neighbors", "base.bvecs", "-k", 1, status=1)[1]


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.uint8()), pa.list_(pa.float32(), 3)]
)
def test_a_parquet_column_of_vectors_is_searched_and_other_columns_are_kept(run, kind):
    table = {
        "title": ["a", "=b", "c", "d"],
        "year": [1, 900, 5, 2],
        "embedding": pa.array(VECTORS.tolist(), kind),
    }
    parquet.write_table(pa.table(table), "t.parquet")
    out, err = run("neighbors", "t.parquet", "-k", 1, "--keep", "title")
    assert out.split() == [
        "row,rank,neighbor,distance,title,neighbor_title",
        "1,1,3,5.0,a,c",
        "2,1,4,10.0,'=b,d",
        "3,1,1,5.0,c,a",
        "4,1,2,10.0,d,'=b",
    ]
    assert '"year"' in err
    np.save("q.npy", [[0, 0, 1.0]])
    out, _ = run(
        "neighbors", "t.parquet", "--query", "q.npy", "-k", 1, "--metric", "inner_product", "--keep", "title"
    )
    assert out.split() == ["row,rank,neighbor,distance,neighbor_title", "0,1,3,-5.0,c"]


@pytest.mark.parametrize("odd", [None, [], [1.0], [1.0, None]])
def test_a_vector_that_is_missing_or_short_is_named_or_skipped(run, odd):
    parquet.write_table(pa.table({"v": [[0.0, 0.0], odd, [3.0, 4.0]]}), "t.parquet")
    assert 'column "v", row 2' in run("neighbors", "t.parquet", "-k", 1, status=1)[1]
    out, _ = run("neighbors", "t.parquet", "-k", 1, "--skip-bad-rows")
    assert out.split()[1:] == ["1,1,3,5.0", "3,1,1,5.0"]


def test_a_kept_column_is_no_coordinate_and_must_exist(run):
    Path("t.csv").write_text("price,x\n100,0\n007,1.5\n")
    assert run("neighbors", "t.csv", "-k", 1, "--keep", "price")[0].split()[1] == "1,1,2,1.5,100,007"
    assert 'no column "cost"' in run("neighbors", "t.csv", "--keep", "cost", status=1)[1]
