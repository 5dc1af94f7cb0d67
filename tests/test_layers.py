"""Imports run one way."""

import ast
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHAIN = ["problem", "decisions", "inference", "envelopes", "compiler", "language"]
LEAVES = {"data", "solvers", "report", "errors"}
ALLOWED = {
    **{layer: {*CHAIN[k:], *LEAVES} for k, layer in enumerate(CHAIN)},
    **{leaf: {leaf, "errors"} for leaf in LEAVES},
    "language": {"language", "errors"},
    "allocation": {"allocation", *LEAVES},
    "models": {"models", ""},
    "cli": {"", *CHAIN, *LEAVES},
}


def source_files(layer):
    spec = find_spec(f"policybounds.{layer}")
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)]
    return sorted(Path(spec.origin).parent.rglob("*.py"))


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
            package, _, rest = name.partition(".")
            if package == "policybounds":
                yield rest.partition(".")[0]


@pytest.mark.parametrize("layer", sorted(ALLOWED))
def test_a_layer_imports_only_those_below_it(layer):
    files = source_files(layer)
    assert files
    strays = {(path.name, name) for path in files for name in imported_layers(path) if name not in ALLOWED[layer]}
    assert not strays


def test_importing_the_package_loads_no_heavy_library():
    heavy = ["cvxpy", "pyomo", "sklearn", "matplotlib", "scipy.stats", "scipy.optimize", "joblib", "tqdm"]
    code = f"import sys, policybounds; print([name for name in {heavy} if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, check=True)
    assert done.stdout.strip() == "[]"
