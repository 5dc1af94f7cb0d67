"""Optimal allocation and ROC inference, where everything is point identified (Feng, Hong and Nekipelov, 2026)."""

from policybounds.allocation.budget import budget_curve
from policybounds.allocation.budget_result import BudgetCurve
from policybounds.allocation.dual import DualSolution, lagrangian_dual
from policybounds.allocation.human import compare_decisions
from policybounds.allocation.human_result import Comparison, RaterComparisons
from policybounds.allocation.learned_rule import LearnedRule, WeightsBand
from policybounds.allocation.many_arms import learn
from policybounds.allocation.potential import Potential, welfare_potential
from policybounds.allocation.roc_curve import RocCurve, roc

__all__ = [
    "BudgetCurve",
    "Comparison",
    "DualSolution",
    "LearnedRule",
    "Potential",
    "RaterComparisons",
    "RocCurve",
    "WeightsBand",
    "budget_curve",
    "compare_decisions",
    "lagrangian_dual",
    "learn",
    "roc",
    "welfare_potential",
]
