"""The layers of docs/architecture.md, and the rules of naming, read from the source."""

import ast
from collections import Counter
from pathlib import Path

import fastsmooth as fs

PACKAGE = Path(fs.__file__).parent

LAYERS = [
    ["_runtime", "_pickle"],
    ["_data"],
    ["_losses", "_select"],
    ["_results"],
    ["_reweighted"],
    ["_local", "_mars", "_pca", "_smoothing", "_splines"],
    ["_gam"],
    ["_layers", "_precompile"],
    ["__init__"],
    ["__main__", "dask", "formula", "jit", "plotnine", "seaborn", "sklearn"],
]
"""From the bottom up. A part imports only from itself and from the layers below its own."""

LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}

NODES = [
    (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), node)
    for file in PACKAGE.rglob("*.py")
    for node in ast.walk(ast.parse(file.read_bytes()))
    if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef)
]


def imports():
    """Each part of the package with each dotted name that it imports, also inside functions."""
    for part, node in NODES:
        if isinstance(node, ast.Import):
            yield from ((part, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"a relative import in {part}"
            yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def part_of(name):
    """The part that holds one of our dotted names. The public names are in `__init__`."""
    first = f"{name}.".split(".")[1]
    return first if first in LEVEL else "__init__"


LINKS = {(part, part_of(name)) for part, name in imports() if name.startswith("fastsmooth")}


def test_imports_run_down_the_layers():
    assert {part for part, _ in NODES} == set(LEVEL)
    assert not {(a, b) for a, b in LINKS if a != b and LEVEL[a] <= LEVEL[b]}


def test_additive_models_build_on_the_splines_alone():
    assert {b for a, b in LINKS if a == "_gam" and LEVEL[b] == LEVEL["_splines"]} == {"_splines"}


def test_only_its_adapter_imports_dask():
    users = {part for part, name in imports() if name.split(".")[0] in ("dask", "distributed")}
    assert users == {"dask"}


def test_the_cached_property_with_a_lock_is_not_used():
    users = [part for part, name in imports() if name == "functools.cached_property"]
    assert users == ["_runtime"]  # `lazy.py`, for type checkers alone


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _, node in NODES if isinstance(node, ast.ClassDef))
    # Both are public: the result of `pca`, and scikit-learn's transformer.
    assert {name: count for name, count in counts.items() if count > 1} == {"PCA": 2}
