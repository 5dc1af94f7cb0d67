"""Imports run one way."""

import ast
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHAIN = [
    "problem",
    "routes",
    "objectives",
    "covariates",
    "decisions",
    "inference",
    "simulation",
    "sensitivity",
    "results",
    "laws",
    "bounds",
    "search",
    "programs",
    "compiler",
    "language",
]
LEAVES = {"data", "solvers", "report", "breaking", "jackknife", "journal", "numerics", "runtime", "errors"}
ALLOWED = {
    **{layer: {*CHAIN[k:], *LEAVES} for k, layer in enumerate(CHAIN)},
    **{leaf: {leaf, "errors"} for leaf in LEAVES},
    "runtime": {"breaking", "journal", "errors"},
    "numerics": {"runtime", "errors"},
    "solvers": {"solvers", "runtime", "journal", "errors"},
    "language": {"language", "errors"},
    "learning": {"learning", *LEAVES},
    "allocation": {"allocation", "learning", *LEAVES},
    "covariates": {*CHAIN[CHAIN.index("covariates") :], "learning", *LEAVES},
    "routes": {*CHAIN[1:], "learning", *LEAVES},
    "models": {"models", ""},
    "cli": {"", *CHAIN, *LEAVES},
}


def source_files(layer):
    spec = find_spec(f"policybounds.{layer}")
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)]
    return sorted(Path(spec.origin).parent.rglob("*.py"))


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imported_layers(path):
    for name in imported_modules(path):
        package, _, rest = name.partition(".")
        if package == "policybounds":
            yield rest.partition(".")[0]


@pytest.mark.parametrize("layer", sorted(ALLOWED))
def test_a_layer_imports_only_those_below_it(layer):
    files = source_files(layer)
    assert files
    strays = {(path.name, name) for path in files for name in imported_layers(path) if name not in ALLOWED[layer]}
    assert not strays


def test_a_wheel_holds_every_folder():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in ("policybounds", "models", "solvers") for path in (ROOT / top).rglob("*.py")}
    names = {".".join(folder.relative_to(ROOT).parts).removeprefix("policybounds") for folder in folders}
    assert {f"policybounds.{name.lstrip('.')}".rstrip(".") for name in names} == set(listed)


def test_importing_the_package_loads_no_heavy_library():
    heavy = ["cvxpy", "pyomo", "sklearn", "matplotlib", "scipy.stats", "scipy.optimize", "joblib", "tqdm"]
    code = f"import sys, policybounds; print([name for name in {heavy} if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, check=True)
    assert done.stdout.strip() == "[]"


@pytest.mark.parametrize(("folder", "other"), [("tests", "benchmarks"), ("benchmarks", "tests")])
def test_tests_and_benchmarks_do_not_import_each_other(folder, other):
    theirs = {other, *(path.stem for path in (ROOT / other).iterdir() if path.is_dir())}
    for path in (ROOT / folder).rglob("*.py"):
        assert not {name.partition(".")[0] for name in imported_modules(path)} & theirs, path
