"""Optimal allocation and ROC inference, where everything is point identified (Feng, Hong and Nekipelov, 2026)."""

from policybounds.allocation.budget.curve import budget_curve
from policybounds.allocation.budget.result import BudgetCurve
from policybounds.allocation.roc_curves.curve import RocCurve, roc
from policybounds.allocation.roc_curves.human import compare_decisions
from policybounds.allocation.roc_curves.human_result import Comparison, RaterComparisons
from policybounds.allocation.rules.dual import DualSolution, lagrangian_dual
from policybounds.allocation.rules.learned_rule import LearnedRule, WeightsBand
from policybounds.allocation.rules.many_arms import learn
from policybounds.allocation.rules.potential import Potential, welfare_potential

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
