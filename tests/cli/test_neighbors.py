import csv
from pathlib import Path

import numpy as np
import pytest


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
