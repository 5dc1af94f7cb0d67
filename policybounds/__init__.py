"""Proven bounds, policy choice and inference for partially identified economic models."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

# A wheel holds models/ and solvers/ inside this folder. In a clone they lie beside it.
if not Path(__file__).with_name("solvers").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

from policybounds.errors import DataError, ModelError, ModelRejected, PolicyBoundsError, SolverError, TooLarge
from policybounds.language.curves import decreasing, increasing, nonnegative
from policybounds.language.functions import apply, bins, estimated, implies, maximum, minimum, select, where
from policybounds.language.laws import Logistic, Normal, Uniform
from policybounds.language.model import Model
from policybounds.language.moments import E, distributed, independent, mean_independent
from policybounds.problem import Problem
from policybounds.report.comparison import compare

__all__ = [
    "DataError",
    "E",
    "Logistic",
    "Model",
    "ModelError",
    "ModelRejected",
    "Normal",
    "PolicyBoundsError",
    "Problem",
    "SolverError",
    "TooLarge",
    "Uniform",
    "apply",
    "bins",
    "compare",
    "decreasing",
    "distributed",
    "estimated",
    "implies",
    "increasing",
    "independent",
    "maximum",
    "mean_independent",
    "minimum",
    "nonnegative",
    "select",
    "where",
]


def __getattr__(name: str) -> ModuleType:
    """The subpackages that not every user needs load on first use."""
    if name in ("allocation", "models"):
        return import_module(f"policybounds.{name}")
    raise AttributeError(f"module 'policybounds' has no attribute {name!r}")
