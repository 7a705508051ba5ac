"""The shape of the code, as far as import-linter does not check it."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

import nearline

ROOT = Path(nearline.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}
MOST_MODULES = 12


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name | ast.Attribute):
            yield node.id if isinstance(node, ast.Name) else node.attr


def names_used(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def trespasses(trees):
    """Each use of a private name that only other packages define."""
    owners = defaultdict(set)
    for path, tree in trees.items():
        for name in filter(is_private, names_defined(tree)):
            owners[name].add(path.parts[0])
    uses = {(path, name) for path, tree in trees.items() for name in names_used(tree) if name in owners}
    return sorted(f"{path}: {name}" for path, name in uses if path.parts[0] not in owners[name])


def test_no_package_uses_the_private_members_of_another():
    assert trespasses(TREES) == []


@pytest.mark.parametrize("use", ["model._solve()", "from low.a import _solve"])
def test_a_trespass_would_be_found(use):
    trees = {Path("low/a.py"): ast.parse("def _solve(): ..."), Path("high/b.py"): ast.parse(use)}
    assert trespasses(trees) == [f"{Path('high/b.py')}: _solve"]


def test_no_folder_is_a_heap():
    sizes = defaultdict(int)
    for path in TREES:
        sizes[path.parent] += path.name != "__init__.py"
    assert {folder: size for folder, size in sizes.items() if size > MOST_MODULES} == {}


def test_every_module_and_package_says_what_it_is_for():
    assert [path for path, tree in TREES.items() if not ast.get_docstring(tree)] == []


def test_no_class_name_has_two_meanings():
    homes = defaultdict(list)
    for path, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path)
    homes["KDTree"].remove(
        Path("neighbors/trees.py")
    )  # SciPy and scikit-learn each have a class of this name
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
